"""What good parts usually score, and the default thresholds that follow from it."""

import itertools
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from ..core.reporting.rates import rate
from ..deploy.evidence import Usual, to_score
from ..deploy.patch_grid import PatchGrid
from .good_parts import CrossFitted

_STOP_SHARE, _MOST_STOPPED = 0.10, 0.20  # of unseen good images
# In deviations. The upper bounds keep a few odd parts among the good ones from blinding the model.
_REVIEW_RANGE, _LEAST_REVIEW_WITH_LABELS, _HIGHEST_REVIEW = (1.25, 1.75), 1.0, 2.5
_NG_MARGIN = 2.0
_UNUSUAL_SHOWN = 12


@dataclass(frozen=True)
class GoodPartsStandard:
    good: CrossFitted
    usual: Usual
    deviations: np.ndarray  # of each good image, scored by what has not seen it
    review: float  # in deviations

    @classmethod
    def of(cls, cfg: CfgNode, good: CrossFitted, box_scores: Mapping[str, float]) -> "GoodPartsStandard":
        evidence = good.evidence(box_scores)
        usual = Usual.of(evidence)
        # The detector trained on most of them. Those borrow the scores of the rest, or its alarms would go uncounted.
        borrowed = itertools.cycle(box_scores.values() or [None])
        complete = [each._replace(box=next(borrowed)) if each.box is None else each for each in evidence]
        deviations = np.array([usual.weigh(each) for each in complete])
        if share := cfg.MODEL.GOOD_PARTS.STOP_SHARE:
            return cls(good, usual, deviations, _exceeded_by(share, deviations))
        review = float(np.clip(_exceeded_by(_STOP_SHARE, deviations), *_REVIEW_RANGE))
        if good.defective:  # where labelled defects look nearly normal, unseen ones will too
            review = float(np.clip(min(map(usual.weigh, good.defective)), _LEAST_REVIEW_WITH_LABELS, review))
        lenient = min(_exceeded_by(_MOST_STOPPED, deviations), _HIGHEST_REVIEW)
        return cls(good, usual, deviations, max(review, lenient))

    def settings(self, grid: PatchGrid, named_from: float) -> dict[str, Any]:
        """`named_from` is the score from which a box of the detector's gives an odd place its class."""
        return {
            "good_parts": {"grid": asdict(grid), "usual": dict(self.usual.scales), "named_from": named_from},
            "review_threshold": to_score(self.review),
            "ng_threshold": to_score(self.review + _NG_MARGIN),
        }

    def metrics(self) -> dict[str, Any]:
        records, parts = self.good.records, self.good.parts
        oddness = [self.usual.weigh(each) for each in self.good.evidence({})]
        oddest_of_part = {parts[index]: index for index in np.argsort(oddness)}
        oddest = sorted(oddest_of_part.values(), key=lambda index: -oddness[index])[:_UNUSUAL_SHOWN]
        return {
            "images": len(records),
            "parts": len(oddest_of_part),
            "expected_stopped": rate(int((self.deviations >= self.review).sum()), len(records)),
            "most_unusual": [{"file": str(records[index].path), "score": to_score(oddness[index])} for index in oddest],
        }


def _exceeded_by(share: float, deviations: np.ndarray) -> float:
    """A new image exceeds the k-th highest of n with a chance of k / (n + 1), which is Weibull's rule."""
    return float(np.quantile(deviations, 1 - share, method="weibull"))

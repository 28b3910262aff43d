"""A grader, as the station sees it."""

from pathlib import Path
from typing import Any

import numpy as np

from cwcn.core.novelty.drift_reference import Traits
from cwcn.core.policy import NG
from cwcn.station.answers import Defect, Judgement
from cwcn.station.inspector import Inspector

from .deploy.grader import TASK, Grade, Grader
from .loading import load


class GraderInspector(Inspector[Grade]):
    task, reviews_by = TASK, "class"

    def __init__(self, grader: Grader) -> None:
        super().__init__(grader)
        self.grader = grader

    def judgement(self, result: Grade) -> Judgement:
        """The score is the probability that the part is of no good class."""
        score = sum(share for name, share in result.probabilities.items() if not self.is_good_class(name))
        defects = [Defect(label=result.label, score=result.confidence)] if result.verdict == NG else []
        return Judgement.model_validate(vars(result) | {"score": round(score, 5), "defects": defects})

    def traits(self, result: Grade) -> Traits:
        return result.traits()

    def picture_fault(self, result: Grade) -> str:
        return self.settings.picture_limits.fault(result.picture)

    def heat(self, pixels: np.ndarray, result: Grade) -> np.ndarray | None:
        return self.grader.heat_map(pixels, result.label) if self.grader.can_explain else None

    def standard(self) -> dict[str, Any]:
        names = ("classes", "good_classes", "review_below", "review_by", "usual_distance", "calibrated")
        return {name: getattr(self.settings, name) for name in names}

    def is_good_class(self, label: str) -> bool:
        return label in self.settings.good_classes


def open_inspector(model: Path, rules: None) -> GraderInspector:
    """A grader has no rules."""
    return GraderInspector(load(model))

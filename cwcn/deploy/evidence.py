"""One score from every kind of evidence. Each is counted in deviations above what unseen good parts show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..core.errors import require
from ..core.limits import above, number
from ..core.policy import Outputs
from .findings import UNKNOWN, Detection

PEAK_PATCHES = 3
MOST_REGIONS = 12
_HALF_WAY = 4.0  # the deviations at which a score is 0.75
_FAINTEST_BOX = 0.08  # differences below this score, or within one of the probe's logits, mean nothing
_LEAST_PROBE_SPREAD = 1.0
_SUSPECT_BOX, _BOX_SPREAD = 0.5, (0.5, 1.0)
_DETECTOR_ALLOWANCE = 1.0  # its scores on good parts have a long tail


class Evidence(NamedTuple):
    spot: float  # how far the oddest few patches lie from good parts, beyond the rest
    whole: float  # that of the average patch
    probe: float | None  # how much the likeliest few patches resemble the labelled defects
    box: float | None = None  # the detector's best score

    @classmethod
    def of(cls, maps: Outputs, heeded: np.ndarray | bool = True, box: float | None = None) -> "Evidence":
        """Patches that are not `heeded` count as average ones, so that leaving some out never raises a score."""

        def values(name: str) -> np.ndarray:
            return np.where(heeded, maps[name], np.minimum(maps[name], np.median(maps[name]))).astype(float)

        distances = values("distance")
        spot = _peak(distances) - _background(maps)
        return cls(spot, float(distances.mean()), _peak(values("defect")) if "defect" in maps else None, box)


def _background(maps: Outputs) -> float:
    """In a picture whose every patch is a little unusual, the oddest is too, with no defect."""
    return 0.5 * float(np.median(maps["distance"]))


def _peak(values: np.ndarray) -> float:
    return float(np.sort(values, None)[-PEAK_PATCHES:].mean())


def _logit(score: Any) -> Any:
    score = np.clip(score, _FAINTEST_BOX, 0.99)
    return np.log(score / (1 - score))


def to_score(deviations: float) -> float:
    """From 0 to 1, in the same order. Good parts lie around 0.5."""
    return round(0.5 + 0.5 * deviations / (abs(deviations) + _HALF_WAY), 5)


def to_deviations(score: float) -> float:
    return _HALF_WAY * (2 * score - 1) / max(1 - abs(2 * score - 1), 1e-6)


@dataclass(frozen=True)
class Usual:
    """The centre and the spread of each kind of evidence, on good parts that it was not fitted on."""

    scales: Mapping[str, Sequence[float]]

    def __post_init__(self) -> None:
        require({"spot", "whole"} <= self.scales.keys(), "the good parts' usual scores are missing")
        for name, (centre, spread) in self.scales.items():
            number(-1e9).check(f"the usual {name}", centre)
            above(0).check(f"the spread of {name}", spread)

    @classmethod
    def of(cls, good: Sequence[Evidence]) -> "Usual":
        scales = {name: _robust_scale([getattr(each, name) for each in good]) for name in ("spot", "whole")}
        if good[0].probe is not None:
            scales["probe"] = _robust_scale([each.probe for each in good], _LEAST_PROBE_SPREAD)
            scales["known"] = _robust_scale([cls(scales)._known(each) for each in good], 1.0)
        if boxes := [each.box for each in good if each.box is not None]:
            # A few held-out parts show little of the tail, and one of them may not be good at all.
            logits = _logit(np.minimum(boxes, _SUSPECT_BOX))
            scales["box"] = [round(float(logits.mean()), 5), round(float(np.clip(logits.std(), *_BOX_SPREAD)), 5)]
        return cls(scales)

    def deviations(self, name: str, value: Any) -> Any:
        centre, spread = self.scales[name]
        return (value - centre) / spread

    def _odd(self, evidence: Evidence) -> float:
        return max(self.deviations("spot", evidence.spot), self.deviations("whole", evidence.whole))

    def _known(self, evidence: Evidence) -> float:
        return self._odd(evidence) + self.deviations("probe", evidence.probe)

    def of_box(self, score: float) -> float:
        return float(self.deviations("box", _logit(score))) - _DETECTOR_ALLOWANCE

    def weigh(self, evidence: Evidence) -> float:
        """The highest of them: a sum would dilute a kind of defect that only the good parts can show."""
        says = [self._odd(evidence)]
        if evidence.probe is not None:
            says.append(self.deviations("known", self._known(evidence)))
        if evidence.box is not None:
            says.append(self.of_box(evidence.box))
        return float(max(says))

    def heat(self, maps: Outputs) -> np.ndarray:
        """(rows, columns): each patch's deviations, as if it were the image's oddest."""
        odd = self.deviations("spot", maps["distance"] - _background(maps))
        if "defect" not in maps:
            return odd
        return np.maximum(odd, self.deviations("known", odd + self.deviations("probe", maps["defect"])))


def _robust_scale(values: Sequence[Any], least_spread: float = 1e-3) -> list[float]:
    """By the median, since any folder of good parts holds a few odd ones."""
    centre = float(np.median(values))
    spread = 1.4826 * float(np.median(np.abs(np.array(values) - centre)))
    return [round(centre, 5), round(max(spread, 0.02 * abs(centre), least_spread), 5)]


def odd_regions(heat: np.ndarray, heeded: np.ndarray, size: tuple[int, int]) -> list[Detection]:
    """A box around each peak of the heat, out to half its height, the highest first. `size` is (width, height)."""
    floor = float(np.median(heat))
    regions: list[Detection] = []
    left = np.where(heeded, heat, -np.inf)
    pixels_a_patch = np.array(size) / heat.shape[::-1]
    while len(regions) < MOST_REGIONS and left.max() > (0 if regions else -np.inf):
        peak = np.unravel_index(left.argmax(), left.shape)
        height = float(left[peak])
        _, labels = cv2.connectedComponents((left >= min(height, (height + floor) / 2)).astype(np.uint8))
        region = (labels == labels[peak]).astype(np.uint8)
        x, y, across, down = cv2.boundingRect(region)
        corners = np.array([x, y, x + across, y + down]) * np.tile(pixels_a_patch, 2)
        regions.append(Detection(UNKNOWN, to_score(height), tuple(corners.round(2).tolist())))
        left[cv2.dilate(region, np.ones((3, 3), np.uint8)) > 0] = -np.inf  # its slopes are no second finding
    return regions

"""From an image's findings, through the rules, to its verdict. Every command and the station judge by this."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from ..core.policy import NG, Decision, Thresholds, decide
from .boxes import intersection, share_of_smaller
from .evidence import Evidence, Usual, odd_regions, to_deviations, to_score
from .findings import UNKNOWN, Detection, Findings
from .patch_grid import cover
from .rules import Rules
from .settings import DetectorSettings

_SAME_PLACE = 0.3  # of the smaller of two boxes
_ZONE_COVER = 0.375  # a patch with more of its area in a zone is ignored
_NOTHING_PASSES = "the thresholds pass nothing"


@dataclass(frozen=True)
class Prediction:
    verdict: str  # OK, REVIEW or NG
    reason: str  # in words; empty for OK
    score: float  # higher is worse; above 1 where a class's own threshold decides
    defects: list[Detection]  # the findings that speak against the part, the gravest first
    allowed: list[Detection]  # those that would, but for the rules
    candidates: list[Detection]  # all the detector's boxes, low-scoring ones too, for computing AP
    picture_fault: str  # why the picture cannot be trusted; empty if it can
    findings: Findings = field(repr=False)
    heat: np.ndarray | None = field(repr=False, compare=False)  # (rows, columns) in 0-1, from the good-parts model

    @property
    def width(self) -> int:
        return self.findings.width

    @property
    def height(self) -> int:
        return self.findings.height


class _Weighed(NamedTuple):
    score: float
    defects: list[Detection]
    allowed: list[Detection]
    heat: np.ndarray | None = None


def judge(findings: Findings, settings: DetectorSettings) -> Prediction:
    rules, thresholds = settings.acceptance, settings.thresholds
    boxes = [rules.measured(box) for box in findings.boxes]
    counted, allowed = rules.sort_out(boxes, (findings.width, findings.height))
    if findings.patches is None:
        weighed = _weigh_boxes(counted, allowed, thresholds)
    else:
        weighed = _weigh_all(findings, counted, allowed, settings)
    score, defects = weighed.score, weighed.defects
    objections = [Decision(thresholds.verdict(score), _describe(defects[0]) if defects else _NOTHING_PASSES)]

    if broken := [box for box in dict.fromkeys([*counted, *defects]) if rules.breaks_own_threshold(box)]:
        score, defects = round(1 + broken[0].score, 5), list(dict.fromkeys([*broken, *defects]))
        objections.insert(0, Decision(NG, f"{_describe(broken[0])}, which reaches that class's own threshold"))
    if fault := settings.picture_limits.fault(findings.picture):
        score = max(score, thresholds.review)
        # Whatever was found in such a picture, its fault is the thing to put right.
        objections.insert(0, Decision(thresholds.verdict(score), fault))

    least = min([settings.least_score, *(box.score for box in defects)])
    candidates = [box for box in boxes if box.score >= least]
    return Prediction(*decide(objections), score, defects, weighed.allowed, candidates, fault, findings, weighed.heat)


def _weigh_boxes(counted: list[Detection], allowed: list[Detection], thresholds: Thresholds) -> _Weighed:
    """With the detector alone, an image's score is that of its best box."""
    defects, excused = ([box for box in boxes if box.score >= thresholds.review] for boxes in (counted, allowed))
    return _Weighed(counted[0].score if counted else 0.0, defects, excused)


def _weigh_all(
    findings: Findings, counted: list[Detection], allowed: list[Detection], settings: DetectorSettings
) -> _Weighed:
    maps, usual, rules, review = findings.patches, settings.usual, settings.acceptance, settings.review_threshold
    assert maps and usual and settings.good_parts
    size, named_from, heat = (findings.width, findings.height), settings.good_parts["named_from"], usual.heat(maps)

    # What the rules allow must not come back as an oddity.
    allowed = [box for box in allowed if box.score >= named_from]
    heeded = _outside_zones(rules, size, heat.shape)
    heeded &= ~_near(_as_large_as_their_places(allowed, heat, heeded, size, review), size, heat.shape)
    regions, small_regions = rules.sort_out(list(map(rules.measured, odd_regions(heat, heeded, size))), size)
    heeded &= ~_near(small_regions, size, heat.shape)

    best_box = (counted[0].score if counted else 0.0) if settings.classes else None
    score = to_score(usual.weigh(Evidence.of(maps, heeded, best_box)))
    defects = [region for region in regions if rules.breaks_own_threshold(region)]
    if score >= review:
        # The image's oddest place is shown even if no single patch would have stopped it.
        odd = [region for region in regions if region.score >= max(review, _beside(regions[0]))] or regions[:1]
        defects = _name_places([box for box in counted if box.score >= named_from], odd, usual, review) + defects
    allowed += [region for region in small_regions if region.score >= review]
    shown = np.interp(heat, [to_deviations(review) - 2, to_deviations(review) + 3], [0, 1]) * heeded
    return _Weighed(score, list(dict.fromkeys(defects)), allowed, shown)


def _as_large_as_their_places(
    boxes: list[Detection], heat: np.ndarray, heeded: np.ndarray, size: tuple[int, int], review: float
) -> list[Detection]:
    """A small box on a large odd place does not explain it. Whole patches add up to one on each side."""
    places = [place for place in odd_regions(heat, heeded, size) if place.score >= review] if boxes else []
    if not places:
        return boxes
    corners, odd = (np.array([each.box for each in some]) for some in (boxes, places))
    rounding = 2 * np.array(size) / heat.shape[::-1]
    box_sides, place_sides = (each[:, 2:] - each[:, :2] for each in (corners, odd))
    is_larger = (place_sides > box_sides[:, None] + rounding).any(2)  # (boxes, places)
    return list(itertools.compress(boxes, ~(is_larger & (intersection(corners, odd) > 0)).any(1)))


def _beside(oddest: Detection) -> float:
    """A strong defect raises the patches all over its image a little. A further place must stand out from that."""
    return to_score(to_deviations(oddest.score) / 3)


def _name_places(boxes: list[Detection], odd: list[Detection], usual: Usual, review: float) -> list[Detection]:
    """The detector's boxes that lie on an odd place or are sure by themselves, and the odd places that are left."""
    if not boxes:
        return odd
    corners, places = (np.array([each.box for each in some]).reshape(-1, 4) for some in (boxes, odd))
    explains = share_of_smaller(corners, places) > _SAME_PLACE  # (boxes, places)
    gravity = {place: place.score for place, by in zip(odd, explains.T, strict=True) if not by.any()}
    for box, row in zip(boxes, explains, strict=True):
        own = to_score(usual.of_box(box.score))
        if row.any() or own >= review:
            gravity[box] = max([own, *(place.score for place, is_it in zip(odd, row, strict=True) if is_it)])
    return sorted(gravity, key=lambda finding: -gravity[finding])


def _outside_zones(rules: Rules, size: tuple[int, int], grid: Sequence[int]) -> np.ndarray:
    """The patches that lie mostly outside the ignore zones."""
    if not rules.ignore:
        return np.ones(grid, bool)
    return cv2.resize(rules.zone_mask(size) * 255, grid[::-1], interpolation=cv2.INTER_AREA) < 255 * _ZONE_COVER


def _near(findings: Sequence[Detection], size: tuple[int, int], grid: Sequence[int]) -> np.ndarray:
    """The patches under the findings, and their neighbours, which see them too."""
    touched = cover((finding.box for finding in findings), size, grid) > 0.01
    return cv2.dilate(touched.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0


def _describe(finding: Detection) -> str:
    what = "a place unlike the good parts" if finding.label == UNKNOWN else finding.label
    x0, y0, x1, y1 = finding.box
    return f"{what} at ({(x0 + x1) / 2:.0f}, {(y0 + y1) / 2:.0f}), score {finding.score_and_size()}"

"""All that prediction needs beside the weights. A run folder and an exported file both store it."""

from dataclasses import dataclass, field

from ..core.errors import require
from ..core.limits import SHARE, SWITCH, TEXT, Limit, above, below, check_limits, list_of, number, whole
from ..core.policy import Thresholds
from .tiling import OVERLAP

TASK = "detection"
SCORE_STEP = 1e-5  # scores are rounded to this
VERDICT_FLOOR = 0.005  # a box above this is weighed for the verdict, whatever the floor for listing it
_THRESHOLD = Limit(number(0, 1 + 2 * SCORE_STEP).allows, "a score from 0 to 1")  # a step above 1 lets nothing be NG

SETTING_LIMITS = {
    "classes": list_of(TEXT, 1),
    "scale": above(0, 8),
    "white_level": whole(0, 65535),
    "tile_size": whole(3 * OVERLAP),
    "least_score": SHARE,
    "nms_overlap": SHARE,
    "vote_overlap": below(1),
    "most_boxes": whole(1),
    "flips": SWITCH,
    "ng_threshold": _THRESHOLD,
    "review_threshold": _THRESHOLD,
    "calibrated": SWITCH,
    "calibration_images": list_of(TEXT),
}


@dataclass(frozen=True)
class DetectorSettings:
    classes: list[str]
    scale: float
    white_level: int
    tile_size: int
    least_score: float  # of the boxes that are listed beside the defects
    nms_overlap: float
    vote_overlap: float
    most_boxes: int  # for each tile
    flips: bool
    ng_threshold: float = 0.3  # an image with a box that scores this much is NG
    review_threshold: float = 0.2  # from here up to ng_threshold it is REVIEW
    calibrated: bool = False
    calibration_images: list[str] = field(default_factory=list)  # their digests

    def __post_init__(self) -> None:
        check_limits(vars(self), SETTING_LIMITS)
        require(self.review_threshold <= self.ng_threshold, "review_threshold must not lie above ng_threshold")

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.review_threshold, self.ng_threshold)

    @property
    def score_floor(self) -> float:
        return min(self.least_score, VERDICT_FLOOR)

"""All that prediction needs beside the weights. A run folder and an exported file both store it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..core.errors import require
from ..core.io.images import WHITE_LEVEL_LIMIT, WhiteLevel
from ..core.limits import SHARE, SWITCH, TEXT, Limit, above, below, check_limits, list_of, number, whole
from ..core.policy import Thresholds
from ..core.runtime.loading import ONLY_IF_SET
from ..core.runtime.picture_check import PictureLimits
from .evidence import Usual
from .findings import UNKNOWN, VERDICT_FLOOR
from .patch_grid import PatchGrid
from .rules import Rules
from .rules_file import RulesLike, make_rules, read_rules
from .tiling import OVERLAP

TASK = "detection"
SCORE_STEP = 1e-5  # scores are rounded to this
_THRESHOLD = Limit(number(0, 1 + 2 * SCORE_STEP).allows, "a score from 0 to 1")  # a step above 1 lets nothing be NG
_THREE_ZOOMS = list_of(number(0.25, 4), 3, 3)

SETTING_LIMITS = {
    "classes": list_of(TEXT),
    "scale": above(0, 8),
    "white_level": WHITE_LEVEL_LIMIT,
    "tile_size": whole(3 * OVERLAP),
    "least_score": SHARE,
    "nms_overlap": SHARE,
    "vote_overlap": below(1),
    "most_boxes": whole(1),
    "flips": SWITCH,
    "mirror_zooms": Limit(
        lambda zooms: not zooms or _THREE_ZOOMS.allows(zooms), "empty, or three factors from 0.25 to 4"
    ),
    "ng_threshold": _THRESHOLD,
    "review_threshold": _THRESHOLD,
    "calibrated": SWITCH,
    "calibration_images": list_of(TEXT),
}


@dataclass(frozen=True)
class DetectorSettings:
    classes: list[str]
    scale: float
    white_level: WhiteLevel
    tile_size: int
    least_score: float  # of the boxes that are listed beside the defects
    nms_overlap: float
    vote_overlap: float
    most_boxes: int  # for each tile
    flips: bool
    ng_threshold: float = 0.3  # an image that scores this much is NG
    review_threshold: float = 0.2  # from here up to ng_threshold it is REVIEW
    calibrated: bool = False
    calibration_images: list[str] = field(default_factory=list)  # their digests
    # The rest are plain values, as they are stored. The properties below give them their types.
    rules: dict[str, Any] = field(default_factory=dict)
    picture: dict[str, Any] = field(default_factory=dict)  # the limits of the picture check
    good_parts: dict[str, Any] | None = None  # that model's "grid", its "usual" scores, and "named_from"
    drift: dict[str, Any] = field(default_factory=dict)  # the training pictures' traits, for the station's alarm
    # With `flips`, the three mirror images are resized by these.
    mirror_zooms: list[float] = field(default_factory=list, metadata={ONLY_IF_SET: True})

    def __post_init__(self) -> None:
        check_limits(vars(self), SETTING_LIMITS)
        require(self.review_threshold <= self.ng_threshold, "review_threshold must not lie above ng_threshold")
        require(self.classes or self.good_parts, "the model knows neither defects nor good parts")
        if self.good_parts:
            SHARE.check("named_from", self.good_parts.get("named_from"))
        self.acceptance.require_classes(self.labels)
        _ = self.picture_limits, self.patch_grid, self.usual  # each checks its own values

    @property
    def labels(self) -> list[str]:
        """All that a finding can be called."""
        return [*self.classes, *([UNKNOWN] if self.good_parts else [])]

    @cached_property
    def acceptance(self) -> Rules:
        return make_rules(self.rules)

    @cached_property
    def picture_limits(self) -> PictureLimits:
        return PictureLimits(**self.picture)

    @cached_property
    def patch_grid(self) -> PatchGrid | None:
        return PatchGrid(**self.good_parts.get("grid", {})) if self.good_parts else None

    @cached_property
    def usual(self) -> Usual | None:
        return Usual(self.good_parts.get("usual", {})) if self.good_parts else None

    def with_rules(self, rules: RulesLike | None) -> "DetectorSettings":
        """None keeps the stored rules. Under other ones, the rates that were calibrated no longer hold."""
        wanted = self.rules if rules is None else read_rules(rules)
        return self if wanted == self.rules else replace(self, rules=wanted, calibrated=False)

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.review_threshold, self.ng_threshold)

    @property
    def score_floor(self) -> float:
        return min(self.least_score, VERDICT_FLOOR)

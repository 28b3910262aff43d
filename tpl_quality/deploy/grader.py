"""The predictor. Its steps before and after the network are the same for a run folder and an exported file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cwcn.core.errors import require
from cwcn.core.io.images import (
    WHITE_LEVEL_LIMIT,
    ImageLike,
    WhiteLevel,
    image_name,
    read_image,
    resize,
    to_rgb,
    white_level_for,
)
from cwcn.core.limits import SHARE, SWITCH, TEXT, above, check_limits, list_of, number, one_of, whole
from cwcn.core.novelty.drift_reference import Traits, traits_of
from cwcn.core.policy import NG, REVIEW, Decision, Networks, decide, require_numbers
from cwcn.core.runtime.loading import Origin, Predictor
from cwcn.core.runtime.picture_check import Picture, PictureLimits, measure

TASK = "quality"
NO_HEAT_MAPS = "a convolutional network's heat maps need the run folder, not an exported file"

SETTING_LIMITS = {
    "classes": list_of(TEXT, 2),
    "size": whole(32, 4096),
    "white_level": WHITE_LEVEL_LIMIT,
    "good_classes": list_of(TEXT),
    "review_below": SHARE,
    "review_by": one_of("class", "verdict"),
    "gives_heat": SWITCH,
    "temperature": number(0.01, 100),
    "usual_distance": above(0),
    "calibrated": SWITCH,
}


@dataclass(frozen=True)
class GraderSettings:
    """All that prediction needs beside the weights. A run folder and an exported file both store it."""

    classes: list[str]
    size: int
    white_level: WhiteLevel
    good_classes: list[str]
    review_below: float
    review_by: str = "class"  # what the confidence must be in
    gives_heat: bool = False  # whether the network has the output "heat"
    temperature: float = 1.0
    usual_distance: float = 1e30  # an image farther than this from every class is unusual
    calibrated: bool = False
    picture: dict[str, Any] = field(default_factory=dict)  # the limits of the picture check, as they are stored
    drift: dict[str, Any] = field(default_factory=dict)  # the training pictures' traits, for the station's alarm

    def __post_init__(self) -> None:
        check_limits(vars(self), SETTING_LIMITS)
        require(set(self.good_classes) <= set(self.classes), "good_classes must be among the classes")
        _ = self.picture_limits  # it checks its own values

    @cached_property
    def picture_limits(self) -> PictureLimits:
        return PictureLimits(**self.picture)

    def certainty(self, probabilities: np.ndarray) -> float:
        """What `review_below` applies to. Doubt between two bad classes, or two good ones, changes no verdict."""
        if self.review_by == "class" or len(self.good_classes) in (0, len(self.classes)):
            return float(probabilities.max())
        is_good = np.isin(self.classes, self.good_classes)
        return float(probabilities[is_good == is_good[probabilities.argmax()]].sum())

    def prepare(self, pixels: np.ndarray, name: object) -> np.ndarray:
        return to_rgb(resize(pixels, self.size, self.size), white_level_for(pixels, self.white_level, name))


@dataclass(frozen=True)
class Grade:
    label: str
    confidence: float
    verdict: str  # OK, NG or REVIEW
    reason: str  # for REVIEW: what is wrong with the picture, "unusual" or "low confidence"
    probabilities: dict[str, float]
    picture: Picture | None = field(default=None, repr=False)
    distance: float = field(default=0.0, repr=False)  # from the nearest class

    def traits(self) -> Traits:
        """What the drift alarm follows."""
        assert self.picture is not None
        return traits_of(self.picture.measures, np.log([max(self.distance, 1e-6)]))


def picture_of(prepared: np.ndarray) -> Picture:
    """Measured as the network gets it."""
    return Picture(measure(prepared.round().astype(np.uint8), 255, scale=1.0))


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


class Grader(Predictor[GraderSettings, Grade]):
    """Its network maps images (N, S, S, 3) to "logits" (N, K), and to "distances" (N,) from the nearest class.

    Heat maps come from its output "heat" (N, K, rows, columns), or else from `explain`, which needs gradients.
    """

    def __init__(
        self,
        networks: Networks,
        settings: GraderSettings,
        origin: Origin | None = None,
        explain: Callable[[np.ndarray, int], np.ndarray] | None = None,
    ) -> None:
        super().__init__(networks, settings, origin)
        self._explain = self._heat_of_patches if settings.gives_heat else explain

    def predict_pixels(self, pixels: np.ndarray, name: object) -> Grade:
        return self.grades(self.settings.prepare(pixels, name)[None])[0]

    def grades(self, prepared: np.ndarray) -> list[Grade]:
        """Of images (N, S, S, 3)."""
        outputs = require_numbers(self.network(prepared))
        return list(map(self.judge, outputs["logits"], outputs["distances"], map(picture_of, prepared)))

    def judge(self, logits: np.ndarray, distance: float, picture: Picture | None = None) -> Grade:
        settings = self.settings
        probabilities = softmax(logits.astype(float) / settings.temperature).round(5)
        label, confidence = settings.classes[logits.argmax()], float(probabilities.max())
        objections = []
        if picture and (fault := settings.picture_limits.fault(picture)):
            objections.append(Decision(REVIEW, fault))
        if distance > settings.usual_distance:
            objections.append(Decision(REVIEW, "unusual"))
        if settings.certainty(probabilities) < settings.review_below:
            objections.append(Decision(REVIEW, "low confidence"))
        if not objections and label not in settings.good_classes:  # a class that is in doubt condemns nothing
            objections.append(Decision(NG, ""))
        by_class = dict(zip(settings.classes, probabilities.tolist(), strict=True))
        return Grade(label, confidence, *decide(objections), by_class, picture, float(distance))

    def _heat_of_patches(self, prepared: np.ndarray, label: int) -> np.ndarray:
        by_class = self.network(prepared[None])["heat"][0]
        evidence = by_class[label] - by_class.mean(0)
        heat = (evidence - np.median(evidence)).clip(0)
        return heat / max(heat.max(), 1e-12)

    @property
    def can_explain(self) -> bool:
        return self._explain is not None

    def heat_map(self, image: ImageLike, label: str | None = None) -> np.ndarray:
        """(H, W) in 0-1, at the image's own size: where the model saw evidence for `label`, or for its own choice."""
        require(self._explain, NO_HEAT_MAPS)
        assert self._explain is not None
        pixels = read_image(image)
        index = self.settings.classes.index(label or self.predict(pixels).label)
        heat = self._explain(self.settings.prepare(pixels, image_name(image)), index)
        return resize(heat, pixels.shape[1], pixels.shape[0])

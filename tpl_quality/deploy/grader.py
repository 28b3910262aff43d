"""The predictor. Its steps before and after the network are the same for a run folder and an exported file."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cwcn.core.errors import require
from cwcn.core.io.images import ImageLike, image_name, read_image, resize, to_rgb, white_level_for
from cwcn.core.limits import SHARE, SWITCH, TEXT, above, check_limits, list_of, number, whole
from cwcn.core.policy import NG, REVIEW, Decision, Network, Outputs, decide, require_numbers
from cwcn.core.runtime.loading import Origin, Predictor

TASK = "quality"

SETTING_LIMITS = {
    "classes": list_of(TEXT, 2),
    "size": whole(32, 4096),
    "white_level": whole(0, 65535),
    "good_classes": list_of(TEXT),
    "review_below": SHARE,
    "temperature": number(0.01, 100),
    "usual_distance": above(0),
    "calibrated": SWITCH,
}


@dataclass(frozen=True)
class GraderSettings:
    """All that prediction needs beside the weights. A run folder and an exported file both store it."""

    classes: list[str]
    size: int
    white_level: int
    good_classes: list[str]
    review_below: float
    temperature: float = 1.0
    usual_distance: float = 1e30  # an image farther than this from every class is unusual
    calibrated: bool = False

    def __post_init__(self) -> None:
        check_limits(vars(self), SETTING_LIMITS)
        require(set(self.good_classes) <= set(self.classes), "good_classes must be among the classes")

    def prepare(self, pixels: np.ndarray, name: object) -> np.ndarray:
        return to_rgb(resize(pixels, self.size, self.size), white_level_for(pixels, self.white_level, name))


@dataclass(frozen=True)
class Grade:
    label: str
    confidence: float
    verdict: str  # OK, NG or REVIEW
    reason: str  # for REVIEW: "unusual" or "low confidence"
    probabilities: dict[str, float]


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


class Grader(Predictor[GraderSettings, Grade]):
    """Its network maps images (N, S, S, 3) to "logits" (N, K), and to "distances" (N,) from the nearest class."""

    def __init__(
        self,
        network: Network,
        settings: GraderSettings,
        origin: Origin | None = None,
        explain: Callable[[np.ndarray, int], np.ndarray] | None = None,
    ) -> None:
        super().__init__(network, settings, origin)
        self._explain = explain

    def predict_pixels(self, pixels: np.ndarray, name: object) -> Grade:
        return self.grades(self.network(self.settings.prepare(pixels, name)[None]))[0]

    def grades(self, outputs: Outputs) -> list[Grade]:
        require_numbers(outputs)
        return list(map(self.judge, outputs["logits"], outputs["distances"]))

    def judge(self, logits: np.ndarray, distance: float) -> Grade:
        settings = self.settings
        probabilities = softmax(logits.astype(float) / settings.temperature).round(5)
        label, confidence = settings.classes[logits.argmax()], float(probabilities.max())
        objections = []
        if distance > settings.usual_distance:
            objections.append(Decision(REVIEW, "unusual"))
        if confidence < settings.review_below:
            objections.append(Decision(REVIEW, "low confidence"))
        if not objections and label not in settings.good_classes:  # a class that is in doubt condemns nothing
            objections.append(Decision(NG, ""))
        by_class = dict(zip(settings.classes, probabilities.tolist(), strict=True))
        return Grade(label, confidence, *decide(objections), by_class)

    @property
    def can_explain(self) -> bool:
        return self._explain is not None

    def heat_map(self, image: ImageLike, label: str | None = None) -> np.ndarray:
        """(H, W) in 0-1, at the image's own size: where the model saw evidence for `label`, or for its own choice."""
        require(self._explain, "heat maps need the run folder, not an exported file")
        assert self._explain is not None
        pixels = read_image(image)
        index = self.settings.classes.index(label or self.predict(pixels).label)
        heat = self._explain(self.settings.prepare(pixels, image_name(image)), index)
        return resize(heat, pixels.shape[1], pixels.shape[0])

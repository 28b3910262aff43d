"""The predictor. Its steps before and after the network are the same for a run folder and an exported file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cwcn.core.errors import require
from cwcn.core.io.images import ImageLike, image_name, read_image, resize, to_rgb, white_level_for

Network = Callable[[np.ndarray], Sequence[np.ndarray]]  # images (N, S, S, 3) -> arrays with N rows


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


class Grader:
    def __init__(
        self, network: Network, settings: GraderSettings, explain: Callable[[np.ndarray, int], np.ndarray] | None = None
    ) -> None:
        self.network, self.settings, self._explain = network, settings, explain

    def predict(self, image: ImageLike) -> Grade:
        """Grade a file, a PIL image, or a grey or RGB array."""
        return self.predict_pixels(read_image(image), image_name(image))

    def predict_pixels(self, pixels: np.ndarray, name: object) -> Grade:
        logits, distances = self.network(self.settings.prepare(pixels, name)[None])
        return self.judge(logits[0], distances[0])

    def judge(self, logits: np.ndarray, distance: float) -> Grade:
        settings = self.settings
        require(np.isfinite(logits).all(), "the model gave scores that are not numbers; train or export it again")
        probabilities = softmax(logits.astype(float) / settings.temperature).round(5)
        label, confidence = settings.classes[logits.argmax()], float(probabilities.max())
        reason = (
            "unusual" if distance > settings.usual_distance else "low confidence" * (confidence < settings.review_below)
        )
        verdict = "REVIEW" if reason else "OK" if label in settings.good_classes else "NG"
        return Grade(
            label, confidence, verdict, reason, dict(zip(settings.classes, probabilities.tolist(), strict=True))
        )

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

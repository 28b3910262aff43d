"""The predictor. Its steps before and after the network are the same for a run folder and an exported file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..core.errors import require
from ..core.io.images import PAD_COLOUR, ImageLike, image_name, read_image, rescale, to_rgb, white_level_for
from .boxes import Found, area, concatenate, suppress
from .tiling import ALIGNMENT, join_tiles, plan_tiles

Network = Callable[[np.ndarray], Sequence[np.ndarray]]  # image (H, W, 3) -> boxes, scores, classes


@dataclass(frozen=True)
class DetectorSettings:
    """All that prediction needs beside the weights. A run folder and an exported file both store it."""

    classes: list[str]
    scale: float
    white_level: int
    tile_size: int
    least_score: float
    nms_overlap: float
    vote_overlap: float
    most_boxes: int  # for each tile
    flips: bool
    ng_threshold: float = 0.3  # an image with a box that scores this much is NG
    review_threshold: float = 0.2  # from here up to ng_threshold it is REVIEW
    calibrated: bool = False
    calibration_images: list[str] = field(default_factory=list)  # their digests


class Detection(NamedTuple):
    label: str
    score: float
    box: tuple[float, float, float, float]  # x0, y0, x1, y1 in the image's own pixels


@dataclass(frozen=True)
class Prediction:
    verdict: str  # OK, REVIEW or NG
    defects: list[Detection]  # those that reach the review threshold, best first
    candidates: list[Detection]  # those and the low-scoring rest, for computing AP
    width: int
    height: int

    @property
    def score(self) -> float:
        return self.candidates[0].score if self.candidates else 0.0


class Detector:
    def __init__(self, network: Network, settings: DetectorSettings) -> None:
        self.network, self.settings = network, settings

    def predict(self, image: ImageLike) -> Prediction:
        """Find the defects in a file, a PIL image, or a grey or RGB array."""
        return self.predict_pixels(read_image(image), image_name(image))

    def predict_pixels(self, pixels: np.ndarray, name: object) -> Prediction:
        settings = self.settings
        white_level = white_level_for(pixels, settings.white_level, name)
        scaled = rescale(pixels, settings.scale)
        tiles = plan_tiles(scaled.shape[1], scaled.shape[0], settings.tile_size)
        views = []
        for x0, y0, x1, y1 in tiles:
            view = self._detect(to_rgb(scaled[y0:y1, x0:x1], white_level))
            views.append(view._replace(boxes=view.boxes + np.array([x0, y0, x0, y0], np.float32)))
        found = join_tiles(tiles, views).best(settings.most_boxes * len(tiles))
        height, width = pixels.shape[:2]
        boxes = found.boxes * ([width / scaled.shape[1], height / scaled.shape[0]] * 2)
        boxes = boxes.clip(0, [width, height] * 2).round(2)
        rows = zip(found.classes.tolist(), found.scores.astype(float).round(5).tolist(), boxes.tolist(), strict=True)
        return self.judge([Detection(settings.classes[k], score, tuple(box)) for k, score, box in rows], width, height)

    def judge(self, candidates: list[Detection], width: int, height: int) -> Prediction:
        settings, score = self.settings, candidates[0].score if candidates else 0.0
        verdict = "NG" if score >= settings.ng_threshold else "REVIEW" if score >= settings.review_threshold else "OK"
        defects = [detection for detection in candidates if detection.score >= settings.review_threshold]
        return Prediction(verdict, defects, candidates, width, height)

    def _detect(self, image: np.ndarray) -> Found:
        settings = self.settings
        mirrors = [(), (0,), (1,), (0, 1)] if settings.flips else [()]
        found = concatenate([self._candidates(image, axes) for axes in mirrors])
        found = found.take((found.scores > settings.least_score) & (area(found.boxes) >= 1))
        return suppress(found, settings.nms_overlap, settings.vote_overlap, settings.most_boxes)

    def _candidates(self, image: np.ndarray, mirrored: tuple[int, ...]) -> Found:
        found = Found(*self.network(pad_to_grid(np.flip(image, mirrored))))
        require(np.isfinite(found.scores).all(), "the model gave scores that are not numbers; train or export it again")
        boxes = found.boxes.clip(0, np.array(image.shape[1::-1] * 2, np.float32))
        for axis in mirrored:
            sides = [1 - axis, 3 - axis]
            boxes[:, sides] = image.shape[axis] - boxes[:, sides[::-1]]
        return found._replace(boxes=boxes)


def pad_to_grid(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    padded = np.empty((height + -height % ALIGNMENT, width + -width % ALIGNMENT, 3), np.float32)
    padded[:height, :width] = image
    padded[height:] = padded[:, width:] = PAD_COLOUR
    return padded

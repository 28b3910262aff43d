"""The predictor. Its steps before and after the network are the same for a run folder and an exported file."""

import numpy as np

from ..core.io.images import PAD_COLOUR, rescale, to_rgb, white_level_for
from ..core.policy import require_numbers
from ..core.runtime.loading import Predictor
from .boxes import Found, area, concatenate, suppress
from .settings import DetectorSettings
from .tiling import ALIGNMENT, join_tiles, plan_tiles
from .verdicts import Detection, Findings, Prediction, judge


class Detector(Predictor[DetectorSettings, Prediction]):
    """Its network maps an image (H, W, 3) to "boxes" (M, 4), "scores" (M,) and "classes" (M,)."""

    def predict_pixels(self, pixels: np.ndarray, name: object) -> Prediction:
        return judge(self.find(pixels, name), self.settings)

    def find(self, pixels: np.ndarray, name: object) -> Findings:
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
        return Findings([Detection(settings.classes[k], score, tuple(box)) for k, score, box in rows], width, height)

    def _detect(self, image: np.ndarray) -> Found:
        settings = self.settings
        mirrors = [(), (0,), (1,), (0, 1)] if settings.flips else [()]
        found = concatenate([self._candidates(image, axes) for axes in mirrors])
        found = found.take((found.scores > settings.score_floor) & (area(found.boxes) >= 1))
        return suppress(found, settings.nms_overlap, settings.vote_overlap, settings.most_boxes)

    def _candidates(self, image: np.ndarray, mirrored: tuple[int, ...]) -> Found:
        outputs = require_numbers(self.network(pad_to_grid(np.flip(image, mirrored))))
        boxes = outputs["boxes"].clip(0, np.array(image.shape[1::-1] * 2, np.float32))
        for axis in mirrored:
            sides = [1 - axis, 3 - axis]
            boxes[:, sides] = image.shape[axis] - boxes[:, sides[::-1]]
        return Found(boxes, outputs["scores"], outputs["classes"])


def pad_to_grid(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    padded = np.empty((height + -height % ALIGNMENT, width + -width % ALIGNMENT, 3), np.float32)
    padded[:height, :width] = image
    padded[height:] = padded[:, width:] = PAD_COLOUR
    return padded

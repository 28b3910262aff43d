"""The predictor. Its steps before and after the network are the same for a run folder and an exported file."""

from typing import Any

import numpy as np

from ..core.io.images import MIRRORS, PAD_COLOUR, WhiteLevel, rescale, to_rgb, white_level_for
from ..core.policy import Outputs, require_numbers
from ..core.runtime.loading import Predictor
from ..core.runtime.picture_check import Picture, measure
from .boxes import Found, area, concatenate, suppress
from .findings import Detection, Findings
from .patch_grid import GOOD_PARTS
from .settings import DetectorSettings
from .tiling import ALIGNMENT, join_tiles, plan_tiles
from .verdicts import Prediction, judge


class Detector(Predictor[DetectorSettings, Prediction]):
    """Its networks are the detector's (see `CandidateNetwork`), the good-parts model's (`GoodParts`), or both."""

    def under(self, settings: DetectorSettings) -> "Detector":
        return Detector(self.networks, settings, self.origin)

    def predict_pixels(self, pixels: np.ndarray, name: object) -> Prediction:
        return judge(self.find(pixels, name), self.settings)

    def find(self, pixels: np.ndarray, name: object) -> Findings:
        settings = self.settings
        white_level = white_level_for(pixels, settings.white_level, name)
        boxes, look = self._find_boxes(pixels, white_level) if settings.classes else ([], None)
        picture, patches = Picture(measure(pixels, white_level, settings.scale), look), None
        if grid := settings.patch_grid:
            by_window = [self.networks[GOOD_PARTS](window) for window in grid.windows(pixels, white_level)]
            patches = require_numbers(grid.join(pixels.shape[:2], by_window))
        return Findings(boxes, pixels.shape[1], pixels.shape[0], picture, patches)

    def _find_boxes(self, pixels: np.ndarray, white_level: WhiteLevel) -> tuple[list[Detection], np.ndarray | None]:
        """The boxes, best first, and the picture's look."""
        settings = self.settings
        scaled = rescale(pixels, settings.scale)
        tiles = plan_tiles(scaled.shape[1], scaled.shape[0], settings.tile_size)
        views, looks = [], []
        for x0, y0, x1, y1 in tiles:
            view, look = self._detect(to_rgb(scaled[y0:y1, x0:x1], white_level))
            looks.append(look)
            views.append(view._replace(boxes=view.boxes + np.array([x0, y0, x0, y0], np.float32)))
        found = join_tiles(tiles, views).best(settings.most_boxes * len(tiles))
        height, width = pixels.shape[:2]
        boxes = found.boxes * ([width / scaled.shape[1], height / scaled.shape[0]] * 2)
        boxes = boxes.clip(0, [width, height] * 2).round(2)
        rows = zip(found.classes.tolist(), found.scores.astype(float).round(5).tolist(), boxes.tolist(), strict=True)
        detections = [Detection(settings.classes[k], score, tuple(box)) for k, score, box in rows]
        return detections, None if looks[0] is None else np.mean(looks, 0)

    def _detect(self, image: np.ndarray) -> tuple[Found, Any]:
        settings = self.settings
        outputs = self._run(image)
        views = [_unmirrored(outputs, (), image)]
        if settings.flips:
            zooms = settings.mirror_zooms or [1.0] * len(MIRRORS)
            views += [self._detect_mirrored(image, axes, zoom) for axes, zoom in zip(MIRRORS, zooms, strict=True)]
        found = concatenate(views)
        found = found.take((found.scores > settings.score_floor) & (area(found.boxes) >= 1))
        kept = suppress(found, settings.nms_overlap, settings.vote_overlap, settings.most_boxes)
        return kept, _look(outputs, image)

    def _detect_mirrored(self, image: np.ndarray, axes: tuple[int, ...], zoom: float) -> Found:
        zoomed = rescale(image, zoom)
        found = _unmirrored(self._run(np.flip(zoomed, axes)), axes, zoomed)
        (height, width), (zoomed_height, zoomed_width) = image.shape[:2], zoomed.shape[:2]
        to_image = np.array([width / zoomed_width, height / zoomed_height] * 2, np.float32)
        return found._replace(boxes=found.boxes * to_image)

    def _run(self, image: np.ndarray) -> Outputs:
        return require_numbers(self.network(pad_to_grid(image)))


def _unmirrored(outputs: Outputs, mirrored: tuple[int, ...], image: np.ndarray) -> Found:
    boxes = outputs["boxes"].clip(0, np.array(image.shape[1::-1] * 2, np.float32))
    for axis in mirrored:
        sides = [1 - axis, 3 - axis]
        boxes[:, sides] = image.shape[axis] - boxes[:, sides[::-1]]
    return Found(boxes, outputs["scores"], outputs["classes"])


def _look(outputs: Outputs, image: np.ndarray) -> np.ndarray | None:
    """(D,): the mean over the cells that hold no padding. A format 1 export has no such output."""
    rows, columns = (max(1, side // ALIGNMENT) for side in image.shape[:2])
    return outputs["look"][:rows, :columns].mean((0, 1)) if "look" in outputs else None


def pad_to_grid(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    padded = np.empty((height + -height % ALIGNMENT, width + -width % ALIGNMENT, 3), np.float32)
    padded[:height, :width] = image
    padded[height:] = padded[:, width:] = PAD_COLOUR
    return padded

"""Training crops: one affine map for zoom, stretch, flips and position, then the lighting."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from detectron2.structures import Boxes, Instances

from ..core.engine.lighting import log_uniform, relight
from ..core.engine.pairs import IGNORED, ImageCache, Sample, pick
from ..core.grouping import group_indices
from ..core.io.images import PAD_COLOUR, WhiteLevel, rescale, to_rgb
from .pairing import Item
from .records import Record, corner_array

BACKGROUND_CROPS = 0.2  # the share of crops from a large image that are not aimed at a box
LEAST_VISIBLE = 0.3  # of a box's area; a smaller piece still counts if it is LEAST_PIECE pixels long
LEAST_PIECE = 48
_LONGEST_WARPED_SIDE = 32_767  # OpenCV's limit


@dataclass(frozen=True)
class Augmentation:
    flip: bool = False
    transpose: float = 0.0
    zoom: float = 0.0
    stretch: float = 0.0
    light: float = 0.0
    stitch: float = 0.0


def transform_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Boxes (G, 4) under a 2x3 affine map that keeps the axes upright."""
    corners = boxes.reshape(-1, 2, 2) @ matrix[:, :2].T + matrix[:, 2]
    return np.concatenate([corners.min(1), corners.max(1)], 1)


def draw_view(
    extent: np.ndarray, window: np.ndarray, focus: np.ndarray | None, settings: Augmentation, rng: np.random.Generator
) -> np.ndarray:
    """A random 2x3 map from an image of (width, height) `extent` into `window`, keeping the `focus` box in view."""
    stretch = log_uniform(rng, settings.stretch) ** 0.5
    factors = log_uniform(rng, settings.zoom) * np.array([stretch, 1 / stretch])
    matrix = np.zeros((2, 3))
    matrix[:, :2] = np.diag(factors * (rng.choice([-1, 1], 2) if settings.flip else 1))
    if rng.random() < settings.transpose:
        matrix = matrix[::-1].copy()
    whole = transform_boxes(np.array([0, 0, *extent]), matrix)[0]
    # The shift's range: a large image fills the window, and a small one lies inside it.
    low, high = np.sort([-whole[:2], window - whole[2:]], 0)
    if focus is not None:
        box = transform_boxes(focus, matrix)[0]
        low, high = np.clip(np.sort([-box[:2], window - box[2:]], 0), low, high)
    matrix[:, 2] = np.round(rng.uniform(low, high))
    return matrix


def warp(pixels: np.ndarray, matrix: np.ndarray, window: np.ndarray) -> np.ndarray:
    if max(pixels.shape) >= _LONGEST_WARPED_SIDE:  # a line-scan strip: take only what the window shows
        shown = transform_boxes(np.array([0, 0, *window]), cv2.invertAffineTransform(matrix))[0]
        x0, y0, x1, y1 = (shown + np.array([-2, -2, 2, 2])).clip(0).astype(int)
        pixels, matrix = pixels[y0:y1, x0:x1], np.column_stack([matrix[:, :2], matrix @ (x0, y0, 1)])
    # Box coordinates count pixel edges, and OpenCV's count pixel centres.
    centred = np.column_stack([matrix[:, :2], matrix[:, 2] + matrix[:, :2].sum(1) / 2 - 0.5])
    return cv2.warpAffine(pixels, centred, tuple(map(int, window)), borderMode=cv2.BORDER_REPLICATE)


class CropMapper:
    """Turns an item's index into a Detectron2 training sample: a square crop with its boxes."""

    def __init__(
        self,
        records: Sequence[Record],
        items: Sequence[Item],
        classes: Sequence[str],
        *,
        scale: float,
        size: int,
        white_level: WhiteLevel,
        partial_labels: bool,
        augmentation: Augmentation,
    ) -> None:
        self.records, self.items, self.classes = records, items, list(classes)
        self.scale, self.size, self.white_level = scale, size, white_level
        self.partial_labels, self.augmentation = partial_labels, augmentation
        self._pixels = ImageCache(self._load)
        self._same_label = group_indices([item.label for item in items])

    def _load(self, index: int) -> np.ndarray:
        return rescale(self.records[index].pixels(), self.scale)

    def __call__(self, index: int, rng: np.random.Generator) -> Sample:
        window, settings = np.array([self.size, self.size]), self.augmentation
        if rng.random() < settings.stitch:
            axis, cut = int(rng.integers(2)), int(self.size * rng.uniform(0.3, 0.7))
            other = pick(self._same_label[self.items[index].label], rng)
            offset = np.eye(2, dtype=int)[axis] * cut
            first = self._view(index, np.where(offset, offset, window), rng)
            second = self._view(other, window - offset, rng)
            image = np.concatenate([first[0], second[0]], 1 - axis)
            boxes = np.concatenate([first[1], second[1] + np.tile(offset, 2)])
            classes = np.concatenate([first[2], second[2]])
        else:
            image, boxes, classes = self._view(index, window, rng)
        fields = {"gt_boxes": Boxes(torch.from_numpy(boxes).float()), "gt_classes": torch.from_numpy(classes)}
        labels = self.records[self.items[index].record].labels if self.partial_labels else []
        return {
            "image": torch.from_numpy(image).permute(2, 0, 1),
            "instances": Instances((self.size, self.size), **fields),
            "is_good": self.items[index].label is None and not len(boxes),
            "unsure_classes": [self.classes.index(label) for label in labels],
        }

    def _view(self, index: int, window: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """An image (H, W, 3) of (width, height) `window`, its boxes (G, 4) and their classes (G,)."""
        number, label = self.items[index]
        record, pixels = self.records[number], self._pixels[number]
        extent = np.array(pixels.shape[1::-1])
        to_scaled = np.tile(extent / (record.facts.width, record.facts.height), 2)
        boxes = corner_array(record.boxes) * to_scaled
        classes = np.array([IGNORED if b.crowd else self.classes.index(b.label) for b in record.boxes], np.int64)
        focus = None
        if label is not None and (extent.prod() < 2 * self.size**2 or rng.random() > BACKGROUND_CROPS):
            focus = boxes[pick(np.flatnonzero(classes == self.classes.index(label)), rng)]  # type: ignore[arg-type]
        elif record.false_alarms:
            focus = corner_array([pick(record.false_alarms, rng)])[0] * to_scaled
        matrix = draw_view(extent, window, focus, self.augmentation, rng)
        view = warp(pixels, matrix, window)
        image = to_rgb(view, self.white_level)
        image = relight(image, self.augmentation.light, rng)
        limits = np.tile(window, 2)
        x0, y0, x1, y1 = transform_boxes(np.array([0, 0, *extent]), matrix)[0].clip(0, limits).round().astype(int)
        image[:y0] = image[y1:] = image[:, :x0] = image[:, x1:] = PAD_COLOUR
        moved = transform_boxes(boxes, matrix)
        visible = moved.clip(0, limits)
        sides, whole_sides = visible[:, 2:] - visible[:, :2], moved[:, 2:] - moved[:, :2]
        enough = (sides >= np.minimum(LEAST_PIECE, whole_sides * 0.9)).all(1)
        classes[~enough & (sides.prod(1) < LEAST_VISIBLE * whole_sides.prod(1))] = IGNORED
        shown = (sides > 0).all(1)
        return image, visible[shown], classes[shown]

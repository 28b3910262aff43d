"""The input scale, the crop size and the anchors that a data set's boxes call for."""

import math
from collections.abc import Sequence

import numpy as np

from .records import Dataset, Record, corner_array

SMALLEST_CROP, LARGEST_CROP = 256, 320
SMALL_BOX_SIZE = 24  # pixels that the smaller boxes should keep, as the root of their area
SMALL_BOX_SIDE = 6  # and across, for thin ones
TOO_SMALL_SIDE = 3  # boxes thinner than this at the training scale are hard to learn


def _sides(records: Sequence[Record]) -> np.ndarray:
    corners = corner_array([box for record in records for box in record.defects])
    return corners[:, 2:] - corners[:, :2]


def _typical_side(records: Sequence[Record]) -> float:
    return float(np.median([max(record.facts.width, record.facts.height) for record in records]))


def choose_scale(records: Sequence[Record]) -> float:
    """Shrink only as far as the small boxes allow, and enlarge only images that are smaller than a crop."""
    sides = _sides(records)
    size, side = np.percentile(np.sqrt(sides.prod(1)), 10), np.percentile(sides.min(1), 10)
    needed = min(1.0, max(SMALL_BOX_SIZE / size, SMALL_BOX_SIDE / side))
    return round(float(max(needed, min(2.0, SMALLEST_CROP / _typical_side(records)))), 4)


def choose_crop_size(records: Sequence[Record], scale: float) -> int:
    """Large enough for most boxes, and no larger than the images."""
    wanted = np.clip(np.percentile(_sides(records).max(1), 75) * scale * 1.25, SMALLEST_CROP, LARGEST_CROP)
    return 32 * math.ceil(max(64, min(wanted, _typical_side(records) * scale - 1)) / 32)


def choose_stride(records: Sequence[Record], scale: float) -> int:
    """The finest feature stride worth computing: 8 only if there are small boxes."""
    return 8 if np.percentile(np.sqrt(_sides(records).prod(1)), 10) * scale < 32 else 16


def choose_anchors(records: Sequence[Record], scale: float, count: int) -> tuple[list[float], list[float]]:
    """`count` sizes from the smallest boxes to the largest, and aspect ratios that hold for flipped boxes too."""
    sides = _sides(records) * scale
    small, large = np.percentile(np.sqrt(sides.prod(1)), [5, 95])
    slender = max(2.0, float(np.percentile(sides.max(1) / sides.min(1), 85)))
    ratios = np.geomspace(1 / slender, slender, 3 if slender < 4 else 5)
    return np.geomspace(small * 0.9, large * 1.1, count).round(1).tolist(), ratios.round(3).tolist()


def warn_of_small_boxes(dataset: Dataset, scale: float) -> None:
    for record in dataset.records:
        for box in record.defects:
            side = min(box.x1 - box.x0, box.y1 - box.y0) * scale
            if side < TOO_SMALL_SIDE:
                dataset.problems.warnings.append(
                    f"{record.path}: a {box.label} box is too small, {side:.1f} px across at the training scale of "
                    f"{scale:g}; raise INPUT.SCALE if such defects matter"
                )

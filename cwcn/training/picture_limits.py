"""Fitting the picture check to the training images."""

from collections.abc import Sequence

import numpy as np
from detectron2.config import CfgNode

from ..core.grouping import spread_evenly
from ..core.io.images import WhiteLevel, to_rgb
from ..core.runtime.picture_check import Picture, PictureLimits, fit_limits, measure, with_looks, without_accidents
from ..data.records import Record, corner_array
from ..deploy.boxes import area
from ..deploy.detector import Detector

_MOST_MEASURED, _MOST_LOOKED_AT = 300, 48
_MOST_LOOKED_PIXELS = 12_000_000  # at the model's scale, before the changes of exposure
_EXPOSURES = (1.0, 0.5, 0.7, 1.4)
_MOST_PAINTED = 0.3  # of an image


def fit_picture_limits(cfg: CfgNode, records: Sequence[Record], detector: Detector | None) -> PictureLimits:
    """With a detector, the limits also cover how the pictures look to it."""
    white_level, scale, measured = cfg.INPUT.WHITE_LEVEL, cfg.INPUT.SCALE, []
    defective, good = ([record for record in records if bool(record.boxes) == kind] for kind in (True, False))
    chosen = spread_evenly(defective, _MOST_MEASURED // 2)
    chosen += spread_evenly(good, _MOST_MEASURED - len(chosen))

    def views(record: Record) -> list[np.ndarray]:
        """A good part is smoother than any picture with a defect. Where few were given, more are made."""
        pixels = record.pixels()
        return [pixels, *([] if len(good) >= len(defective) else _without_defects(pixels, record))]

    for record in chosen:
        own, *others = (measure(view, white_level, scale) for view in views(record))
        measured += [(record, Picture(each._replace(blank=own.blank))) for each in (own, *others)]
    true_pictures = set(without_accidents([picture for _, picture in measured]))
    limits = fit_limits([picture.measures for _, picture in measured if picture in true_pictures])
    if detector is None:
        return limits

    usable = list({record.facts.digest: record for record, picture in measured if picture in true_pictures}.values())
    pixels_each = np.mean([record.facts.width * record.facts.height for record in usable]) * scale**2
    looks, parts = [], []
    for record in spread_evenly(usable, int(np.clip(_MOST_LOOKED_PIXELS / pixels_each, 3, _MOST_LOOKED_AT))):
        pixels, *painted = views(record)
        for view in [*(_exposed(pixels, factor, white_level) for factor in _EXPOSURES), *painted]:
            looks.append(detector.find(view, record.path).picture.look)
            parts.append(record.part_key)
    known = [look for look in looks if look is not None]  # another project's backbone gives none
    return with_looks(limits, known, parts) if known else limits


def _exposed(pixels: np.ndarray, factor: float, white_level: WhiteLevel) -> np.ndarray:
    return (to_rgb(pixels, white_level) * factor).clip(0, 255).round().astype(np.uint8)


def _without_defects(pixels: np.ndarray, record: Record) -> list[np.ndarray]:
    """The picture with each box painted in the colour around it; nothing where the boxes take up too much."""
    corners = corner_array(record.boxes)
    if area(corners).sum() > _MOST_PAINTED * record.facts.width * record.facts.height:
        return []
    painted = pixels.copy()
    for x0, y0, x1, y1 in (corners + np.array([-2, -2, 3, 3])).clip(0).astype(int):
        region = painted[y0:y1, x0:x1]
        region[:] = np.median(np.concatenate([region[0], region[-1], region[:, 0], region[:, -1]]), 0)
    return [painted]

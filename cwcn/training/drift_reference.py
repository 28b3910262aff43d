"""Noting the training pictures' light, focus and features, for the station's drift alarm."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from ..core.grouping import spread_evenly
from ..core.novelty.drift_reference import FEWEST_PICTURES, MOST_PICTURES, store_reference
from ..core.runtime.picture_check import Picture, measure
from ..data.records import Record
from ..deploy.detector import Detector
from ..deploy.traits import picture_traits
from .good_parts import CrossFitted

_MOST_LOOKED_PIXELS = 20_000_000  # at the model's scale


def reference_of_good_parts(cfg: CfgNode, good: CrossFitted) -> dict[str, Any]:
    """Each one's distances are from the folds that have not seen it, as a new part's will be."""
    chosen = spread_evenly(list(zip(good.records, good.maps, strict=True)), MOST_PICTURES)
    traits = [
        picture_traits(Picture(measure(record.pixels(), cfg.INPUT.WHITE_LEVEL, cfg.INPUT.SCALE)), maps)
        for record, maps in chosen
    ]
    return store_reference(traits, [record.scene for record, _ in chosen])


def reference_of_detector(detector: Detector, records: Sequence[Record]) -> dict[str, Any]:
    pixels_each = np.mean([record.facts.width * record.facts.height for record in records]) * detector.settings.scale**2
    chosen = spread_evenly(records, int(np.clip(_MOST_LOOKED_PIXELS / pixels_each, FEWEST_PICTURES, MOST_PICTURES)))
    traits = [picture_traits(detector.find(record.pixels(), record.path).picture, None) for record in chosen]
    return store_reference(traits, [record.scene for record in chosen])

"""Filling in the settings that a recipe leaves to the data. A value that is already set always stays."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from detectron2.config import CfgNode

from ..core.engine.config import settle_training
from ..core.errors import require, require_choice
from ..core.io.images import choose_white_level
from ..data.records import Dataset, Record
from ..data.scale import choose_anchors, choose_crop_size, choose_scale, choose_stride
from ..deploy.tiling import ALIGNMENT, OVERLAP
from ..modeling.pretrained import describe_weights, fetch_weights, is_weights_file

ANCHOR_SIZES = 6
NG_THRESHOLD_BY_SHOTS = ((1, 5), (0.3, 0.35))


def derive_settings(cfg: CfgNode, records: Sequence[Record], classes: Sequence[str]) -> None:
    model, inputs = cfg.MODEL, cfg.INPUT
    model.ROI_HEADS.NUM_CLASSES = len(classes)
    inputs.WHITE_LEVEL = inputs.WHITE_LEVEL or choose_white_level(record.facts for record in records)
    inputs.SCALE = inputs.SCALE or choose_scale(records)
    inputs.CROP_SIZE = inputs.CROP_SIZE or choose_crop_size(records, inputs.SCALE)
    require(0 < inputs.SCALE <= 8, "INPUT.SCALE must be above 0 and at most 8")
    require(inputs.CROP_SIZE > 0 and inputs.CROP_SIZE % ALIGNMENT == 0, "INPUT.CROP_SIZE must be a multiple of 32")
    require(inputs.TILE_SIZE >= 3 * OVERLAP, f"INPUT.TILE_SIZE must be at least {3 * OVERLAP}")
    require_choice("INPUT.PARTIAL_LABELS", inputs.PARTIAL_LABELS, ("auto", "yes", "no"))
    if inputs.PARTIAL_LABELS == "auto":
        inputs.PARTIAL_LABELS = "yes" if all(len(record.defects) <= 1 for record in records) else "no"
    _derive_features(cfg, records)
    start = model.WTCONVNEXT.PRETRAINED
    if is_weights_file(start) and not model.WEIGHTS:
        model.WTCONVNEXT.update(describe_weights(fetch_weights(start, ""), start))
    settle_training(cfg, _count_examples(records, inputs.CROP_SIZE / inputs.SCALE))


def _count_examples(records: Sequence[Record], crop_side: float) -> int:
    """One for each class of each image, and more where an image is so large that its boxes need several crops."""
    return sum(
        min(count, max(1, round(record.facts.width * record.facts.height / crop_side**2)))
        for record in records
        for count in Counter(box.label for box in record.defects).values()
    )


def _derive_features(cfg: CfgNode, records: Sequence[Record]) -> None:
    model = cfg.MODEL
    if "fpn" in model.BACKBONE.NAME:
        stages = ["stage2", "stage3", "stage4"][choose_stride(records, cfg.INPUT.SCALE) // 16 :]
        model.FPN.IN_FEATURES = model.FPN.IN_FEATURES or stages
        outputs = [f"p{int(stage[-1]) + 1}" for stage in model.FPN.IN_FEATURES]
    else:
        outputs = list(model.WTCONVNEXT.OUT_FEATURES)
    model.RPN.IN_FEATURES = model.RPN.IN_FEATURES or outputs
    model.ROI_HEADS.IN_FEATURES = model.ROI_HEADS.IN_FEATURES or outputs
    levels = len(model.RPN.IN_FEATURES)
    each = max(1, ANCHOR_SIZES // levels)
    sizes, ratios = choose_anchors(records, cfg.INPUT.SCALE, each * levels)
    anchors = model.ANCHOR_GENERATOR
    anchors.SIZES = anchors.SIZES or [sizes[level * each : (level + 1) * each] for level in range(levels)]
    anchors.ASPECT_RATIOS = anchors.ASPECT_RATIOS or [ratios]


def default_thresholds(dataset: Dataset) -> dict[str, float]:
    """Thresholds from the number of examples alone. Scores on the training images would be far too high a guide.

    The fewer images the rarest class has, the lower a new defect of it scores.
    """
    fewest = min(Counter(label for record in dataset.records for label in record.labels).values())
    ng = float(np.interp(fewest, *NG_THRESHOLD_BY_SHOTS))
    return {"ng_threshold": round(ng, 3), "review_threshold": round(ng / 2, 3)}

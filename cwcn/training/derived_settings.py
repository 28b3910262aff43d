"""Filling in the settings that a recipe leaves to the data. A value that is already set always stays."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode

from ..core.engine.models import describe_backbone
from ..core.engine.trainer_config import derive_trainer_settings, steps_for
from ..core.io.images import choose_white_level
from ..core.runs.weights import read_weights
from ..data.records import Dataset, Record
from ..data.scale import choose_anchors, choose_crop_size, choose_scale, choose_stride
from ..modeling.backbone import STAGE_STRIDES
from ..modeling.ignored_regions import IgnoringRPN
from ..modeling.pretrained import describe_weights, is_weights_file

ANCHOR_SIZES = 6
NG_THRESHOLD_BY_SHOTS = ((1, 5), (0.3, 0.35))


def derive_settings(cfg: CfgNode, records: Sequence[Record], classes: Sequence[str]) -> None:
    model, inputs = cfg.MODEL, cfg.INPUT
    model.ROI_HEADS.NUM_CLASSES = len(classes)
    inputs.WHITE_LEVEL = inputs.WHITE_LEVEL or choose_white_level(record.facts for record in records)
    if not classes:  # only the picture check has a use for the scale
        inputs.SCALE = inputs.SCALE or 1.0
        derive_trainer_settings(cfg, 0)
        return
    inputs.SCALE = inputs.SCALE or choose_scale(records)
    inputs.CROP_SIZE = inputs.CROP_SIZE or choose_crop_size(records, inputs.SCALE)
    if inputs.PARTIAL_LABELS == "auto":
        inputs.PARTIAL_LABELS = "yes" if all(len(record.defects) <= 1 for record in records) else "no"
    start = model.WTCONVNEXT.PRETRAINED
    if is_weights_file(start) and not model.WEIGHTS:
        model.WTCONVNEXT.update(describe_weights(read_weights(Path(start)), start))
    _derive_features(cfg, records)
    if model.META_ARCHITECTURE == "GeneralizedRCNN":
        _derive_two_stages(cfg, records)
    _derive_schedule(cfg, records)


def _derive_schedule(cfg: CfgNode, records: Sequence[Record]) -> None:
    solver = cfg.SOLVER
    length = solver.SELF_LABEL.UNLABELLED_LENGTH if cfg.DATASETS.UNLABELLED and not solver.RESTARTS else 1
    if length > 1:
        solver.RESTARTS = (1 / length,)
    examples = _count_examples(records, cfg.INPUT.CROP_SIZE / cfg.INPUT.SCALE)
    if not solver.MAX_ITER:
        has_good_parts = any(not record.boxes for record in records)
        fewest = solver.FEWEST_ITERS_WITH_GOOD_PARTS if has_good_parts else 0
        solver.MAX_ITER = round(length * max(steps_for(cfg, examples), fewest))
    derive_trainer_settings(cfg, examples)


def _count_examples(records: Sequence[Record], crop_side: float) -> int:
    """One for each class of each image, and more where an image is so large that its boxes need several crops."""
    return sum(
        min(count, max(1, round(record.facts.width * record.facts.height / crop_side**2)))
        for record in records
        for count in Counter(box.label for box in record.defects).values()
    )


def _derive_features(cfg: CfgNode, records: Sequence[Record]) -> None:
    model, finest = cfg.MODEL, choose_stride(records, cfg.INPUT.SCALE)
    stages = [name for name, stride in STAGE_STRIDES.items() if stride >= finest]
    model.FPN.IN_FEATURES = model.FPN.IN_FEATURES or stages


def _derive_two_stages(cfg: CfgNode, records: Sequence[Record]) -> None:
    model, outputs = cfg.MODEL, list(describe_backbone(cfg).outputs)
    if model.PROPOSAL_GENERATOR.NAME == "RPN":  # Detectron2's own would take a region to ignore for a defect
        model.PROPOSAL_GENERATOR.NAME = IgnoringRPN.__name__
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
    fewest = min(Counter(label for record in dataset.records for label in record.labels).values(), default=1)
    ng = float(np.interp(fewest, *NG_THRESHOLD_BY_SHOTS))
    return {"ng_threshold": round(ng, 3), "review_threshold": round(ng / 2, 3)}

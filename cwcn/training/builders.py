"""From a config to the loader and the prediction settings."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from ..core.engine.pairs import PairLoader, Sample, pick
from ..core.grouping import group_indices
from ..data.augment import Augmentation, CropMapper
from ..data.pairing import Item, ScenePairing, make_epoch, make_items
from ..data.records import Record
from ..deploy.settings import DetectorSettings


def build_loader(
    cfg: CfgNode, records: Sequence[Record], classes: Sequence[str], model_labelled: Sequence[Record] = ()
) -> PairLoader:
    records, items = [*records, *model_labelled], make_items(records, model_labelled)
    items += [item for item in items if records[item.record].false_alarms] * (cfg.SOLVER.FALSE_ALARM_REPEATS - 1)
    mapper = _mapper(cfg, records, items, classes, _augmentation(cfg))
    partner = ScenePairing(items, records) if cfg.DATALOADER.PAIRS else None
    return PairLoader(make_epoch(items), partner, mapper, cfg.SOLVER.IMS_PER_BATCH, cfg.SEED)


def support_batches(cfg: CfgNode, records: Sequence[Record], classes: Sequence[str]) -> Iterator[list[Sample]]:
    """Each item once, with no augmentation."""
    mapper, rng = _mapper(cfg, records, make_items(records), classes, Augmentation()), np.random.default_rng(cfg.SEED)
    indices, size = range(len(mapper.items)), cfg.SOLVER.IMS_PER_BATCH
    for start in indices[::size]:
        yield [mapper(index, rng) for index in indices[start : start + size]]


def augmented_crops(
    cfg: CfgNode, records: Sequence[Record], classes: Sequence[str], count: int = 32
) -> Iterator[Sample]:
    """Of each class and of the good parts in turn."""
    items, rng = make_items(records), np.random.default_rng(cfg.SEED)
    mapper = _mapper(cfg, records, items, classes, _augmentation(cfg))
    groups = itertools.cycle(group_indices([item.label for item in items]).values())
    return (mapper(pick(group, rng), rng) for group in itertools.islice(groups, count))


def _augmentation(cfg: CfgNode) -> Augmentation:
    return Augmentation(**{key.lower(): value for key, value in cfg.INPUT.AUGMENT.items()})


def _mapper(
    cfg: CfgNode, records: Sequence[Record], items: Sequence[Item], classes: Sequence[str], augmentation: Augmentation
) -> CropMapper:
    return CropMapper(
        records,
        items,
        classes,
        scale=cfg.INPUT.SCALE,
        size=cfg.INPUT.CROP_SIZE,
        white_level=cfg.INPUT.WHITE_LEVEL,
        partial_labels=cfg.INPUT.PARTIAL_LABELS == "yes",
        augmentation=augmentation,
    )


def detector_settings(cfg: CfgNode, classes: Sequence[str], **others: Any) -> DetectorSettings:
    return DetectorSettings(
        classes=list(classes),
        scale=cfg.INPUT.SCALE,
        white_level=cfg.INPUT.WHITE_LEVEL,
        tile_size=cfg.INPUT.TILE_SIZE,
        least_score=cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST,
        nms_overlap=cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST,
        vote_overlap=cfg.TEST.VOTE_IOU,
        most_boxes=cfg.TEST.DETECTIONS_PER_IMAGE,
        flips=cfg.TEST.FLIPS,
        mirror_zooms=list(cfg.TEST.MIRROR_ZOOMS),
        **others,
    )

"""Fine-tuning from an earlier run: its architecture, its classes, and its weights with the head remapped by name."""

from collections.abc import Sequence
from pathlib import Path

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn

from ..config import add_cwcn_config
from ..core.engine.config import Request
from ..core.engine.models import describe_backbone, load_run_config
from ..core.errors import require
from ..core.io.outputs import MANIFEST
from ..core.runs.folder import WEIGHTS, Run
from ..core.runs.weights import load_whole, read_weights
from ..deploy.settings import TASK

# The settings, beside the backbone's own, that decide the shapes and the meaning of the weights.
_HEAD_KEYS = (
    "MODEL.META_ARCHITECTURE",
    "MODEL.PIXEL_",
    "MODEL.FPN.",
    "MODEL.ANCHOR_GENERATOR.",
    *(f"MODEL.RPN.{key}" for key in ("IN_FEATURES", "HEAD_NAME", "CONV_DIMS", "BBOX_REG_WEIGHTS")),
    *(f"MODEL.ROI_HEADS.{key}" for key in ("NAME", "IN_FEATURES")),
    "MODEL.ROI_BOX_HEAD.",
)
_COSINE_SCALE = "MODEL.ROI_HEADS.COSINE_SCALE"
# Layers with one block of rows a class. Faster R-CNN's classifier ends with one more, for the background.
_BY_CLASS = ("classifier.", "roi_heads.box_predictor.cls_score.", "roi_heads.box_predictor.bbox_pred.")
LAST_LAYERS = ("classifier.", "regressor.", "roi_heads.box_predictor.")


def open_source(weights: str) -> Run | None:
    """The run that MODEL.WEIGHTS names, by its folder or its weights file. None for a bare file, or for nothing."""
    path = Path(weights)
    is_bare_file = path.is_file() and not (path.name == WEIGHTS and (path.parent / MANIFEST).exists())
    return Run.open(path, TASK) if weights and not is_bare_file else None


def inherit_settings(request: Request, cfg: CfgNode, source: Run) -> None:
    stored, heads = load_run_config(source, add_cwcn_config), cfg.MODEL.ROI_HEADS
    keys = (*_HEAD_KEYS, *describe_backbone(stored).architecture_keys)
    keys += () if heads.COSINE_SCALE else (_COSINE_SCALE,)  # a recipe may ask for a cosine classifier
    keys += () if cfg.MODEL.RESET_HEAD else ("INPUT.SCALE", "INPUT.WHITE_LEVEL")
    request.inherit(cfg, stored, keys)
    require(
        cfg.MODEL.RESET_HEAD or bool(heads.COSINE_SCALE) == bool(stored.MODEL.ROI_HEADS.COSINE_SCALE),
        f"{_COSINE_SCALE} would change the kind of classifier that {source.folder} has; "
        "leave it out, or start a new classifier with --recipe finetune",
    )


def choose_classes(cfg: CfgNode, labelled: Sequence[str], source: Run | None) -> list[str]:
    if source is None or cfg.MODEL.RESET_HEAD:
        return list(labelled)
    absent = [name for name in source.classes if name not in labelled]
    require(
        not absent,
        f"the data has no boxes of {', '.join(absent)}, which {source.folder} knows and would forget; "
        "add their labels with --also DATA, or start a new set of classes with --recipe finetune",
    )
    return [*source.classes, *(name for name in labelled if name not in source.classes)]


def load_starting_weights(cfg: CfgNode, model: nn.Module, classes: Sequence[str], source: Run | None) -> None:
    if source is None:
        load_whole(model, read_weights(Path(cfg.MODEL.WEIGHTS)), cfg.MODEL.WEIGHTS)
        return
    old, fresh = read_weights(source.file(WEIGHTS)), model.state_dict()
    state = {name: value for name, value in old.items() if not _starts_afresh(name)}
    for name, value in fresh.items():
        if _starts_afresh(name):
            keep = name in old and name.startswith(_BY_CLASS) and not cfg.MODEL.RESET_HEAD
            state[name] = _remap(old[name], value, source.classes, classes) if keep else value
    load_whole(model, state, source.folder)


def _starts_afresh(name: str) -> bool:
    return name.startswith(_BY_CLASS) or "alignment." in name


def _remap(old: Tensor, fresh: Tensor, old_classes: Sequence[str], classes: Sequence[str]) -> Tensor:
    """The old classes come first in `classes`, so the new classes' rows go in after theirs."""
    if len(old) == len(fresh):
        return old
    rows = (len(fresh) - len(old)) // (len(classes) - len(old_classes))
    end = rows * len(old_classes)
    return torch.cat([old[:end], fresh[end : rows * len(classes)].cpu(), old[end:]])

"""Training a classifier on class folders."""

from collections.abc import Sequence

import numpy as np
from detectron2.config import CfgNode

from cwcn.core.engine.config import Overrides, Request, with_arguments
from cwcn.core.engine.patch_features import patch_size_of
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike, as_paths
from cwcn.core.io.images import choose_white_level
from cwcn.core.runs.folder import Run

from ..data.folders import Example, class_counts
from ..data.station import read_examples, read_together
from ..modeling.backbone import PATCH_SETTINGS
from ..modeling.patch_classifier import judges_patches
from ..recipes import quality_request
from ..training.job import GraderJob, Images, split_calibration

SMALLEST_SIZE, LARGEST_SIZE, LARGEST_PATCH_SIZE = 128, 256, 280


def train(
    data: PathLike,
    *,
    out: PathLike,
    val: PathLike | None = None,
    also: PathLike | Sequence[PathLike] = (),
    recipe: PathLike = "default",
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    overrides: Overrides = None,
) -> Run:
    """Train on `data` and `also`: class folders, or a station's folder. `val` is only scored, never used to choose."""
    request = quality_request(recipe, with_arguments({"OUTPUT_DIR": out, "SEED": seed}, overrides), "train")
    examples, held_out = read_together([data, *as_paths(also)]), read_examples(val, held_out=True) if val else None
    return training_job(request, examples, held_out).run(resume, overwrite)


def training_job(request: Request, examples: list[Example], val: list[Example] | None) -> GraderJob:
    cfg = request.draft()
    classes, network = list(class_counts(examples)), cfg.QUALITY.NETWORK
    require(len(classes) > 1, f"it takes at least two classes to train, and there is only {classes[0]}")
    require(
        not cfg.MODEL.WEIGHTS,
        "train starts from pretrained weights; to go on from a run, use add-class or adapt",
    )
    cfg.INPUT.WHITE_LEVEL = cfg.INPUT.WHITE_LEVEL or choose_white_level(example.facts for example in examples)
    network.SIZE = _input_size(cfg, examples)
    training, calibration = split_calibration(cfg, examples)
    return GraderJob(request, cfg, None, classes, Images(training, training, calibration, examples, val))


def _input_size(cfg: CfgNode, examples: Sequence[Example]) -> int:
    """In whole patches, or in whole pooling bins."""
    network, side = cfg.QUALITY.NETWORK, np.median([max(e.facts.width, e.facts.height) for e in examples])
    if judges_patches(cfg):
        patch = patch_size_of(cfg.QUALITY.PATCHES.BACKBONE, PATCH_SETTINGS)
        return _nearest_multiple(network.SIZE or np.clip(side, SMALLEST_SIZE, LARGEST_PATCH_SIZE), patch)
    return network.SIZE or _nearest_multiple(np.clip(side, SMALLEST_SIZE, LARGEST_SIZE), 32 * max(network.SPP_LEVELS))


def _nearest_multiple(value: float, unit: int) -> int:
    return unit * max(1, round(float(value) / unit))

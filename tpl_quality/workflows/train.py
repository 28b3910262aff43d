"""Training a classifier on class folders."""

import numpy as np
from detectron2.config import CfgNode

from cwcn.core.engine.config import Overrides
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike
from cwcn.core.io.images import choose_white_level
from cwcn.core.runs.folder import Run

from ..data.folders import Example, class_counts, read_class_folders
from ..data.sample import hold_out, without
from ..training.builders import configure
from ..training.job import Job

SMALLEST_SIZE, LARGEST_SIZE = 128, 256


def train(
    data: PathLike,
    *,
    out: PathLike,
    val: PathLike | None = None,
    recipe: PathLike = "default",
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    overrides: Overrides = None,
) -> Run:
    """Train on `data`, which holds one folder a class. `val` is only scored, never used to choose."""
    cfg, _ = configure("train", recipe, {"OUTPUT_DIR": out, "SEED": seed}, overrides)
    return training_job(cfg, read_class_folders(data), read_class_folders(val) if val else None).run(resume, overwrite)


def split_calibration(
    cfg: CfgNode, examples: list[Example], source: Run | None = None
) -> tuple[list[Example], list[Example]]:
    """Images that `source` has already met are never held out."""
    sample = cfg.QUALITY.SAMPLE
    require(
        sample.REHEARSAL > 0 and sample.ALWAYS_TRAIN > 0, "QUALITY.SAMPLE.REHEARSAL and ALWAYS_TRAIN must be at least 1"
    )
    met = set(source.manifest["training_images"] if source else ())
    unmet = [example for example in examples if example.facts.digest not in met]
    held = hold_out(unmet, sample.CALIBRATION_SHARE, sample.CALIBRATION, sample.ALWAYS_TRAIN, max(cfg.SEED, 0))[1]
    return without(examples, held), held


def training_job(cfg: CfgNode, examples: list[Example], val: list[Example] | None) -> Job:
    classes, network = list(class_counts(examples)), cfg.QUALITY.NETWORK
    require(len(classes) > 1, f"it takes at least two classes to train, and there is only {classes[0]}")
    require(
        not cfg.MODEL.WEIGHTS,
        "train starts from QUALITY.NETWORK.PRETRAINED; to go on from a run, use add-class or adapt",
    )
    cfg.INPUT.WHITE_LEVEL = cfg.INPUT.WHITE_LEVEL or choose_white_level(example.facts for example in examples)
    if not network.SIZE:
        side, unit = np.median([max(e.facts.width, e.facts.height) for e in examples]), 32 * max(network.SPP_LEVELS)
        network.SIZE = unit * max(1, round(float(np.clip(side, SMALLEST_SIZE, LARGEST_SIZE)) / unit))
    training, calibration = split_calibration(cfg, examples)
    return Job(cfg, classes, training, training, calibration, examples, val)

"""Training a classifier on class folders."""

from collections.abc import Sequence

import numpy as np

from cwcn.core.engine.config import Overrides, Request, with_arguments
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike, as_paths
from cwcn.core.io.images import choose_white_level
from cwcn.core.runs.folder import Run

from ..config import quality_request
from ..data.folders import Example, class_counts
from ..data.station import read_examples, read_together
from ..training.job import GraderJob, Images, split_calibration

SMALLEST_SIZE, LARGEST_SIZE = 128, 256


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
        "train starts from QUALITY.NETWORK.PRETRAINED; to go on from a run, use add-class or adapt",
    )
    cfg.INPUT.WHITE_LEVEL = cfg.INPUT.WHITE_LEVEL or choose_white_level(example.facts for example in examples)
    if not network.SIZE:
        side, unit = np.median([max(e.facts.width, e.facts.height) for e in examples]), 32 * max(network.SPP_LEVELS)
        network.SIZE = unit * max(1, round(float(np.clip(side, SMALLEST_SIZE, LARGEST_SIZE)) / unit))
    training, calibration = split_calibration(cfg, examples)
    return GraderJob(request, cfg, None, classes, Images(training, training, calibration, examples, val))

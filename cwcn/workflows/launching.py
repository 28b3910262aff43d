"""The detector's side of tools/train_net.py: data by registered name, and everything else from the config."""

from pathlib import Path
from typing import Any

from ..config import detection_request
from ..core.engine.config import Overrides, Request
from ..core.engine.launcher import Launcher
from ..core.errors import require
from ..core.io.files import PathLike
from ..data.catalog import read_named
from ..data.reading import merge, read_good
from ..evaluation.assessment import summarise
from ..training.job import DetectorJob
from .evaluate import evaluate


def _make_job(request: Request, test: str | None) -> DetectorJob:
    names, good = request.cfg.DATASETS.TRAIN, request.cfg.DATASETS.GOOD
    require(names or good, "set DATASETS.TRAIN to a registered name or a path, or DATASETS.GOOD to a folder")
    dataset = merge([read_named(name, "train") for name in names] + ([read_good(Path(good))] if good else []))
    return DetectorJob(request, dataset, read_named(test, "test") if test else None)


def _evaluate(request: Request, model: PathLike, test: str, out: Path, overwrite: bool) -> dict[str, Any]:
    options = {"flips": request.cfg.TEST.FLIPS, "rules": request.cfg.DATASETS.RULES or None}
    return evaluate(model, read_named(test, "test"), out=out, overwrite=overwrite, **options)


def run_config(path: PathLike, overrides: Overrides, *, eval_only: bool, resume: bool, overwrite: bool) -> None:
    launcher = Launcher(_make_job, _evaluate, summarise, ("TEST.FLIPS",))
    launcher.run(detection_request(Path(path), overrides), eval_only=eval_only, resume=resume, overwrite=overwrite)

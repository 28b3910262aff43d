"""The classifier's side of tools/train_net.py. DATASETS.TRAIN and TEST hold class folders or registered names."""

from pathlib import Path
from typing import Any

from detectron2.data import MetadataCatalog

from cwcn.core.engine.config import Overrides, Request, datasets_root
from cwcn.core.engine.launcher import Launcher, tell_unused
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike

from ..data.folders import read_class_folders
from ..evaluation.assessment import summarise
from ..recipes import quality_request
from ..training.job import GraderJob
from .adapt import AdaptingJob, read_domains
from .add_class import AddingJob
from .evaluate import evaluate
from .novelty import check_batches, describe
from .train import training_job


def folder_named(name: str) -> Path:
    """A name whose metadata has `image_root`, a path, or a path below $DETECTRON2_DATASETS."""
    if name in MetadataCatalog and MetadataCatalog.get(name).get("image_root"):
        return Path(MetadataCatalog.get(name).image_root)
    return datasets_root() / name if not Path(name).exists() and (datasets_root() / name).exists() else Path(name)


def _make_job(request: Request, test: str | None) -> GraderJob:
    cfg = request.cfg
    require(len(cfg.DATASETS.TRAIN) == 1, "set DATASETS.TRAIN to one folder that holds a folder for each class")
    data, val = folder_named(cfg.DATASETS.TRAIN[0]), read_class_folders(folder_named(test)) if test else None
    if cfg.QUALITY.WORKFLOW == "adapt":
        return AdaptingJob(request, *read_domains(cfg, data), val)
    make_job = training_job if cfg.QUALITY.WORKFLOW == "train" else AddingJob
    return make_job(request, read_class_folders(data), val)


def _evaluate(request: Request, model: PathLike, test: str, out: Path, overwrite: bool) -> dict[str, Any]:
    return evaluate(model, folder_named(test), out=out, overwrite=overwrite)


def _test_novelty(request: Request, overwrite: bool) -> None:
    cfg, novelty = request.cfg, request.cfg.QUALITY.NOVELTY
    require(cfg.DATASETS.TEST, "set DATASETS.TEST to the folder(s) to test")
    require(cfg.MODEL.WEIGHTS, "set MODEL.WEIGHTS to a run folder")
    tell_unused(request, ("QUALITY.NOVELTY.METHOD", "QUALITY.NOVELTY.FALSE_ALARM_RATE"))
    batches = list(map(folder_named, cfg.DATASETS.TEST))
    options = {"method": novelty.METHOD, "false_alarm_rate": novelty.FALSE_ALARM_RATE, "overwrite": overwrite}
    print(*map(describe, check_batches(cfg.MODEL.WEIGHTS, batches, out=cfg.OUTPUT_DIR, **options)), sep="\n")


def run_config(path: PathLike, overrides: Overrides, *, eval_only: bool, resume: bool, overwrite: bool) -> None:
    request = quality_request(Path(path), overrides)
    if request.cfg.QUALITY.WORKFLOW == "novelty":
        _test_novelty(request, overwrite)
    else:
        Launcher(_make_job, _evaluate, summarise).run(request, eval_only=eval_only, resume=resume, overwrite=overwrite)

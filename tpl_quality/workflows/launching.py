"""The classifier's side of tools/train_net.py. DATASETS.TRAIN and TEST hold class folders or registered names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detectron2.data import MetadataCatalog
from detectron2.utils import comm

from cwcn.core.engine.config import datasets_root, load_config, tell_unused
from cwcn.core.errors import require, require_choice

from ..config import add_quality_config
from ..data.folders import read_class_folders
from ..evaluation.assessment import summarise
from ..training.builders import open_source
from .adapt import adapting_job, read_domains
from .add_class import adding_job
from .evaluate import evaluate
from .novelty import check_batches, describe
from .train import training_job


def folder_named(name: str) -> Path:
    """A name whose metadata has `image_root`, a path, or a path below $DETECTRON2_DATASETS."""
    if name in MetadataCatalog and MetadataCatalog.get(name).get("image_root"):
        return Path(MetadataCatalog.get(name).image_root)
    return datasets_root() / name if not Path(name).exists() and (datasets_root() / name).exists() else Path(name)


def run_config(path: Path, overrides: Mapping[str, Any], *, eval_only: bool, resume: bool, overwrite: bool) -> None:
    cfg = load_config(add_quality_config, path, overrides)
    workflow, tests, model = cfg.QUALITY.WORKFLOW, list(map(folder_named, cfg.DATASETS.TEST)), cfg.MODEL.WEIGHTS
    require_choice("QUALITY.WORKFLOW", workflow, ("train", "add_class", "adapt", "novelty"))
    require(tests or not (eval_only or workflow == "novelty"), "set DATASETS.TEST to the folder(s) to test")
    if eval_only or workflow == "novelty":
        tell_unused(overrides, ("QUALITY.NOVELTY.METHOD", "QUALITY.NOVELTY.FALSE_ALARM_RATE"))
    if workflow == "novelty":
        require(model, "set MODEL.WEIGHTS to a run folder")
        novelty = {"method": cfg.QUALITY.NOVELTY.METHOD, "false_alarm_rate": cfg.QUALITY.NOVELTY.FALSE_ALARM_RATE}
        results = check_batches(model, tests, out=cfg.OUTPUT_DIR, overwrite=overwrite, **novelty)
        print(*map(describe, results), sep="\n")
        return
    if not eval_only:
        require(len(cfg.DATASETS.TRAIN) == 1, "set DATASETS.TRAIN to one folder that holds a folder for each class")
        data = folder_named(cfg.DATASETS.TRAIN[0])
        val = read_class_folders(tests.pop(0)) if tests else None
        if workflow == "train":
            job = training_job(cfg, read_class_folders(data), val)
        elif workflow == "add_class":
            job = adding_job(cfg, open_source(cfg, overrides), read_class_folders(data), val)
        else:
            job = adapting_job(cfg, open_source(cfg, overrides), *read_domains(cfg, data), val)
        run = job.run(resume, overwrite)
        if comm.is_main_process():
            print(*(summarise(run.metrics) if val else []), f"The run is in {run.folder}.", sep="\n")
        model = run.folder
    for test in tests if comm.is_main_process() else ():
        out = Path(cfg.OUTPUT_DIR, "inference", "_".join(test.parts[-2:]).strip("/"))
        metrics = evaluate(model or cfg.OUTPUT_DIR, test, out=out, overwrite=overwrite or resume)
        print(f"{test}:", *summarise(metrics), f"The results are in {out}.", sep="\n")

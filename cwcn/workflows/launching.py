"""The detector's side of tools/train_net.py: data by registered name, and everything else from the config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detectron2.utils import comm

from ..config import add_cwcn_config
from ..core.engine.config import load_config, tell_unused
from ..core.errors import require
from ..data.catalog import read_named
from ..data.reading import merge
from ..evaluation.assessment import summarise
from ..training.fine_tuning import open_source
from .evaluate import evaluate
from .train import train_config


def run_config(path: Path, overrides: Mapping[str, Any], *, eval_only: bool, resume: bool, overwrite: bool) -> None:
    cfg = load_config(add_cwcn_config, path, overrides)
    tests = list(cfg.DATASETS.TEST)
    if eval_only:
        tell_unused(overrides, ("TEST.FLIPS",))
        require(tests, "--eval-only needs DATASETS.TEST: a registered name, or the path of an annotation file")
        run = open_source(cfg.MODEL.WEIGHTS or cfg.OUTPUT_DIR)
        require(run, f"{cfg.MODEL.WEIGHTS} is not part of a run folder; set MODEL.WEIGHTS to one")
    else:
        require(cfg.DATASETS.TRAIN, "set DATASETS.TRAIN to a registered name, or to the path of an annotation file")
        dataset = merge([read_named(name, "train") for name in cfg.DATASETS.TRAIN])
        first = read_named(tests.pop(0), "test") if tests else None
        run = train_config(cfg, dataset, first, overrides, resume=resume, overwrite=overwrite)
    if run is None or not comm.is_main_process():
        return
    if not eval_only:
        print(*(summarise(run.metrics) if cfg.DATASETS.TEST else []), f"The run is in {run.folder}.", sep="\n")
    for name in tests:
        out = Path(cfg.OUTPUT_DIR, "inference", Path(name).stem)
        metrics = evaluate(
            run.folder, read_named(name, "test"), out=out, flips=cfg.TEST.FLIPS, overwrite=overwrite or resume
        )
        print(f"{name}:", *summarise(metrics), f"The results are in {out}.", sep="\n")

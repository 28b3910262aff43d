"""What tools/train_net.py does with either package's recipe: train or open a run, then score it on each test set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detectron2.utils import comm

from ..console import note
from ..errors import require
from ..io.files import PathLike, fingerprint
from .config import Request
from .job import TrainingJob

_ALWAYS_USED = ("DATASETS.", "OUTPUT_DIR", "MODEL.WEIGHTS")


@dataclass(frozen=True)
class Launcher:
    """What a package says of itself. Data sets go by the names in the config."""

    make_job: Callable[[Request, str | None], TrainingJob[Any, Any]]  # with the data set that it scores at the end
    evaluate: Callable[[Request, PathLike, str, Path, bool], dict[str, Any]]  # the model, data, folder, overwrite
    summarise: Callable[[dict[str, Any]], list[str]]
    evaluation_keys: tuple[str, ...] = ()  # the overrides that bear on a finished run

    def run(self, request: Request, *, eval_only: bool, resume: bool, overwrite: bool) -> None:
        cfg, tests = request.cfg, list(request.cfg.DATASETS.TEST)
        model = cfg.MODEL.WEIGHTS or cfg.OUTPUT_DIR
        if eval_only:
            require(tests, "--eval-only needs DATASETS.TEST: a registered name, or a path")
            tell_unused(request, self.evaluation_keys)
        else:
            first = tests.pop(0) if tests else None
            run = self.make_job(request, first).run(resume, overwrite)
            if comm.is_main_process():
                print(*(self.summarise(run.metrics) if first else []), f"The run is in {run.folder}.", sep="\n")
            model = run.folder
        for name, folder in _result_folders(tests).items() if comm.is_main_process() else ():
            out = Path(cfg.OUTPUT_DIR, "inference", folder)
            metrics = self.evaluate(request, model, name, out, overwrite or resume)
            print(f"{name}:", *self.summarise(metrics), f"The results are in {out}.", sep="\n")


def _result_folders(names: Sequence[str]) -> dict[str, str]:
    """A file's stem, or a folder's last two parts. Namesakes must not replace each other's results."""
    folders: dict[str, str] = {}
    for name in dict.fromkeys(names):
        path = Path(name)
        folder = "_".join(path.parts[-2:]).strip("/") if path.is_dir() else path.stem
        folders[name] = f"{folder}_{fingerprint(name)[:6]}" if folder in folders.values() else folder
    return folders


def tell_unused(request: Request, used: tuple[str, ...]) -> None:
    """A finished run is evaluated with its own settings. Say which overrides therefore have no effect."""
    unused = [key for key in request.chosen if not key.startswith(used + _ALWAYS_USED)]
    if unused:
        note(f"warning: the run's own settings apply, and not {', '.join(unused)}")

"""A run folder while it is being written: claiming it, resuming it, its log, and finishing it."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ... import __version__
from ..errors import UserError, require
from ..io.files import PathLike, read_json, write_file, write_json
from .folder import CHECKPOINTS, CONFIG, FORMAT_VERSION, LOG, MANIFEST, METRICS, REPORT, WEIGHTS, Run, checksum

_STARTED = f"{CHECKPOINTS}/started.json"
# Settings that may differ on resume, since they do not change the weights.
_FREE_SETTINGS = ("OUTPUT_DIR", "DATASETS.", "DATALOADER.NUM_WORKERS", "SOLVER.CHECKPOINT_PERIOD", "TEST.EVAL_PERIOD")


class RunWriter:
    """Context manager around the work that fills a run folder.

    Args:
        settings: dotted config keys and anything else that decides the result. A resumed run must repeat them.
        source: the run that this one is made from, which must stay as it is.
        is_main: False in the other processes of a distributed run, which write nothing.
    """

    def __init__(
        self,
        folder: PathLike,
        task: str,
        settings: Mapping[str, Any],
        *,
        resume: bool = False,
        overwrite: bool = False,
        source: Path | None = None,
        is_main: bool = True,
    ) -> None:
        self.folder, self.task, self.is_main = Path(folder), task, is_main
        self.checkpoints = self.folder / CHECKPOINTS
        kept = {key: value for key, value in settings.items() if not key.startswith(_FREE_SETTINGS)}
        self._settings = json.loads(json.dumps(kept))
        self._resume, self._overwrite = resume, overwrite
        self._exit = ExitStack()
        require(not (resume and overwrite), "--resume and --overwrite contradict each other; choose one")
        same = source is not None and source.resolve() == self.folder.resolve()
        require(not same, f"{folder} is the run that this step reads; choose another --out")
        require(not self.folder.is_file(), f"{folder} is a file; --out must name a folder")

    def __enter__(self) -> "RunWriter":
        if self.is_main:
            with ExitStack() as stack:
                self.folder.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self.folder / ".lock", blocking=False))
                except Timeout as error:
                    raise UserError(
                        f"another process is writing {self.folder}; wait, or choose another --out"
                    ) from error
                self._claim()
                stack.enter_context(_log_to(self.folder / LOG))
                self._exit = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit.close()

    @property
    def finished(self) -> bool:
        return (self.folder / MANIFEST).is_file()

    def _claim(self) -> None:
        record = self.folder / (MANIFEST if self.finished else _STARTED)
        ours = [self.folder / name for name in (MANIFEST, _STARTED, CONFIG, WEIGHTS, METRICS, REPORT, LOG)]
        if self._resume and record.is_file():
            before = read_json(record)["settings"]
            changed = [key for key in self._settings if key in before and before[key] != self._settings[key]]
            if changed:
                changes = "; ".join(f"{key} was {before[key]}, is {self._settings[key]}" for key in changed[:3])
                raise UserError(f"cannot resume {self.folder} with other settings ({changes}); choose another --out")
            return
        if any(path.exists() for path in [*ours, *self.checkpoints.glob("step_*.pt")]):
            require(
                self._overwrite,
                f"{self.folder} already holds a run or its results; choose another --out, or add "
                + ("--resume or --overwrite" if record.is_file() else "--overwrite"),
            )
            for path in ours:
                path.unlink(missing_ok=True)
            self._remove_checkpoints()
        write_json(self.folder / _STARTED, {"settings": self._settings})

    def _remove_checkpoints(self) -> None:
        for path in [*self.checkpoints.glob("step_*.pt*"), self.folder / _STARTED]:
            path.unlink(missing_ok=True)
        with suppress(OSError):  # it stays if the user keeps other files there
            self.checkpoints.rmdir()

    def finish(
        self,
        model: Mapping[str, Any],
        files: Mapping[str, bytes | str | Path],
        training_images: Iterable[str],
        metrics: Mapping[str, Any],
        report: str,
    ) -> Run:
        """`model` is what prediction needs beside the weights; `files` maps names to contents or files to copy."""
        manifest = {
            "format": FORMAT_VERSION,
            "task": self.task,
            "version": __version__,
            "model": dict(model),
            "files": {},
            "training_images": sorted(set(training_images)),
            "settings": self._settings,
        }
        if self.is_main:
            for name, content in files.items():
                write_file(self.folder / name, content.read_bytes() if isinstance(content, Path) else content)
            manifest["files"] = {name: checksum(self.folder / name) for name in files}
            write_json(self.folder / METRICS, metrics)
            write_file(self.folder / REPORT, report)
            write_json(self.folder / MANIFEST, manifest)
            self._remove_checkpoints()
        return Run(self.folder, manifest)


@contextmanager
def _log_to(path: Path) -> Iterator[None]:
    """Send the long log to a file, and not to the terminal."""
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    loggers = [logging.getLogger(name) for name in ("cwcn", "detectron2", "fvcore")]
    before = [(logger.level, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        yield
    finally:
        for logger, (level, propagate) in zip(loggers, before, strict=True):
            logger.removeHandler(handler)
            logger.setLevel(level)
            logger.propagate = propagate
        with suppress(OSError):  # on a full disk, the error that matters is already on its way
            handler.close()

"""A run folder while it is being written. An earlier run there stays whole until the new one is complete."""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UserError, require
from ..io.files import PathLike, checksum, json_text, read_json, write_file, write_json
from ..io.outputs import MANIFEST, bears_mark, foreign_file, locked
from ..reporting.report import REPORT
from .folder import CHECKPOINT_FILES, CHECKPOINTS, LOG, METRICS, STAGED, STARTED, Run
from .header import COMMANDS, make_header

COCO_RESULTS = "coco_results.json"
_UNCHECKED_FILES = (MANIFEST, METRICS, REPORT, LOG, COCO_RESULTS)  # any run may have these beside its listed files
_LOG_START = rb"\A(\Z|[-\d]+ [:,\d]+ (cwcn|detectron2|fvcore))"
# Settings that may differ on resume, since they do not change the weights.
_FREE_SETTINGS = ("OUTPUT_DIR", "DATASETS.", "DATALOADER.NUM_WORKERS", "SOLVER.CHECKPOINT_PERIOD", "TEST.EVAL_PERIOD")


@dataclass(frozen=True)
class RunContents:
    model: Mapping[str, Any]  # the prediction settings
    files: Mapping[str, bytes | str]  # all that later steps read; their checksums are kept
    training_images: Sequence[str]
    metrics: Mapping[str, Any]
    documents: Mapping[str, str]  # the report, and any other results for people


class RunWriter:
    """Context manager around the work that fills a run folder.

    Args:
        settings: dotted config keys and anything else that decides the result. A resumed run must repeat them.
        files: the names of the run's checksummed files.
        reads: the files and runs that the work reads, which must stay as they are.
        resume: None for work that keeps no checkpoints.
    """

    def __init__(
        self,
        folder: PathLike,
        task: str,
        settings: Mapping[str, Any],
        files: Iterable[str],
        reads: Iterable[PathLike],
        *,
        overwrite: bool,
        resume: bool | None = None,
    ) -> None:
        self.folder, self.task = Path(folder), task
        self.checkpoints = self.folder / CHECKPOINTS
        self.finished = False  # whether the folder holds this very run already
        kept = {key: value for key, value in settings.items() if not key.startswith(_FREE_SETTINGS)}
        self._settings = json.loads(json.dumps(kept))
        self._names, self._resume, self._overwrite = [*files, *_UNCHECKED_FILES], resume, overwrite
        self._exit, self._log = ExitStack(), ExitStack()
        require(not self.folder.is_file(), f"{folder} is a file; --out must name a folder")
        place = self.folder.resolve()
        for path in (Path(path).resolve() for path in reads):
            require(path != place, f"{folder} is the run that this step reads; choose another --out")
            is_replaced = path.parent == place and path.name in self._names
            require(not is_replaced, f"{path} is an input, and the run would replace it; choose another --out")

    def __enter__(self) -> "RunWriter":
        with ExitStack() as stack:
            stack.enter_context(locked(self.folder))
            if (self.folder / STAGED / MANIFEST).is_file():  # it was stopped while its files moved into place
                self._move_into_place()
            self._claim()
            if self._resume is not None and not self.finished:
                write_json(self.folder / STARTED, {"settings": self._settings})
                is_replacing = (self.folder / MANIFEST).exists()
                self._log.enter_context(_log_to((self.checkpoints if is_replacing else self.folder) / LOG))
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._exit:
            self._log.close()

    def _claim(self) -> None:
        self._refuse_foreign_files()
        has_run, has_progress = (self.folder / MANIFEST).is_file(), any(self.checkpoints.glob(CHECKPOINT_FILES))
        # An unfinished training comes first: it may be on its way to replacing the finished one.
        records = [name for name in (STARTED, MANIFEST) if (self.folder / name).is_file()] if self._resume else []
        changes = [self._changes_since(self.folder / name) for name in records]
        if [] in changes:
            self.finished = records[changes.index([])] == MANIFEST
            return
        if (has_run or has_progress) and not self._overwrite:
            if changes:
                other = "; ".join(changes[0][:3])
                raise UserError(f"cannot resume {self.folder} with other settings ({other}); choose another --out")
            options = "--overwrite" if self._resume is None else "--resume or --overwrite"
            raise UserError(f"{self.folder} already holds a run; choose another --out, or add {options}")
        self._remove_work()

    def _changes_since(self, record: Path) -> list[str]:
        before = read_json(record).get("settings", {})
        return [
            f"{key} was {before[key]}, is {value}"
            for key, value in self._settings.items()
            if key in before and before[key] != value
        ]

    def _earlier_files(self) -> list[str]:
        """The names of the files that a run in this folder wrote."""
        if not (self.folder / MANIFEST).is_file():
            return [LOG] if (self.folder / STARTED).is_file() else []
        manifest = read_json(self.folder / MANIFEST)
        if not (isinstance(manifest, dict) and manifest.get("task") in COMMANDS and "files" in manifest):
            return []
        names = [name for name in [*manifest["files"], *_UNCHECKED_FILES] if name == Path(name).name]
        return [name for name in names if name != LOG or bears_mark(self.folder / LOG, _LOG_START)]

    def _refuse_foreign_files(self) -> None:
        earlier = self._earlier_files()
        for name in self._names:
            if name not in earlier and os.path.lexists(self.folder / name):
                raise foreign_file(self.folder / name)

    def finish(self, contents: RunContents) -> Run:
        self._log.close()
        files = {name: data.encode() if isinstance(data, str) else data for name, data in contents.files.items()}
        manifest = make_header(self.task, contents.model, contents.training_images)
        manifest |= {"files": {name: checksum(data) for name, data in files.items()}, "settings": self._settings}
        everything: dict[str, bytes | str] = {**files, **contents.documents, METRICS: json_text(contents.metrics)}
        for name, content in everything.items():
            write_file(self.folder / STAGED / name, content)
        if (self.checkpoints / LOG).is_file():
            (self.checkpoints / LOG).replace(self.folder / STAGED / LOG)
        kept = [*everything, MANIFEST, *[LOG] * (self._resume is not None)]
        outdated = [name for name in self._earlier_files() if name not in kept]
        write_json(self.folder / STAGED / MANIFEST, manifest)  # from here on, the new run cannot be lost
        for name in outdated:
            (self.folder / name).unlink(missing_ok=True)
        self._move_into_place()
        return Run(self.folder, manifest)

    def _move_into_place(self) -> None:
        for path in sorted((self.folder / STAGED).iterdir(), key=lambda path: path.name == MANIFEST):
            try:
                path.replace(self.folder / path.name)
            except OSError as error:
                again = "repeat the command" + " with --resume" * (self._resume is not None)
                raise UserError(
                    f"cannot replace {self.folder / path.name} ({error.strerror}); close it and {again}"
                ) from error
        self._remove_work()

    def _remove_work(self) -> None:
        shutil.rmtree(self.folder / STAGED, ignore_errors=True)
        work = [self.folder / STARTED, self.checkpoints / LOG] if (self.folder / STARTED).is_file() else []
        for path in [
            *(path for suffix in ("", ".partial") for path in self.checkpoints.glob(CHECKPOINT_FILES + suffix)),
            *work,
        ]:
            path.unlink(missing_ok=True)
        with suppress(OSError):  # it stays if the user keeps other files there
            self.checkpoints.rmdir()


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

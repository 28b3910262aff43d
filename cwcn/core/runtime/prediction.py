"""The one prediction loop: a row for every frame, and an ERROR row wherever there is no answer."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..console import describe_counts, note, progress_bar
from ..errors import UserError, first_line
from ..io.files import PathLike, now, write_file
from ..io.frames import Frame
from ..io.images import encode
from ..io.outputs import Output, bears_mark, claim_folder, locked
from ..io.sources import FrameSource
from ..io.tables import recover_rows
from ..io.watching import place_of
from ..policy import ERROR
from .loading import Predictor
from .part_table import PARTS_OUTPUT, PartTable
from .verdict_log import VerdictLog, can_continue

_RECORD_COLUMNS = ("time", "model", "sha256")


class Results[Result](ABC):
    """What a package writes of its model's results."""

    table: Output
    columns: Sequence[str]  # "file", "verdict" and "error" among them
    others: Sequence[Output] = ()
    pictures: str | None = None  # the folder for `draw`, if pictures are wanted
    parts: PartTable | None = None  # where images form parts

    def __init__(self, folder: PathLike, predictor: Predictor[Any, Result]) -> None:
        self.folder, self.predictor = Path(folder), predictor

    @abstractmethod
    def cells(self, result: Result) -> dict[str, Any]: ...

    @abstractmethod
    def draw(self, pixels: np.ndarray, result: Result) -> np.ndarray: ...

    def keep(self, frame: Frame, result: Result) -> Any:
        """Called for each result. What it returns must be plain data, and comes back in `finish`."""
        return None

    def finish(self, kept: Callable[[], Iterable[Any]]) -> None:  # noqa: B027  # a package may have none
        """Write the other files. `kept()` streams what `keep` returned, also in a watch's earlier sittings."""


def judge_frame[Result](predictor: Predictor[Any, Result], frame: Frame) -> Result | UserError:
    try:
        return predictor.predict_pixels(frame.require_pixels(), frame.name)
    except UserError as error:
        return error
    except (cv2.error, MemoryError, RuntimeError) as error:  # one freak image must not end the batch
        return UserError(f"{frame.name}: cannot be judged ({first_line(error)[:120]})")


def predict_frames(source: FrameSource, results: Results[Any], overwrite: bool) -> Counter[str]:
    """Returns how many frames got each verdict."""
    folder, columns, watching = results.folder, [*results.columns, *_RECORD_COLUMNS], bool(source.watch)
    table, outputs = folder / results.table.name, [results.table, *results.others]
    outputs += [Output(results.pictures)] if results.pictures else []
    outputs += [PARTS_OUTPUT] if results.parts else []
    claim_folder(folder, [], overwrite)
    with locked(folder):
        claim_folder(folder, outputs, overwrite or (watching and can_continue(table, columns)))
        log = VerdictLog(table, columns, [*results.predictor.settings.classes, *source.paths, *source.files], watching)
        if results.parts and watching:
            for row in recover_rows(table):
                results.parts.add(row)
            results.parts.write(only_complete=True)
        complete = False
        try:
            ends_with = [KeyboardInterrupt] if watching else []  # Ctrl-C is how watching ends
            with suppress(*ends_with), closing(source.frames(log.judged)) as frames:
                judged = _judge_frames(results.predictor, frames, watching)
                for frame, result in progress_bar(judged, "predicting", total=source.total):
                    row = _record(frame, result, source, results, log)
                    if results.parts:
                        part = results.parts.add(row)
                        if watching:
                            results.parts.append_if_complete(part)
            complete = True
            results.finish(log.details)
        finally:
            try:
                if results.parts and complete:
                    counts = results.parts.write()
                    note(f"{counts.total()} part(s): {describe_counts(counts)}. See {results.parts.path}")
            finally:
                log.close(complete)
        if not results.parts and not watching and bears_mark(folder / PARTS_OUTPUT.name, PARTS_OUTPUT.mark or b""):
            (folder / PARTS_OUTPUT.name).unlink()  # it was of the table that has now been replaced
    return log.counts


def _judge_frames(
    predictor: Predictor[Any, Any], frames: Iterable[Frame], watching: bool
) -> Iterable[tuple[Frame, Any]]:
    judge = partial(judge_frame, predictor)
    if watching:  # a verdict must not wait for the next frame
        return ((frame, judge(frame)) for frame in frames)
    return predictor.in_flight(judge, frames)


def _record(frame: Frame, result: Any, source: FrameSource, results: Results[Any], log: VerdictLog) -> dict[str, Any]:
    cells = {"file": frame.name, "time": now(), "model": results.predictor.identity, "sha256": frame.sha256}
    cells["part"] = results.parts.part_of(frame.name) if results.parts else ""
    if isinstance(result, UserError):
        note(f"error: {result}")
        return log.write(cells | {"verdict": ERROR, "error": str(result)})
    if results.pictures:
        name_is_reused = place_of(frame.name) in log.judged
        name = f"{source.short_name(frame)}{f'.{frame.sha256[:8]}' if name_is_reused else ''}.jpg"
        try:
            picture = encode(results.draw(frame.require_pixels(), result), ".jpg")
            write_file(results.folder / results.pictures / name, picture)
        except UserError as error:  # the verdict stands, and so must those that follow
            note(f"warning: {error}")
    return log.write(cells | results.cells(result), results.keep(frame, result))  # last: a frame with a row is done

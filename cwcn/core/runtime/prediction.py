"""The table that `predict` writes: one row a frame, and an ERROR row wherever there is no answer."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..console import note, progress_bar
from ..errors import UserError
from ..io.files import csv_rows
from ..io.sources import Frame, FrameSource

T = TypeVar("T")


class VerdictTable:
    def __init__(self, source: FrameSource, columns: Sequence[str], write_row: Callable[[Sequence[Any]], None]) -> None:
        self.source, self.columns, self._write_row = source, list(columns), write_row
        self.counts = Counter[str]()

    def judge(self, predict: Callable[[np.ndarray, str], T]) -> Iterator[tuple[Frame, T]]:
        """Yield each frame with its prediction. A frame that fails gets its row here, and the rest go on."""
        for frame in progress_bar(self.source, "predicting", total=self.source.total):
            try:
                prediction = predict(frame.require_pixels(), frame.name)
            except UserError as error:
                note(f"error: {error}")
                self.write(frame, ["ERROR" if column == "verdict" else "" for column in self.columns], str(error))
            else:
                yield frame, prediction

    def write(self, frame: Frame, cells: Sequence[Any], error: str = "") -> None:
        self._write_row([frame.name, *cells, error])
        self.counts[cells[self.columns.index("verdict")]] += 1


@contextmanager
def verdict_table(
    path: Path, columns: Sequence[str], source: FrameSource, classes: Sequence[str]
) -> Iterator[VerdictTable]:
    """`columns` stand between "file" and "error", and one of them is "verdict"."""
    names = [*classes, *source.paths, *source.files]
    with (
        csv_rows(path, ["file", *columns, "error"], names, live=bool(source.watch)) as write_row,
        suppress(KeyboardInterrupt) if source.watch else nullcontext(),  # Ctrl-C is how watching ends
    ):
        yield VerdictTable(source, columns, write_row)

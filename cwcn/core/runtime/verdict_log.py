"""The table that `predict` writes, one row a frame. A watch takes its own table up again wherever it stopped."""

import itertools
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..console import note
from ..io.files import open_text, partial_name, publish, unused_name, write_file
from ..io.tables import csv_encoding, csv_line, read_columns, recover_rows
from ..io.watching import place_of

_JOURNAL = ".journal"  # a line of JSON for each row: what does not fit in a table. A watch keeps it for good.


def can_continue(table: Path, columns: Sequence[str]) -> bool:
    return table.is_file() and table.with_name(_JOURNAL).is_file() and read_columns(table) == list(columns)


class VerdictLog:
    """A watch's table grows in place. Any other grows as NAME.partial, and takes its name in `close`.

    `names` is the users' text that the rows are known to hold.
    """

    def __init__(self, path: Path, columns: Sequence[str], names: Iterable[object], watching: bool) -> None:
        self.path, self.columns, self.watching = path, columns, watching
        self.counts = Counter[str]()
        self.judged: dict[str, str] = {}  # for a watch: the SHA-256 of the last image at each place
        self._growing = path if watching else partial_name(path)
        self._journal_path = path.with_name(_JOURNAL if watching else f"{_JOURNAL}.partial")
        self._rows = 0
        if watching and can_continue(path, columns):
            self._recover()
        else:
            self._start(csv_encoding(names))
        self._table, self._journal = open_text(self._growing, "a"), open_text(self._journal_path, "a")

    def _start(self, encoding: str) -> None:
        if self.watching and self.path.exists():
            note(f"The earlier verdicts are kept as {self.path.rename(unused_name(self.path))}.")
        write_file(self._journal_path, "")
        write_file(self._growing, csv_line(self.columns).encode(encoding, "backslashreplace"))

    def _recover(self) -> None:
        for row in recover_rows(self.path):
            self.judged[place_of(row["file"])] = row["sha256"]
            self._rows += 1
        with self._journal_path.open("r+b") as journal:  # it is written first, so it may be a line ahead
            lines = [len(line) for line in itertools.islice(journal, self._rows) if line.endswith(b"\n")]
            journal.truncate(sum(lines))
            journal.seek(sum(lines))
            journal.write(b"null\n" * (self._rows - len(lines)))
        note(f"Going on after the {self._rows} row(s) in {self.path}.")

    def write(self, cells: dict[str, Any], details: Any = None) -> dict[str, Any]:
        self._journal.write(json.dumps(details) + "\n")
        self._journal.flush()
        self._table.write(csv_line(cells.get(column, "") for column in self.columns))
        self._table.flush()
        self._rows += 1
        self.counts[cells["verdict"]] += 1
        if self.watching:
            self.judged[place_of(cells["file"])] = cells["sha256"]
            os.fsync(self._table.fileno())
        return cells

    def details(self) -> Iterator[Any]:
        """What was written beside each row, in this sitting and the earlier ones."""
        with open_text(self._journal_path, "r") as journal:
            yield from filter(None, map(json.loads, itertools.islice(journal, self._rows)))

    def close(self, complete: bool) -> None:
        """An incomplete table stays under its partial name, unless it has no rows."""
        with self._table, self._journal:
            os.fsync(self._table.fileno())
        if self.watching:
            return
        self._journal_path.unlink()
        if complete:
            publish(self._growing, self.path)
            self.path.with_name(_JOURNAL).unlink(missing_ok=True)  # of a watch whose table has now been replaced
        elif not self._rows:
            self._growing.unlink()

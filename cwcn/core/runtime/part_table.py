"""parts.csv: each part's verdict, from the rows of its photographs."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..io.files import atomic_open, open_text
from ..io.outputs import Output
from ..io.tables import csv_encoding, csv_line
from ..policy import ERROR, OK, Decision, PartVerdict, Photograph, count_views, judge_part, judge_parts, view_of

PARTS_OUTPUT = Output("parts.csv", rb"part,verdict,reason,score,photographs")
_COLUMNS = ("part", *PartVerdict._fields)


def photograph_from(part: str, row: Mapping[str, Any]) -> Photograph:
    """From a row of the verdicts' table."""
    is_error = row["verdict"] == ERROR
    reason = row["error"] if is_error else f"{Path(row['file']).name}: {row['reason']}"
    score = None if is_error else float(row["score"])
    return Photograph(part, Decision(row["verdict"], reason), score, view_of(row["file"], part))


def add_photograph(by_file: dict[str, Photograph], file: str, photograph: Photograph) -> None:
    """A picture that is taken again makes up for one that failed, and never for a bad one."""
    earlier = by_file.get(file)
    if earlier is None or earlier.decision.verdict in (OK, ERROR) or (photograph.score or 0) > (earlier.score or 0):
        by_file[file] = photograph


class PartTable:
    """`part_of` names a file's part, or gives "". `expected` is the number of photographs that each should have."""

    def __init__(self, folder: Path, part_of: Callable[[str], str], expected: int | None) -> None:
        self.path, self._part_of, self._expected = folder / PARTS_OUTPUT.name, part_of, expected
        self._parts: dict[str, dict[str, Photograph]] = {}  # by part, then by file

    def part_of(self, file: str) -> str:
        """A file that the pattern does not fit is a part by itself."""
        return self._part_of(file) or file

    def add(self, row: Mapping[str, Any]) -> str:
        """Takes a row of the verdicts' table, and returns its part."""
        part = self.part_of(row["file"])
        try:
            photograph = photograph_from(part, row)
        except ValueError as error:
            raise UserError(f"the row of {row['file']} beside {self.path} was edited; choose another --out") from error
        add_photograph(self._parts.setdefault(part, {}), row["file"], photograph)
        return part

    def append_if_complete(self, part: str) -> None:
        """For a watch, whose readers cannot wait for the end. A later row of the same part replaces an earlier one."""
        photographs = list(self._parts[part].values())
        if self._expected and count_views(photographs) >= self._expected:
            with open_text(self.path, "a") as file:
                file.write(csv_line([part, *judge_part(photographs, self._expected)]))

    def write(self, only_complete: bool = False) -> Counter[str]:
        """Returns how many parts got each verdict."""
        verdicts = judge_parts((each for own in self._parts.values() for each in own.values()), self._expected)
        if only_complete:
            verdicts = {
                part: each for part, each in verdicts.items() if each.photographs >= (self._expected or math.inf)
            }
        with atomic_open(self.path, csv_encoding(verdicts)) as file:
            file.writelines(map(csv_line, [_COLUMNS, *([part, *verdict] for part, verdict in verdicts.items())]))
        return Counter(verdict.verdict for verdict in verdicts.values())

"""CSV files that spreadsheets open safely, and that a killed process can take up again."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .files import open_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_cell(value: Any) -> Any:
    """Keep spreadsheets from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def from_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(as_cell, cells))
    return line.getvalue()


def csv_encoding(names: Iterable[object]) -> str:
    """For a file that will hold these names. Excel reads other scripts only after a byte-order mark."""
    return "utf-8" if all(str(name).isascii() for name in names) else "utf-8-sig"


def read_columns(path: Path) -> list[str]:
    with open_text(path, "r", "utf-8-sig") as file:
        return list(map(from_cell, next(csv.reader(file), [])))


def recover_rows(path: Path) -> Iterator[dict[str, str]]:
    """The rows of a file that was growing when its writer stopped. A last row that was cut off is removed."""
    header, whole_length = read_columns(path), 0
    with path.open("r+b") as file:
        row = b""
        for line in iter(file.readline, b""):
            row += line
            if row.endswith(b"\n") and row.count(b'"') % 2 == 0:  # else the line break lies inside a quoted cell
                if whole_length and row.strip():
                    cells = next(csv.reader([row.decode(errors="replace")]), [])
                    yield dict(itertools.zip_longest(header, map(from_cell, cells), fillvalue=""))
                whole_length, row = whole_length + len(row), b""
        file.truncate(whole_length)

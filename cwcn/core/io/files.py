"""Reading and writing files: bounded reads, atomic writes, and no overwriting unasked."""

import csv
import hashlib
import itertools
import json
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ..errors import UserError, first_line

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 1 << 30


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise UserError(f"{path}: larger than the limit of {limit >> 20} MB")
        if not path.is_file():
            raise UserError(f"{path}: not a file")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; check the path") from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON ({first_line(error)})") from error


def walk(folder: Path) -> list[Path]:
    """Every file below `folder`, sorted, without hidden files and what archivers leave behind."""

    def refuse(error: OSError) -> None:
        raise UserError(f"cannot read the folder {error.filename}: {error.strerror}") from error

    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and name != "__MACOSX" and os.path.realpath(Path(parent, name)) not in visited
        ]
        found += (Path(parent, name) for name in names if not name.startswith("."))
    return sorted(found)


def clean_name(name: object) -> str:
    """One spelling for a name: macOS stores accents decomposed, and people leave spaces at the ends."""
    return unicodedata.normalize("NFC", str(name)).strip()


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def absolute(path: PathLike) -> Path:
    """Without `..`, but with links left as they are: what lies beside a link is not what lies beside its target."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def _open_text(path: Path, encoding: str) -> IO[str]:
    # backslashreplace: a file name that is not valid Unicode must not stop a run.
    return path.open("w", encoding=encoding, errors="backslashreplace", newline="")


@contextmanager
def atomic_open(path: Path, encoding: str | None = None) -> Iterator[IO[Any]]:
    """Write to `NAME.partial`, which takes the place of `path` only once it is whole. Binary without an encoding."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _open_text(partial, encoding) if encoding else partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; free some space or choose another folder") from error
    finally:
        if partial.is_file():
            partial.unlink()


def write_file(path: Path, content: bytes | str) -> None:
    with atomic_open(path, "utf-8" if isinstance(content, str) else None) as file:
        file.write(content)


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    # Escaped ASCII: pycocotools opens files in the locale's encoding.
    write_file(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


@contextmanager
def csv_rows(
    path: Path, header: Sequence[str], names: Iterable[object], live: bool = False
) -> Iterator[Callable[[Sequence[Any]], None]]:
    """Yield a function that writes one row. `names` is the users' text that the rows will hold.

    A `live` file has no end to wait for, so it grows in place, one whole row at a time.
    """
    # Excel reads other scripts only after a byte-order mark.
    encoding = "utf-8" if all(str(name).isascii() for name in names) else "utf-8-sig"
    path.parent.mkdir(parents=True, exist_ok=True)
    with _open_text(path, encoding) if live else atomic_open(path, encoding) as file:
        writer = csv.writer(file)

        def write_row(row: Sequence[Any]) -> None:
            writer.writerow(_as_text(cell) for cell in row)
            file.flush()

        write_row(header)
        yield write_row


def _as_text(cell: Any) -> Any:
    """Keep spreadsheets from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    for path in paths:
        if path.exists() and not overwrite:
            raise UserError(f"{path} already exists; choose another --out, or add --overwrite")


def claim_outputs(folder: PathLike, names: Iterable[str], overwrite: bool) -> Path:
    """Check, before any long work, that `names` can be written into `folder`."""
    folder = Path(folder)
    if (folder / "run.json").exists():
        raise UserError(f"{folder} is a run folder; choose another --out")
    refuse_existing((folder / name for name in names), overwrite)
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file; --out must name a folder")
    return folder


def fresh_folder(wanted: PathLike | None, default: Path) -> Path:
    """`wanted` if it is empty; without it, the first of default, default2, ... that does not exist."""
    if wanted is None:
        names = (default.with_name(f"{default.name}{number if number > 1 else ''}") for number in itertools.count(1))
        return next(name for name in names if not name.exists())
    if Path(wanted).exists() and any(Path(wanted).iterdir()):
        raise UserError(f"{wanted} is not empty; choose another --out")
    return Path(wanted)

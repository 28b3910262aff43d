"""Reading and writing files: bounded reads and atomic writes."""

import hashlib
import itertools
import json
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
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


def _refuse_folder(error: OSError) -> None:
    raise UserError(f"cannot read the folder {error.filename}: {error.strerror}") from error


def walk(folder: Path, on_error: Callable[[OSError], None] = _refuse_folder) -> list[Path]:
    """Every file below `folder`, sorted, without hidden files and what archivers leave behind."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and name != "__MACOSX" and os.path.realpath(Path(parent, name)) not in visited
        ]
        found += (Path(parent, name) for name in names if not name.startswith("."))
    return sorted(found)


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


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


def open_text(path: Path, mode: str, encoding: str = "utf-8") -> IO[str]:
    # backslashreplace: a file name that is not valid Unicode must not stop a run.
    return path.open(mode, encoding=encoding, errors="backslashreplace", newline="")


def unused_name(path: Path) -> Path:
    """The first of NAME.EXT, NAME2.EXT, NAME3.EXT, ... that does not exist."""
    numbered = (path.with_stem(f"{path.stem}{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


def partial_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def publish(finished: Path, path: Path) -> None:
    """Give a finished file its name. If the old file will not make way, as under Excel, both are kept."""
    try:
        finished.replace(path)
    except OSError as error:
        kept = finished
        with suppress(OSError):
            kept = finished.rename(unused_name(path))
        raise UserError(
            f"cannot replace {path} ({error.strerror}); is it open in another program? The new one is {kept}"
        ) from error


@contextmanager
def atomic_open(path: Path, encoding: str | None = None) -> Iterator[IO[Any]]:
    """Write to `NAME.partial`, which takes the place of `path` only once it is whole. Binary without an encoding."""
    partial = partial_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_text(partial, "w", encoding) if encoding else partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            advice = "free some space or choose another folder"
            raise UserError(f"cannot write {path}: {error.strerror}; {advice}") from error
        raise
    publish(partial, path)


def write_file(path: Path, content: bytes | str) -> None:
    with atomic_open(path, "utf-8" if isinstance(content, str) else None) as file:
        file.write(content)


def json_text(value: Any, indent: int | None = 1) -> str:
    # Escaped ASCII: pycocotools opens files in the locale's encoding.
    return json.dumps(value, indent=indent, allow_nan=False) + "\n"


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_file(path, json_text(value, indent))


def now() -> str:
    """Local time with its offset, as records state it."""
    return datetime.now().astimezone().isoformat(timespec="milliseconds")

"""Claiming a command's outputs before any long work. --overwrite replaces only what cwcn wrote."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from ..errors import UserError, require
from .files import PathLike, partial_name, unused_name, write_file
from .problems import Problems

MANIFEST = "run.json"  # written last: a folder that has it is a complete run
_MARK_REACH = 1 << 16


class Output(NamedTuple):
    name: str
    # A pattern near either end of the file that shows it to be ours. A file that has no place for one counts as ours
    # where a marked file of the same command lies beside it.
    mark: bytes | None = None


def bears_mark(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_MARK_REACH)
        file.seek(max(0, path.stat().st_size - _MARK_REACH))
        return bool(re.search(mark, start) or re.search(mark, file.read()))


def foreign_file(path: Path) -> UserError:
    return UserError(
        f"{path} already exists, and --overwrite replaces only what this command wrote; "
        "move it away, or choose another --out"
    )


def require_writable(path: Path) -> None:
    try:
        if path.is_file():
            path.open("ab").close()
    except OSError as error:
        raise UserError(
            f"cannot replace {path} ({error.strerror}); close it in the program that has it open"
        ) from error


def _claim(folder: Path, outputs: Sequence[Output], overwrite: bool) -> None:
    existing = [output for output in outputs if os.path.lexists(folder / output.name)]
    marked = [name for name, mark in existing if mark and bears_mark(folder / name, mark)]
    was_interrupted = any(mark and bears_mark(partial_name(folder / name), mark) for name, mark in outputs)
    for name, mark in existing:
        if name not in marked and (mark or not (marked or was_interrupted)):
            raise foreign_file(folder / name)
    for name, _ in existing:
        require(overwrite, f"{folder / name} already exists; choose another --out, or add --overwrite")
        require_writable(folder / name)


def claim_file(path: PathLike, mark: bytes, overwrite: bool) -> Path:
    path = Path(path)
    _claim(path.parent, [Output(path.name, mark)], overwrite)
    return path


def claim_folder(folder: PathLike, outputs: Sequence[Output], overwrite: bool) -> Path:
    folder = Path(folder)
    require(not (folder / MANIFEST).exists(), f"{folder} is a run folder; choose another --out")
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file; --out must name a folder")
    _claim(folder, outputs, overwrite)
    return folder


def write_files(folder: Path, files: Mapping[str, bytes | str]) -> None:
    """One file that cannot be replaced does not cost the others."""
    problems = Problems()
    for name, content in files.items():
        try:
            write_file(folder / name, content)
        except UserError as error:
            problems.errors.append(str(error))
    problems.raise_errors(folder)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One process at a time writes a folder. The system lifts the lock if the process is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise UserError(f"another process is writing {folder}; wait, or choose another --out") from error
    try:
        yield
    finally:
        lock.release()


def fresh_folder(wanted: PathLike | None, default: Path) -> Path:
    """`wanted` if it is empty; without it, the first of default, default2, ... that does not exist."""
    if wanted is None:
        return unused_name(default)
    require(not (Path(wanted).exists() and any(Path(wanted).iterdir())), f"{wanted} is not empty; choose another --out")
    return Path(wanted)

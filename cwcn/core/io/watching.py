"""Watching folders: each image is given once, when it is whole, or as an error if it never was."""

import errno
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..errors import UserError
from .files import PathLike, absolute, checksum, read_bytes
from .frames import Frame

POLL_SECONDS = 0.1
PATIENCE_SECONDS = 5.0  # how long a file that looks unfinished must stay unchanged
_LISTING_SHARE = 0.1  # of the time, at most, while images are waiting
# Formats with no checksum or end mark, in which the zeros of an unfinished file decode as black.
_UNCHECKED_SUFFIXES = frozenset({".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp"})


class Stamp(NamedTuple):
    inode: int
    size: int
    changed: int

    @classmethod
    def of(cls, path: Path) -> "Stamp | None":
        try:
            status = path.stat()
        except OSError:
            return None
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


@dataclass
class _Waiting:
    stamp: Stamp
    since: float = field(default_factory=time.monotonic)
    settled: bool = False  # a later listing found it unchanged
    unfinished: bool = False  # it was read, and its writer seemed not to be done


def place_of(path: PathLike) -> str:
    """One spelling of a file's path, whether it comes from a listing or back from a CSV file."""
    return str(absolute(path)).encode(errors="backslashreplace").decode()


class Watcher:
    """`judged` holds the SHA-256 of what was last judged at each place. `idle_limit` is in seconds."""

    def __init__(self, list_files: Callable[[], Iterable[Path]], idle_limit: float, judged: Mapping[str, str]) -> None:
        self._list_files, self._idle_limit, self._judged = list_files, idle_limit, dict(judged)
        self._waiting: dict[Path, _Waiting] = {}
        self._done: dict[Path, Stamp] = {}
        self._left: dict[Path, Stamp] = {}  # done, and no longer in the folder

    def arrivals(self, stop: threading.Event) -> Iterator[Frame]:
        last_activity = time.monotonic()
        while not stop.is_set() and (self._waiting or time.monotonic() - last_activity < self._idle_limit):
            started = time.monotonic()
            lost = self._look()
            next_look = time.monotonic() + max(POLL_SECONDS, (time.monotonic() - started) / _LISTING_SHARE)
            if lost or self._waiting:
                yield from lost
                yield from self._read_settled(next_look)
                last_activity = time.monotonic()
            stop.wait(started + POLL_SECONDS - time.monotonic())

    def _look(self) -> list[Frame]:
        """Bring the waiting list up to date. Returns errors for the images that went before they could be read."""
        present = {path: stamp for path in self._list_files() if (stamp := Stamp.of(path))}
        stamps = set(present.values())
        lost = []
        for path, waiting in list(self._waiting.items()):
            stamp = present.get(path)
            if stamp == waiting.stamp:
                waiting.settled = time.monotonic() - waiting.since >= POLL_SECONDS / 2
                continue
            del self._waiting[path]
            if stamp is None and not _was_renamed(waiting, stamps):
                lost.append(_lost(path, "was removed"))
            elif stamp is not None and _is_another_picture(path, waiting, stamp):
                lost.append(_lost(path, "was replaced"))
        for path in self._done.keys() - present.keys():
            self._left[path] = self._done.pop(path)
        for path, stamp in present.items():
            if path in self._left and self._left.pop(path) != stamp:  # a new file, even if it has the old one's bytes
                self._judged.pop(place_of(path), None)
            if path not in self._waiting and self._done.get(path) != stamp:
                self._waiting[path] = _Waiting(stamp)
        return lost

    def _read_settled(self, until: float) -> Iterator[Frame]:
        for path, waiting in list(self._waiting.items()):
            out_of_patience = time.monotonic() - waiting.since > PATIENCE_SECONDS
            if waiting.settled and (out_of_patience or not waiting.unfinished):
                yield from self._read(path, waiting, out_of_patience)
                if time.monotonic() > until:
                    return

    def _read(self, path: Path, waiting: _Waiting, out_of_patience: bool) -> Iterator[Frame]:
        being_written = _is_open_for_writing(path)
        try:
            content = read_bytes(path)
            is_old = self._judged.get(place_of(path)) == checksum(content)
            frame = None if is_old else Frame.of(path, content)
        except UserError as error:
            frame = None if self._judged.get(place_of(path)) == "" else Frame(path, error)
        if Stamp.of(path) != waiting.stamp:  # the next listing tells what became of it
            return
        if frame:
            has_gap = _has_gap(frame)
            waiting.unfinished = being_written or has_gap or isinstance(frame.pixels, UserError)
            if waiting.unfinished and not out_of_patience:
                return
            if being_written and has_gap:
                frame = replace(frame, pixels=UserError(f"{path}: its writer stopped before the image was whole"))
            self._judged[place_of(path)] = frame.sha256
            yield frame
        self._done[path] = self._waiting.pop(path).stamp


def _lost(path: Path, fate: str) -> Frame:
    return Frame(path, UserError(f"{path}: the image {fate} before it could be judged"))


def _was_renamed(waiting: _Waiting, stamps: Collection[Stamp]) -> bool:
    """An equal inode alone says nothing, since a removed file's is used again. An unfinished file may have grown."""
    if waiting.stamp in stamps:
        return True
    has_grown = (stamp.inode == waiting.stamp.inode and stamp.size > waiting.stamp.size for stamp in stamps)
    return (waiting.unfinished or not waiting.stamp.size) and any(has_grown)


def _is_another_picture(path: Path, waiting: _Waiting, now: Stamp) -> bool:
    """As opposed to the same one, further along."""
    if not waiting.stamp.size:
        return False
    if now.inode != waiting.stamp.inode:
        return True
    return waiting.settled and not waiting.unfinished and not _is_open_for_writing(path)


def _has_gap(frame: Frame) -> bool:
    """A writer that sets the file's size first leaves zeros where it has not been yet: a row's worth, at least."""
    if frame.path.suffix.lower() not in _UNCHECKED_SUFFIXES or isinstance(frame.pixels, UserError) or not frame.content:
        return False
    row_length = max(64, len(frame.content) // len(frame.pixels))
    return bytes(row_length) in frame.content


def _is_open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on a file that a local process has open for writing. Elsewhere nothing is known."""
    if sys.platform != "linux" or not path.is_file():
        return False
    import fcntl

    try:
        with path.open("rb") as file:  # closing it ends the lease
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a writer that comes meanwhile would else kill us
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN and _grants_leases(path.parent)
    return False


@cache
def _grants_leases(folder: Path) -> bool:
    """Network file systems refuse every lease that their server has not delegated."""
    mounts = [line.split()[1:3] for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines()]
    holding = [(place, kind) for place, kind in mounts if folder.resolve().is_relative_to(place)]
    kind = max(reversed(holding), key=lambda mount: len(mount[0]))[1]
    return not kind.startswith(("nfs", "cifs", "smb"))

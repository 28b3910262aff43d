"""Frames to predict on, from files, folders, videos and watched folders, decoded ahead on a thread."""

import os
import queue
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from ..errors import UserError, require
from .files import PathLike, absolute, walk
from .images import is_image, read_image

VIDEO_SUFFIXES = frozenset({".mp4", ".avi", ".mov", ".mkv", ".m4v", ".webm", ".mpg", ".mpeg"})
# Pictures that cannot be decoded. In a folder they must give an ERROR row, and not be passed over.
OTHER_PICTURE_SUFFIXES = frozenset({".gif", ".heic", ".heif", ".avif", ".jp2", ".dng", ".raw", ".exr"})
POLL_SECONDS = 0.1
PATIENCE_SECONDS = 5.0  # how long a watched file may stay unreadable, in case it is still being written


@dataclass(frozen=True)
class Frame:
    path: Path
    pixels: np.ndarray | UserError
    number: int | None = None  # within a video

    @property
    def name(self) -> str:
        return str(self.path) if self.number is None else f"{self.path}#{self.number}"

    def require_pixels(self) -> np.ndarray:
        if isinstance(self.pixels, UserError):
            raise self.pixels
        return self.pixels


class FrameSource:
    """Iterates over the frames below `paths`, leaving out what lies in the folder `skip`.

    With `watch`, it goes on with the images that arrive, until none has come for that many seconds.
    """

    def __init__(self, paths: Sequence[PathLike], skip: Path | None = None, watch: float | None = None) -> None:
        self.paths, self.watch = [Path(path) for path in paths], watch
        self._skip = skip.resolve() if skip else None
        require(self.paths, "give at least one image, video or folder")
        for path in self.paths if watch else ():
            require(path.is_dir(), f"{path}: no such folder; --watch takes folders")
        require(any(map(os.path.lexists, self.paths)), f"{self.paths[0]}: no such file or folder; check the path")
        self.files = [] if watch else self._list()
        require(watch or self.files, f"{self.paths[0]}: holds no images or videos")
        places = (path if path.is_dir() else path.parent for path in self.paths)
        self._root = os.path.commonpath(list(map(absolute, places)))

    @property
    def total(self) -> int | None:
        return None if self.watch or any(map(_is_video, self.files)) else len(self.files)

    def short_name(self, frame: Frame) -> PurePosixPath:
        """The frame's path below the folder that all inputs share, so that namesakes stay apart."""
        relative = Path(os.path.relpath(frame.path, self._root)).as_posix()
        return PurePosixPath(relative if frame.number is None else f"{relative}.{frame.number:06d}")

    def _list(self) -> list[Path]:
        found = []
        for path in self.paths:
            if not path.is_dir():
                found.append(path)
                continue
            inside = [file for file in walk(path) if _is_picture(file) or _is_video(file)]
            if self._skip and self._skip.is_relative_to(path.resolve()):
                ours = path / self._skip.relative_to(path.resolve())
                folders = [ours / name for name in ("overlays", "heatmaps", "to_label")]
                inside = [file for file in inside if not any(map(file.is_relative_to, folders))]
            found += inside
        return list(dict.fromkeys(found))

    def __iter__(self) -> Generator[Frame, None, None]:
        ready: queue.Queue[Frame | BaseException | None] = queue.Queue(2)
        stop = threading.Event()

        def produce() -> None:
            try:
                for frame in self._arrivals(stop) if self.watch else (f for p in self.files for f in read_frames(p)):
                    ready.put(frame)
                    if stop.is_set():
                        return
                ready.put(None)
            except BaseException as error:  # raised again in the caller's thread
                ready.put(error)

        producer = threading.Thread(target=produce, daemon=True)
        producer.start()
        try:
            while (item := ready.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item
        finally:
            stop.set()
            while producer.is_alive():
                with suppress(queue.Empty):
                    ready.get(timeout=0.01)

    def _arrivals(self, stop: threading.Event) -> Iterator[Frame]:
        assert self.watch is not None
        seen: dict[Path, tuple[tuple[int, int], float | None]] = {}  # its stamp, and since when it waits, if it does
        last_activity = time.monotonic()
        while not stop.is_set() and time.monotonic() - last_activity < self.watch:
            before, seen = seen, {}
            for path in filter(_is_picture, self._list()):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    stamp = status.st_size, status.st_mtime_ns
                    old_stamp, since = before.get(path, (None, None))
                    if stamp != old_stamp:  # new, or still growing: look again at the next poll
                        since = time.monotonic()
                    elif since is not None:
                        frame = next(read_frames(path))
                        if isinstance(frame.pixels, np.ndarray) or time.monotonic() - since > PATIENCE_SECONDS:
                            since = None
                            yield frame
                            last_activity = time.monotonic()
                    seen[path] = stamp, since
            time.sleep(POLL_SECONDS)
            if any(since is not None for _, since in seen.values()):
                last_activity = time.monotonic()


def _is_picture(path: Path) -> bool:
    return is_image(path) or path.suffix.lower() in OTHER_PICTURE_SUFFIXES


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def read_frames(path: Path, first: int = 0) -> Iterator[Frame]:
    """An image as one frame, or a video's frames from number `first`."""
    if not _is_video(path) or not path.is_file():
        try:
            yield Frame(path, read_image(path))
        except UserError as error:
            yield Frame(path, error)
        return
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    video = cv2.VideoCapture(str(path.resolve()))  # resolved, so that a name is never taken for a URL
    expected, number = video.get(cv2.CAP_PROP_FRAME_COUNT), 0
    try:
        while video.grab() and (number < first or (bgr := video.retrieve()[1]) is not None):
            if number >= first:
                yield Frame(path, read_image(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)), number)
            number += 1
    finally:
        video.release()
    if number == 0 or number < expected * 0.99 - 1:  # some containers only estimate their count
        yield Frame(path, UserError(f"{path}: the video is damaged, or ends early after {number} frames"), number)

"""A frame is one picture to judge: an image file, or one of a video's pictures."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from ..errors import UserError
from .files import checksum, read_bytes
from .images import decode, is_image, read_image

VIDEO_SUFFIXES = frozenset({".mp4", ".avi", ".mov", ".mkv", ".m4v", ".webm", ".mpg", ".mpeg"})
# Pictures that cannot be decoded. In a folder they must give an ERROR row, and not be passed over.
OTHER_PICTURE_SUFFIXES = frozenset({".gif", ".heic", ".heif", ".avif", ".jp2", ".dng", ".raw", ".exr"})


@dataclass(frozen=True)
class Frame:
    path: Path
    pixels: np.ndarray | UserError
    content: bytes | None = None  # the image file as it was read: by now its name may hold another picture
    number: int | None = None  # within a video

    @classmethod
    def of(cls, path: Path, content: bytes) -> "Frame":
        try:
            return cls(path, decode(content, path)[0], content)
        except UserError as error:
            return cls(path, error, content)

    @classmethod
    def read(cls, path: Path) -> "Frame":
        try:
            return cls.of(path, read_bytes(path))
        except UserError as error:
            return cls(path, error)

    @property
    def name(self) -> str:
        return str(self.path) if self.number is None else f"{self.path}#{self.number}"

    @cached_property
    def sha256(self) -> str:
        """Of the file; for a video's frame, of its pixels. Empty where nothing could be read."""
        if self.content is not None:
            return checksum(self.content)
        return "" if isinstance(self.pixels, UserError) else checksum(self.pixels.tobytes())

    def require_pixels(self) -> np.ndarray:
        if isinstance(self.pixels, UserError):
            raise self.pixels
        return self.pixels


def is_picture(path: Path) -> bool:
    return is_image(path) or path.suffix.lower() in OTHER_PICTURE_SUFFIXES


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def read_frames(path: Path) -> Iterator[Frame]:
    if not is_video(path) or not path.is_file():
        yield Frame.read(path)
        return
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    video = cv2.VideoCapture(str(path.resolve()))  # resolved, so that a name is never taken for a URL
    expected, number = video.get(cv2.CAP_PROP_FRAME_COUNT), 0
    try:
        while (bgr := video.read()[1]) is not None:
            yield Frame(path, read_image(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)), number=number)
            number += 1
    finally:
        video.release()
    if number == 0 or number < expected * 0.99 - 1:  # some containers only estimate their count
        damaged = UserError(f"{path}: the video is damaged, or ends early after {number} frames")
        yield Frame(path, damaged, number=number)

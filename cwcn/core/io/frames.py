"""A frame is one picture to judge: an image file, or one of a video's pictures."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import UserError
from .files import checksum, read_bytes
from .images import decode, is_image, read_image

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".wmv", ".asf", ".flv", ".f4v", ".ogv"}
    | {".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".mxf", ".dv", ".dav", ".cine", ".y4m"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"}
)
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

    from .video import read_video

    number = 0
    try:
        for pixels in read_video(path):
            yield Frame(path, read_image(pixels), number=number)
            number += 1
    except UserError as error:
        yield Frame(path, error, number=number)

"""TIFF files of measured values. OpenCV and Pillow both misread planes, white-is-zero, alpha or deep colour."""

import io
import logging

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from ..errors import UserError, first_line, require

_PLAIN_VALUES = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_MOST_CHANNELS = 4

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # what matters is raised


class Tiff:
    """A file's one picture. Making this reads only the header."""

    def __init__(self, data: bytes, name: object) -> None:
        self._name = name
        try:
            pages = [page.aspage() for page in tifffile.TiffFile(io.BytesIO(data)).pages]
            pictures = [page for page in pages if not page.is_reduced] or pages  # a thumbnail is no page
            self._page = page = pictures[0]
            self.width, self.height = int(page.imagewidth), int(page.imagelength)
            self.orientation = int(page.tags.valueof("Orientation", 1))
            end = max(start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=True))
        except Exception as error:  # a broken header can raise anything
            raise UserError(f"{name}: the image is cut short or damaged; copy it again") from error
        require(end <= len(data), f"{name}: the image is cut short or damaged; copy it again")
        require(len(pictures) == page.imagedepth == 1, f"{name}: a TIFF with several pages; save each page as a file")
        channels = page.samplesperpixel
        require(channels <= _MOST_CHANNELS, f"{name}: has {channels} channels; save it as grey or RGB")

    @property
    def holds_plain_values(self) -> bool:
        """As opposed to a palette, single bits or a printer's colours."""
        bits = self._page.bitspersample
        return self._page.photometric in _PLAIN_VALUES and isinstance(bits, int) and bits >= 8

    def pixels(self) -> np.ndarray:
        """As stored, not yet upright: (H, W) or (H, W, channels), with 0 for black."""
        page = self._page
        try:
            pixels = page.asarray(maxworkers=1)
        except (ValueError, RuntimeError, KeyError, IndexError, TypeError) as error:  # each codec has its own
            raise UserError(f"{self._name}: the image is damaged or cannot be decoded ({first_line(error)})") from error
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        if page.samplesperpixel == 2:  # grey and alpha
            pixels = pixels[..., 0]
        if pixels.dtype == np.uint16:  # packed 10, 12 or 14 bits state their full scale
            pixels = pixels << (16 - page.bitspersample)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
        return pixels


def encode_tiff(pixels: np.ndarray) -> bytes:
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, photometric="minisblack" if pixels.ndim == 2 else "rgb", compression="zlib")
    return stream.getvalue()

"""The one image decoder, and the intensity scale that a run fixes at training."""

import hashlib
import io
import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..errors import UserError, require
from ..limits import Limit, list_of, number, whole
from .files import PathLike, read_bytes, walk

ImageLike = PathLike | np.ndarray | Image.Image
# The value that means white in 16-bit pixels, or the two that mean black and white in float ones. 0: none is fixed.
WhiteLevel = int | Sequence[float]

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"})
MAX_PIXELS, MAX_SIDE = 160_000_000, 1_000_000
WHITE_LEVELS = (1023, 4095, 16383, 65535)
PAD_COLOUR = (124, 116, 104)  # ImageNet's mean: zero once a model has normalised it
MIRRORS = ((0,), (1,), (0, 1))  # the axes to flip for each of a picture's mirror images
_FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "PPM")  # beside TIFF
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_BIT_DEPTH = 24  # its place in the file
_LARGEST_READING = 1e30  # depth cameras write the largest float, or its negative, where they measured nothing
_HEADROOM = 0.1  # of the training images' range, added at each end
_EXIF_ORIENTATION = 0x0112
_JPEG_END = b"\xff\xd9"
_LONGEST_JPEG_SIDE = 65_500

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here


def _is_white_level(value: object) -> bool:
    if isinstance(value, list | tuple):
        return list_of(number(-_LARGEST_READING), 2, 2).allows(value) and value[0] < value[1]
    return value is None or whole(0, 65535).allows(value)


WHITE_LEVEL_LIMIT = Limit(_is_white_level, "a whole number from 0 to 65535, or two rising numbers: black,white")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def list_images(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder; check the path")
    return [path for path in walk(folder) if is_image(path)]


def find_images(paths: Iterable[PathLike]) -> list[Path]:
    """The named files, and the images below the named folders, each once."""
    found: list[Path] = []
    for path in map(Path, paths):
        inside = list_images(path) if path.is_dir() else [path]
        if not inside:
            raise UserError(f"{path}: no images in this folder (looked for {' '.join(sorted(IMAGE_SUFFIXES))})")
        found += inside
    return list(dict.fromkeys(found))


def decode(data: bytes, name: object) -> tuple[np.ndarray, int]:
    """Upright pixels, (H, W) grey or (H, W, 3) RGB, and the EXIF orientation that was applied.

    They are uint8, uint16, or float32 for every other depth, with NaN where nothing was measured.
    """
    if not data.startswith(_TIFF_STARTS):
        orientation = _check_header(data, name)
        return _canonical(_decode_with_opencv(data, name), name), orientation

    from .tiff import Tiff

    tiff = Tiff(data, name)
    _check_size(tiff.width, tiff.height, name)
    pixels = _upright(tiff.pixels(), tiff.orientation) if tiff.holds_plain_values else _decode_with_opencv(data, name)
    return _canonical(pixels, name), tiff.orientation


def _check_header(data: bytes, name: object) -> int:
    """Returns the EXIF orientation."""
    stream = io.BytesIO(data)
    try:
        with Image.open(stream, formats=_FORMATS) as header:
            if _ends_early(data, header.format, stream.tell()):
                raise _damaged(name)
            _check_size(header.width, header.height, name)
            # Not getexif(): for a PNG that would decode the pixels a second time.
            return Image.Image.getexif(header).get(_EXIF_ORIENTATION, 1)
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"{name}: not a readable image (PNG, JPEG, BMP, TIFF, WebP, PGM or PPM)") from error


def _check_size(width: int, height: int, name: object) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise _too_large(name)


def _too_large(name: object) -> UserError:
    return UserError(f"{name}: more than the limit of {MAX_PIXELS:,} pixels, or of {MAX_SIDE:,} on a side")


def _damaged(name: object) -> UserError:
    return UserError(f"{name}: the image is cut short or damaged; copy it again")


def _decode_with_opencv(data: bytes, name: object) -> np.ndarray:
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error as error:
        raise _damaged(name) from error
    if pixels is None:
        raise _damaged(name)
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def _ends_early(data: bytes, form: str | None, header_length: int) -> bool:
    """The JPEG and WebP decoders make pixels of the zeros that pad an unfinished copy."""
    if form in ("JPEG", "MPO"):
        return data.find(_JPEG_END, header_length) < 0  # from there on, since a thumbnail has an end of its own
    return form == "WEBP" and data[12:16] == b"VP8 " and data.endswith(bytes(64))


def read_image(image: ImageLike) -> np.ndarray:
    """Pixels of a file, a PIL image or an array (grey, RGB or RGBA), as `decode` gives them."""
    if isinstance(image, Image.Image):
        original = _file_that_pillow_may_misread(image)
        return decode(original, "the image")[0] if original else _canonical(_pillow_pixels(image), "the image")
    if isinstance(image, np.ndarray):
        return _canonical(image, "the array")
    return decode(read_bytes(Path(image)), image)[0]


def _file_that_pillow_may_misread(image: Image.Image) -> bytes | None:
    """Pillow cuts 16-bit colour to 8 bits, among other things. The file counts only while the image is unedited."""
    if image.format not in ("PNG", "TIFF", "PPM") or getattr(image, "is_animated", False):
        return None
    stream, path = getattr(image, "fp", None), Path(os.fsdecode(getattr(image, "filename", "")))
    if stream and not stream.closed and getattr(image, "tile", None):  # not loaded yet, so not edited either
        stream.seek(0)
        return stream.read()
    if not path.is_file():
        return None
    data = read_bytes(path)
    if image.format == "PNG" and data[_PNG_BIT_DEPTH : _PNG_BIT_DEPTH + 1] != bytes([16]):
        return None
    with suppress(OSError, ValueError), Image.open(io.BytesIO(data)) as saved:  # the name may hold another file by now
        if saved.tobytes() == image.tobytes():
            return data
    return None


def _pillow_pixels(image: Image.Image) -> np.ndarray:
    upright = ImageOps.exif_transpose(image)
    if not upright.mode.startswith(("I", "F")):
        return np.asarray(upright.convert("RGB"))
    values = np.asarray(upright)
    # Pillow also uses its 32-bit mode for 16-bit pictures.
    fits_16_bits = upright.mode != "F" and values.size and values.min() >= 0 and values.max() <= WHITE_LEVELS[-1]
    return values.astype(np.uint16) if fits_16_bits else values


def image_name(image: ImageLike) -> object:
    """How messages refer to it."""
    return "the image" if isinstance(image, np.ndarray | Image.Image) else image


def _canonical(pixels: np.ndarray, name: object) -> np.ndarray:
    require(pixels.dtype.kind in "uif", f"{name}: has {pixels.dtype} pixels; convert them to integers or floats")
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    else:
        pixels = _as_readings(pixels)
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))):
        raise UserError(f"{name}: has shape {pixels.shape}; expected (H, W), (H, W, 3) or (H, W, 4)")
    if pixels.ndim == 3:
        pixels = pixels[..., :3]
        if all((view == view[..., :1]).all() for view in (pixels[::16, ::16], pixels)):  # grey saved as colour
            pixels = pixels[..., 0]
    return np.ascontiguousarray(pixels)


def _as_readings(pixels: np.ndarray) -> np.ndarray:
    """float32, with NaN for each of the ways in which cameras say that they measured nothing."""
    if pixels.dtype.kind == "f":
        measured = np.abs(pixels) < np.float64(_LARGEST_READING)
    else:
        measured = pixels != (np.iinfo(pixels.dtype).min or np.iinfo(pixels.dtype).max)
    return np.where(measured, pixels, np.nan).astype(np.float32)


def _span(pixels: np.ndarray) -> tuple[float, float]:
    measured = pixels[~np.isnan(pixels)]
    return (float(measured.min()), float(measured.max())) if measured.size else (0.0, 0.0)


@dataclass(frozen=True)
class ImageFacts:
    """What checks and settings need to know of an image, without keeping its pixels."""

    width: int
    height: int
    digest: str  # of the pixels, so a copy under another name or in another lossless format is recognised
    peak: int  # the brightest value of a 16-bit image; 0 for any other
    span: tuple[float, float] | None = None  # the lowest and highest value of a float image

    @classmethod
    def of(cls, pixels: np.ndarray) -> "ImageFacts":
        digest = hashlib.sha256(repr(pixels.shape).encode())
        digest.update(pixels.data)
        peak = max(1, int(pixels.max())) if pixels.dtype == np.uint16 else 0
        span = _span(pixels) if pixels.dtype == np.float32 else None
        return cls(pixels.shape[1], pixels.shape[0], digest.hexdigest()[:16], peak, span)

    def may_exceed(self, level: WhiteLevel) -> bool:
        """Whether `white_level_for` could refuse the image."""
        if isinstance(level, Sequence):
            return bool(self.peak) or bool(self.span and not level[0] <= self.span[0] < self.span[1] <= level[1])
        return bool(self.span) or self.peak > level


def choose_white_level(facts: Iterable[ImageFacts]) -> WhiteLevel:
    """The range of these float images, the full scale of the camera behind 16-bit ones, or 0 if all are 8-bit."""
    facts = list(facts)
    peak, spans = max((fact.peak for fact in facts), default=0), [fact.span for fact in facts if fact.span]
    if not spans:
        return next(level for level in WHITE_LEVELS if level >= peak) if peak else 0
    spans = [(low, high) for low, high in spans if low < high] or spans  # a blank frame says nothing of the range
    spans += [(0, peak)] if peak else []
    low, high = min(low for low, _ in spans), max(high for _, high in spans)
    headroom = (high - low) * _HEADROOM or 1.0
    return [low - headroom, high + headroom]


def white_level_for(pixels: np.ndarray, trained: WhiteLevel, name: object = "the image") -> WhiteLevel:
    """What `to_rgb` needs for `pixels`, in a run whose white level is `trained`.

    It is never set by one image's own range: dark parts must stay dark.
    """
    if pixels.dtype == np.uint8:
        return 255
    if isinstance(trained, Sequence):
        _require_within(pixels, trained, name)
        return trained
    require(
        pixels.dtype == np.uint16,
        f"{name}: has float or signed pixels, and the model was trained on 8- or 16-bit images; "
        "convert it to their depth, or train with INPUT.WHITE_LEVEL set to black,white",
    )
    if not trained:
        if pixels.max() <= WHITE_LEVELS[-2]:
            raise UserError(
                f"{name}: a 16-bit file of unclear range, and the model was trained on 8-bit images; "
                "convert it to 8 bits, or train with INPUT.WHITE_LEVEL set to the camera's full scale"
            )
        return WHITE_LEVELS[-1]
    if (pixels > trained).mean() > 0.01:
        raise UserError(
            f"{name}: values reach {pixels.max()}, past the full scale of {trained} fixed at training; "
            "train with INPUT.WHITE_LEVEL set to the camera's full scale"
        )
    return trained


def _require_within(pixels: np.ndarray, levels: Sequence[float], name: object) -> None:
    """A hot spot or a deep dent may well pass the range. Most of an image does so only in another unit or set-up."""
    black, white = levels
    inside, outside = (pixels >= black) & (pixels <= white), (pixels < black) | (pixels > white)
    require(inside.any() or outside.any(), f"{name}: holds no measured values")
    if outside.sum() > inside.sum():
        low, high = _span(pixels)
        raise UserError(
            f"{name}: values run from {low:g} to {high:g}, mostly outside the range of {black:g} to {white:g} fixed at "
            "training; check the camera's unit, or train with INPUT.WHITE_LEVEL set to black,white"
        )


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinking = width * height < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def rescale(pixels: np.ndarray, scale: float) -> np.ndarray:
    return resize(pixels, max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale)))


def to_rgb(pixels: np.ndarray, white_level: WhiteLevel) -> np.ndarray:
    """(H, W, 3) float32 in 0-255, as models take it. 8-bit pixels are on that scale already."""
    values: np.ndarray = pixels.astype(np.float32)
    if pixels.dtype != np.uint8:
        black, white = white_level if isinstance(white_level, Sequence) else (0, white_level or WHITE_LEVELS[-1])
        values = (values - black) * 255 / (white - black)
        np.fmin(np.fmax(values, 0, out=values), 255, out=values)  # unlike clip, these make NaN black
    return cv2.cvtColor(values, cv2.COLOR_GRAY2RGB) if values.ndim == 2 else values


def to_display(pixels: np.ndarray, white_level: WhiteLevel = 0) -> np.ndarray:
    """(H, W, 3) uint8, for pictures that people look at."""
    if isinstance(white_level, Sequence):
        return to_rgb(pixels, white_level).round().astype(np.uint8)
    if pixels.dtype == np.float32:
        return to_display(pixels, choose_white_level([ImageFacts.of(pixels)]))
    if pixels.dtype == np.uint16:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / max(white_level, int(pixels.max()), 1))
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels.astype(np.uint8)


def encode(pixels: np.ndarray, suffix: str = ".png") -> bytes:
    """Float pixels always become a TIFF, since no other format holds them."""
    if pixels.dtype == np.float32:
        from .tiff import encode_tiff

        return encode_tiff(pixels)
    if suffix == ".jpg":
        pixels = rescale(pixels, min(1.0, _LONGEST_JPEG_SIDE / max(pixels.shape)))
    return cv2.imencode(suffix, pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()

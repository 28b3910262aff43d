"""The one image decoder, and the intensity scale that a run fixes at training."""

import hashlib
import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..errors import UserError
from .files import PathLike, read_bytes, walk

ImageLike = PathLike | np.ndarray | Image.Image

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"})
MAX_PIXELS, MAX_SIDE = 160_000_000, 1_000_000
WHITE_LEVELS = (1023, 4095, 16383, 65535)
PAD_COLOUR = (124, 116, 104)  # ImageNet's mean: zero once a model has normalised it
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM")
_EXIF_ORIENTATION = 0x0112
_JPEG_END = b"\xff\xd9"
_LONGEST_JPEG_SIDE = 65_500

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here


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
    """Upright pixels at their own depth, (H, W) grey or (H, W, 3) RGB, and the EXIF orientation that was applied."""
    too_large = UserError(f"{name}: more than the limit of {MAX_PIXELS:,} pixels, or of {MAX_SIDE:,} on a side")
    damaged = UserError(f"{name}: the image is cut short or damaged; copy it again")
    stream = io.BytesIO(data)
    try:
        with Image.open(stream, formats=_FORMATS) as header:
            if _ends_early(data, header.format, stream.tell()):
                raise damaged
            if header.width * header.height > MAX_PIXELS or max(header.size) > MAX_SIDE:
                raise too_large
            if header.format == "TIFF" and getattr(header, "is_animated", False):
                raise UserError(f"{name}: a TIFF with several pages; save each page as a file")
            # Not getexif(): for a PNG that would decode the pixels a second time.
            orientation = Image.Image.getexif(header).get(_EXIF_ORIENTATION, 1)
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, ValueError, SyntaxError, cv2.error) as error:
        raise UserError(f"{name}: not a readable image (PNG, JPEG, BMP, TIFF, WebP, PGM or PPM)") from error
    if pixels is None:
        raise damaged
    return _canonical(pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), name), orientation


def _ends_early(data: bytes, form: str | None, header_length: int) -> bool:
    """The JPEG and WebP decoders make pixels of the zeros that pad an unfinished copy."""
    if form in ("JPEG", "MPO"):
        return data.find(_JPEG_END, header_length) < 0  # from there on, since a thumbnail has an end of its own
    return form == "WEBP" and data[12:16] == b"VP8 " and data.endswith(bytes(64))


def read_image(image: ImageLike) -> np.ndarray:
    """Pixels of a file, a PIL image or an array (grey, RGB or RGBA; uint8 or uint16)."""
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        deep = upright.mode.startswith("I")
        return _canonical(np.asarray(upright, np.uint16) if deep else np.asarray(upright.convert("RGB")), "the image")
    if isinstance(image, np.ndarray):
        return _canonical(image, "the array")
    return decode(read_bytes(Path(image)), image)[0]


def image_name(image: ImageLike) -> object:
    """How messages refer to it."""
    return "the image" if isinstance(image, np.ndarray | Image.Image) else image


def _canonical(pixels: np.ndarray, name: object) -> np.ndarray:
    if pixels.dtype not in (np.uint8, np.uint16):
        raise UserError(f"{name}: has {pixels.dtype} pixels; convert them to 8- or 16-bit unsigned integers")
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))):
        raise UserError(f"{name}: has shape {pixels.shape}; expected (H, W), (H, W, 3) or (H, W, 4)")
    if pixels.ndim == 3:
        pixels = pixels[..., :3]
        if all((view == view[..., :1]).all() for view in (pixels[::16, ::16], pixels)):  # grey saved as colour
            pixels = pixels[..., 0]
    return np.ascontiguousarray(pixels)


@dataclass(frozen=True)
class ImageFacts:
    """What checks and settings need to know of an image, without keeping its pixels."""

    width: int
    height: int
    digest: str  # of the pixels, so a copy under another name or in another lossless format is recognised
    peak: int  # the brightest value of a 16-bit image; 0 for an 8-bit one

    @classmethod
    def of(cls, pixels: np.ndarray) -> "ImageFacts":
        digest = hashlib.sha256(repr(pixels.shape).encode())
        digest.update(pixels.data)
        peak = max(1, int(pixels.max())) if pixels.dtype == np.uint16 else 0
        return cls(pixels.shape[1], pixels.shape[0], digest.hexdigest()[:16], peak)


def choose_white_level(facts: Iterable[ImageFacts]) -> int:
    """The full scale of the camera behind these 16-bit images, or 0 if all are 8-bit."""
    peak = max((fact.peak for fact in facts), default=0)
    return next(level for level in WHITE_LEVELS if level >= peak) if peak else 0


def white_level_for(pixels: np.ndarray, trained: int, name: object = "the image") -> int:
    """The value that means white in `pixels`, for a run whose white level is `trained`.

    It is never set by one image's own range: dark parts must stay dark.
    """
    if pixels.dtype == np.uint8:
        return 255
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


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinking = width * height < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def rescale(pixels: np.ndarray, scale: float) -> np.ndarray:
    return resize(pixels, max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale)))


def to_rgb(pixels: np.ndarray, white_level: int) -> np.ndarray:
    """(H, W, 3) float32 in 0-255, as models take it. `white_level` applies to 16-bit pixels."""
    values = pixels.astype(np.float32)
    if pixels.dtype == np.uint16:
        np.minimum(values * 255 / (white_level or WHITE_LEVELS[-1]), 255, out=values)
    return cv2.cvtColor(values, cv2.COLOR_GRAY2RGB) if values.ndim == 2 else values


def to_display(pixels: np.ndarray, white_level: int = 0) -> np.ndarray:
    """(H, W, 3) uint8, for pictures that people look at."""
    if pixels.dtype == np.uint16:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / max(white_level, int(pixels.max()), 1))
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels.astype(np.uint8)


def encode(pixels: np.ndarray, suffix: str = ".png") -> bytes:
    if suffix == ".jpg":
        pixels = rescale(pixels, min(1.0, _LONGEST_JPEG_SIDE / max(pixels.shape)))
    return cv2.imencode(suffix, pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()

"""Boxes and captions on pictures."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..io.images import rescale
from ..policy import NG, OK, REVIEW

COLOURS = ("#ff3b30", "#00c2ff", "#ffd60a", "#34e05c", "#ff5fd2", "#ff9500", "#a78bfa", "#5eead4")
VERDICT_COLOURS = {OK: "#34e05c", REVIEW: "#ffd60a", NG: "#ff3b30"}
ZONE_COLOUR = (70, 130, 255)
Mark = tuple[Sequence[float], str, str]  # corners, caption, colour


def class_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def drawable(label: str, index: int) -> str:
    """The built-in font has only Latin letters, so other names are drawn by their number."""
    return label if label.isascii() else f"class {index + 1}"


def _line_width(picture: np.ndarray) -> int:
    return max(1, round(min(max(picture.shape[:2]), 4 * min(picture.shape[:2])) / 900))


def draw_boxes(picture: np.ndarray, marks: Iterable[Mark]) -> np.ndarray:
    """A copy of picture (H, W, 3) uint8 with the marks on it."""
    canvas = Image.fromarray(picture)
    pen, thickness = ImageDraw.Draw(canvas), _line_width(picture)
    font = ImageFont.load_default(10 + 3 * thickness)
    for (x0, y0, x1, y1), caption, colour in marks:
        pen.rectangle((x0 - thickness, y0 - thickness, x1 + thickness, y1 + thickness), None, colour, thickness + 1)
        if caption:
            _, _, width, height = pen.textbbox((0, 0), caption, font)
            left, top = max(0, min(x0, canvas.width - width - 4)), max(0, y0 - height - 4)
            pen.rectangle((left, top, left + width + 3, top + height + 2), colour)
            pen.text((left + 2, top), caption, "black", font)
    return np.asarray(canvas)


def draw_verdict(picture: np.ndarray, verdict: str, remark: str = "") -> np.ndarray:
    """A copy with a frame in the verdict's colour, and the verdict in its lower left corner."""
    canvas, thickness, colour = Image.fromarray(picture), _line_width(picture), VERDICT_COLOURS[verdict]
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(10 + 6 * thickness)
    text = f"{verdict}: {remark}" if remark else verdict
    _, _, width, height = pen.textbbox((0, 0), text, font)
    pen.rectangle((0, 0, canvas.width - 1, canvas.height - 1), None, colour, 2 * thickness)
    pen.rectangle((0, canvas.height - height - 6, width + 8, canvas.height), colour)
    pen.text((4, canvas.height - height - 4), text, "black", font)
    return np.asarray(canvas)


def draw_zones(picture: np.ndarray, polygons: Sequence[Sequence[Sequence[float]]]) -> np.ndarray:
    if not polygons:
        return picture
    canvas = Image.fromarray(picture)
    pen = ImageDraw.Draw(canvas, "RGBA")
    for polygon in polygons:
        pen.polygon([(x, y) for x, y in polygon], (*ZONE_COLOUR, 70), ZONE_COLOUR)
    return np.asarray(canvas)


def draw_heat(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Tint picture (H, W, 3) uint8 where heat (H, W), from 0 to 1, is high."""
    share = 0.6 * heat.clip(0, 1).astype(np.float32)
    return cv2.blendLinear(picture, np.full_like(picture, (255, 60, 0)), 1 - share, share)


def crop_around(picture: np.ndarray, corners: Sequence[float], colour: str, size: int = 200) -> np.ndarray:
    """The box with its surroundings, `size` pixels on the longer side."""
    x0, y0, x1, y1 = corners
    margin = max(16, 0.3 * max(x1 - x0, y1 - y0))
    left, top = max(0, int(x0 - margin)), max(0, int(y0 - margin))
    crop = picture[top : math.ceil(y1 + margin), left : math.ceil(x1 + margin)]
    scale = size / max(crop.shape[:2])
    return draw_boxes(rescale(crop, scale), [((np.array(corners) - [left, top] * 2) * scale, "", colour)])


def sheet(rows: Sequence[Sequence[np.ndarray]], gap: int = 4) -> np.ndarray:
    """Pictures in a grid on white."""
    height, width = (max(picture.shape[axis] for row in rows for picture in row) + gap for axis in (0, 1))
    canvas = np.full((len(rows) * height - gap, max(map(len, rows)) * width - gap, 3), 255, np.uint8)
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            canvas[y * height :, x * width :][: picture.shape[0], : picture.shape[1]] = picture
    return canvas

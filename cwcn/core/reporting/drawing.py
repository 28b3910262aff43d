"""Boxes and captions on pictures."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..io.images import rescale

COLOURS = ("#ff3b30", "#00c2ff", "#ffd60a", "#34e05c", "#ff5fd2", "#ff9500", "#a78bfa", "#5eead4")
Mark = tuple[Sequence[float], str, str]  # corners, caption, colour


def class_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def drawable(label: str, index: int) -> str:
    """The built-in font has only Latin letters, so other names are drawn by their number."""
    return label if label.isascii() else f"class {index + 1}"


def draw_boxes(picture: np.ndarray, marks: Iterable[Mark]) -> np.ndarray:
    """A copy of picture (H, W, 3) uint8 with the marks on it."""
    canvas = Image.fromarray(picture)
    pen, thickness = ImageDraw.Draw(canvas), max(1, round(max(canvas.size) / 900))
    font = ImageFont.load_default(10 + 3 * thickness)
    for (x0, y0, x1, y1), caption, colour in marks:
        pen.rectangle((x0 - thickness, y0 - thickness, x1 + thickness, y1 + thickness), None, colour, thickness + 1)
        if caption:
            _, _, width, height = pen.textbbox((0, 0), caption, font)
            left, top = max(0, min(x0, canvas.width - width - 4)), max(0, y0 - height - 4)
            pen.rectangle((left, top, left + width + 3, top + height + 2), colour)
            pen.text((left + 2, top), caption, "black", font)
    return np.asarray(canvas)


def draw_heat(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Tint picture (H, W, 3) uint8 where heat (H, W), from 0 to 1, is high."""
    share = 0.6 * heat.clip(0, 1)[..., None]
    return (picture * (1 - share) + share * (255, 60, 0)).astype(np.uint8)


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

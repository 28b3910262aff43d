"""Synthetic 640 px circuit boards with many small defects of six classes."""

from pathlib import Path

import cv2
import numpy as np

from cwcn.core.io.files import write_file
from cwcn.core.io.images import ImageFacts, encode
from cwcn.data.records import Box, Record
from cwcn.data.writing import write_coco

SIDE, PITCH, TRACK = 640, 40, 14
CLASSES = ("open", "short", "bite", "spur", "pinhole", "copper")
DEFECTS = 8  # on each board
_MARGIN = 5  # of a box around its defect


def _draw_defect(copper: np.ndarray, label: str, x: int, y: int, rng: np.random.Generator) -> Box:
    """On or beside the horizontal track whose middle is at y."""
    radius, edge, gap = int(rng.integers(3, 7)), TRACK // 2, PITCH // 2
    below, down, value = {
        "open": (0, edge + 3, 0),
        "short": (gap, gap - edge + 3, 1),
        "bite": (edge, radius, 0),
        "spur": (edge, radius, 1),
        "pinhole": (0, 3, 0),
        "copper": (gap, radius, 1),
    }[label]
    y += below * int(rng.choice([-1, 1]))
    cv2.ellipse(copper, (x, y), (radius, down), rng.uniform(-15, 15), 0, 360, (value,), -1)
    return Box(label, x - radius - _MARGIN, y - down - _MARGIN, x + radius + _MARGIN + 1, y + down + _MARGIN + 1)


def draw_board(rng: np.random.Generator) -> tuple[np.ndarray, list[Box]]:
    copper, rows = np.zeros((SIDE, SIDE), np.uint8), np.arange(int(rng.integers(15, 35)), SIDE - 10, PITCH)
    for y in rows.tolist():
        ends = int(rng.integers(15, 90)), SIDE - int(rng.integers(15, 90))
        cv2.line(copper, (ends[0], y), (ends[1], y), (1,), TRACK)
        for x in ends:
            cv2.circle(copper, (x, y), 14, (1,), -1)
            cv2.circle(copper, (x, y), 5, (0,), -1)
    columns = rng.permutation(np.arange(125, SIDE - 120, 40))[:DEFECTS]
    boxes = [_draw_defect(copper, str(rng.choice(CLASSES)), int(x), int(rng.choice(rows[1:-1])), rng) for x in columns]
    light = cv2.GaussianBlur(60 + 110 * copper.astype(np.float32), (0, 0), 1.2) * rng.uniform(0.7, 1.3)
    pixels = (light + rng.normal(0, 12, light.shape)).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        return np.ascontiguousarray(pixels.T), [Box(box.label, box.y0, box.x0, box.y1, box.x1) for box in boxes]
    return pixels, boxes


def write_boards(path: Path, count: int, seed: int) -> Path:
    """Write the COCO file `path` and, beside it, its images."""
    rng, records = np.random.default_rng(seed), []
    for number in range(count):
        pixels, boxes = draw_board(rng)
        image = path.with_suffix("") / f"synthetic_{number:03d}.png"
        write_file(image, encode(pixels))
        records.append(Record(image, ImageFacts.of(pixels), boxes))
    write_coco(path, records, [])
    return path

"""Synthetic sensor chips with four kinds of defect under three kinds of light, for the demo and the tests."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ..core.io.files import write_file
from ..core.io.images import ImageFacts, encode
from .records import Box, Record
from .writing import write_coco

CLASSES = ("blotch", "disconnection", "scratch")
UNSEEN_CLASS = "corrosion"  # a fourth kind, to leave out of training
SCENES = ("normal", "dim", "night-vision")
_COLOURS = {"blotch": (104, 78, 52), "scratch": (150, 152, 158), UNSEEN_CLASS: (90, 170, 140)}
_PITCH, _TRACK = 24, 10  # of the comb electrodes, in pixels


def draw_chip(
    defects: Sequence[str], scene: str, rng: np.random.Generator, size: tuple[int, int] = (256, 192)
) -> tuple[np.ndarray, list[Box]]:
    """An RGB image of (width, height) `size`, and the box of each defect."""
    width, height = size
    ceramic = (np.array([222, 216, 200]) + rng.normal(0, 6, 3)).tolist()
    carbon = (np.array([58, 56, 62]) + rng.normal(0, 6)).tolist()
    chip = np.full((height, width, 3), ceramic, np.uint8)
    top, bottom = int(rng.integers(8, 16)), height - int(rng.integers(8, 16))
    fingers = range(int(rng.integers(14, 26)), width - 20, _PITCH)
    for y in (top, bottom - _TRACK):
        cv2.rectangle(chip, (fingers[0], y), (fingers[-1] + _TRACK, y + _TRACK), carbon, -1)
    for index, x in enumerate(fingers):
        ends = (top, bottom - 22) if index % 2 else (top + 22, bottom)
        cv2.rectangle(chip, (x, ends[0]), (x + _TRACK, ends[1]), carbon, -1)
    boxes: list[Box] = []
    for label in defects:
        for _ in range(100):
            x, y = int(rng.integers(40, width - 40)), int(rng.integers(48, height - 48))
            if label == "disconnection":
                x = min(fingers, key=lambda finger: abs(finger - x)) + _TRACK // 2
            mask = _defect_mask(label, rng)
            left, above, across, down = cv2.boundingRect(mask)
            x0, y0 = x - len(mask) // 2 + left, y - len(mask) // 2 + above
            box = Box(label, x0, y0, x0 + across, y0 + down)
            if not any(
                b.x0 - 6 < box.x1 and box.x0 < b.x1 + 6 and b.y0 - 6 < box.y1 and box.y0 < b.y1 + 6 for b in boxes
            ):
                colour = ceramic if label == "disconnection" else _COLOURS[label]
                chip[y0 : y0 + down, x0 : x0 + across][mask[above : above + down, left : left + across] > 0] = colour
                boxes.append(box)
                break
    return _photograph(chip, scene, rng), boxes


def _defect_mask(label: str, rng: np.random.Generator) -> np.ndarray:
    mask, centre = np.zeros((80, 80), np.uint8), np.array([40, 40])
    if label == "disconnection":
        reach = np.array([_TRACK // 2 + 3, rng.integers(6, 12)])
        cv2.rectangle(mask, (centre - reach).tolist(), (centre + reach).tolist(), (1,), -1)
    elif label == UNSEEN_CLASS:
        for _ in range(25):
            cv2.circle(mask, (centre + rng.integers(-16, 17, 2)).tolist(), int(rng.integers(1, 3)), (1,), -1)
    elif label == "blotch":
        for _ in range(5):
            cv2.circle(mask, (centre + rng.integers(-9, 10, 2)).tolist(), int(rng.integers(6, 12)), (1,), -1)
    else:
        angle = rng.uniform(0.3, 1.1) * rng.choice([-1, 1])
        reach = rng.uniform(22, 37) * np.array([np.cos(angle), np.sin(angle)])
        points = np.array([centre - reach, centre + rng.normal(0, 2, 2), centre + reach], np.int32)
        cv2.polylines(mask, [points], False, (1,), 3)
    return mask


def _photograph(chip: np.ndarray, scene: str, rng: np.random.Generator) -> np.ndarray:
    light = cv2.GaussianBlur(chip, (0, 0), 1.1 if scene == "night-vision" else 0.7).astype(np.float32)
    light *= np.linspace(rng.uniform(0.85, 1.05), rng.uniform(0.85, 1.05), chip.shape[1], dtype=np.float32)[:, None]
    if scene == "dim":
        light *= np.array([0.42, 0.37, 0.3], np.float32)
    elif scene == "night-vision":
        light = (45 + 0.6 * light.mean(2, keepdims=True)) * np.array([0.85, 1.0, 0.88], np.float32)
    light += rng.standard_normal((*chip.shape[:2], 1), np.float32) * (7 if scene == "night-vision" else 3)
    return light.clip(0, 255).astype(np.uint8)


def write_chips(
    path: Path, plan: Sequence[Sequence[str]], seed: int, size: tuple[int, int] = (256, 192), suffix: str = ".png"
) -> Path:
    """Write the COCO file `path` and, beside it, one chip for each list of defects in `plan`. Scenes take turns."""
    rng, records = np.random.default_rng(seed), []
    for number, defects in enumerate(plan):
        scene = SCENES[number % len(SCENES)]
        pixels, boxes = draw_chip(defects, scene, rng, size)
        image = path.with_suffix("") / f"synthetic_{number:03d}{suffix}"
        write_file(image, encode(pixels, suffix))
        records.append(Record(image, ImageFacts.of(pixels), boxes, scene))
    write_coco(path, records, [])
    return path

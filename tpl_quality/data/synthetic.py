"""Synthetic micrographs of printed hemispheres and cubes in three grades, for the demo and the tests."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from cwcn.core.io.files import write_file
from cwcn.core.io.images import encode

GRADES = ("good", "minor_damaged", "damaged")


def draw_part(shape: str, grade: str, rng: np.random.Generator, size: int = 128) -> np.ndarray:
    """A grey image. Cubes come from another machine, which is darker and leaves horizontal lines."""
    y, x = (np.mgrid[:size, :size] / size - 0.5 - rng.normal(0, 0.02, (2, 1, 1))) / rng.uniform(0.27, 0.35)
    reach = np.hypot(x, y) if shape == "hemisphere" else np.maximum(abs(x), abs(y)) * 1.1
    if grade == "damaged":  # the part has slumped, and a piece is gone
        angle = np.arctan2(y, x)
        reach = reach * (1 + 0.14 * np.sin(rng.integers(3, 6) * angle + rng.uniform(0, 6)))
        turn = rng.uniform(0, 2 * np.pi)
        reach = np.maximum(reach, 1.65 - np.hypot(x - 0.8 * np.cos(turn), y - 0.8 * np.sin(turn)))
    relief = np.sqrt(np.clip(1 - reach**2, 0, 1)) if shape == "hemisphere" else 0.55 - 0.1 * x
    image = np.where(reach < 1, 95 + 110 * relief, 62) + 70 * np.exp(-(((reach - 1) / 0.06) ** 2))
    for _ in range({"good": 0, "minor_damaged": int(rng.integers(2, 5)), "damaged": 1}[grade]):
        pit = np.hypot(x - rng.uniform(-0.55, 0.55), y - rng.uniform(-0.55, 0.55)) / rng.uniform(0.1, 0.17)
        image *= 1 - 0.65 * np.exp(-(pit**4))
    if shape == "cube":
        image = 0.75 * image + rng.normal(0, 13, (size, 1))
    image = cv2.GaussianBlur(image, (0, 0), 0.7) * rng.uniform(0.9, 1.1) + rng.normal(0, 4, image.shape)
    return image.clip(0, 255).astype(np.uint8)


def write_parts(folder: Path, shape: str, counts: Mapping[str, int], seed: int, size: int = 128) -> Path:
    rng = np.random.default_rng(seed)
    for grade, count in counts.items():
        for number in range(count):
            write_file(
                folder / grade / f"synthetic_{shape}_{number:03d}.png", encode(draw_part(shape, grade, rng, size))
            )
    return folder

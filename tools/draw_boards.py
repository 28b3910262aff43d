#!/usr/bin/env python
"""Draw synthetic circuit boards of 640 px with many small defects of six kinds: train.json, val.json and test.json."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from cwcn.core.io.files import write_file
from cwcn.core.io.images import ImageFacts, encode
from cwcn.data.records import Box, Record
from cwcn.data.writing import write_coco

SIDE, PITCH, TRACK = 640, 40, 14
COPPER, BARE = 190, 60
CLASSES = ("open", "short", "mousebite", "spur", "pinhole", "copper")
BOARDS = {"train": 30, "val": 40, "test": 60}


def draw_defect(board: np.ndarray, label: str, x: int, track: int, rng: np.random.Generator) -> Box:
    """On or beside the horizontal track whose middle row is `track`."""
    half, radius = TRACK // 2, int(rng.integers(3, 7))
    row, reach, level = {
        "open": (track, half + 2, BARE),
        "short": (track + PITCH // 2, PITCH // 2 - half + 2, COPPER),
        "mousebite": (track + half, radius, BARE),
        "spur": (track + half, radius + 3, COPPER),
        "pinhole": (track, min(radius, 4), BARE),
        "copper": (track + PITCH // 2, radius, COPPER),
    }[label]
    cv2.ellipse(board, (x, row), (radius, reach), rng.uniform(-15, 15), 0, 360, (level,), -1)
    left, top, right, bottom = rng.integers(6, 10, 4).tolist()  # labelled boxes are loose, and not all alike
    return Box(label, x - radius - left, row - reach - top, x + radius + right, row + reach + bottom)


def draw_board(rng: np.random.Generator) -> tuple[np.ndarray, list[Box]]:
    board, boxes = np.full((SIDE, SIDE), BARE, np.uint8), []
    tracks = range(int(rng.integers(25, 45)), SIDE - 20, PITCH)
    for track in tracks:
        cv2.line(board, (int(rng.integers(70)), track), (SIDE - int(rng.integers(70)), track), (COPPER,), TRACK)
    places = [(x, track) for x in range(110, SIDE - 100, 70) for track in tracks[:-1:2]]
    defects = int(rng.integers(6, 11))
    for number, (x, track) in enumerate(rng.permutation(places)[: defects + 12].tolist()):
        x += int(rng.integers(-12, 13))
        if number < defects:
            boxes.append(draw_defect(board, CLASSES[rng.integers(len(CLASSES))], x, track, rng))
        else:  # a sound pad with its hole, which looks much like a defect
            cv2.circle(board, (x, track), int(rng.integers(11, 16)), (COPPER,), -1)
            cv2.circle(board, (x, track), int(rng.integers(3, 6)), (BARE,), -1)
    if rng.random() < 0.5:
        board, boxes = board.T, [Box(box.label, box.y0, box.x0, box.y1, box.x1) for box in boxes]
    light = cv2.GaussianBlur(board, (0, 0), 0.9) * rng.uniform(0.7, 1.2) + rng.normal(0, 8, board.shape)
    return light.clip(0, 255).astype(np.uint8), boxes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    for seed, (name, count) in enumerate(BOARDS.items()):
        generator, records = np.random.default_rng(seed), []
        for index in range(count):
            pixels, labelled = draw_board(generator)
            image = out / name / f"synthetic_{index:03d}.png"
            write_file(image, encode(pixels))
            records.append(Record(image, ImageFacts.of(pixels), labelled))
        write_coco(out / f"{name}.json", records, [])

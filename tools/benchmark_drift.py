#!/usr/bin/env python
"""How soon the station's drift alarm notices dim or blurred pictures, and how often unchanged good parts raise it."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cwcn.core.console import guarded
from cwcn.core.grouping import group_indices
from cwcn.core.io.frames import Frame
from cwcn.core.reporting.report import text_table
from cwcn.data.reading import read_dataset
from cwcn.inspector import open_inspector
from cwcn.station.drift import DriftWatch
from cwcn.station.inspector import Seen

STREAMS, GOOD_PICTURES, BEFORE, AFTER = 100, 1000, 100, 200
CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "half the light": lambda pixels: pixels // 2,
    "Gaussian blur, sigma 3 px": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 3),
    "box blur, 3 px wide": lambda pixels: cv2.blur(pixels, (3, 3)),
}


def stream(runs: Sequence[Sequence[int]], length: int, rng: np.random.Generator) -> list[int]:
    """The runs of pictures over and over, each time in a new order."""
    order: list[int] = []
    while len(order) < length:
        order += [index for run in rng.permutation(len(runs)) for index in runs[run]]
    return order[:length]


def alarms_in(pictures: Sequence[Seen], reference: dict[str, Any]) -> Iterator[int]:
    """The number of each picture that raises an alarm."""
    watch = DriftWatch(reference)
    for number, seen in enumerate(pictures, 1):
        before = dict(watch.objections)
        watch.add(seen.traits, seen.fault)
        yield from (number for kind, objection in watch.objections.items() if objection and not before[kind])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", metavar="DATA", help="labelled images, of which the good ones are used")
    options = parser.parse_args()
    inspector = open_inspector(options.model, None)
    good = [record for record in read_dataset(options.data, purpose="test").records if not record.boxes]

    def look(change: Callable[[np.ndarray], np.ndarray]) -> list[Seen]:
        return [inspector.look_at(Frame(record.path, change(record.pixels())), "") for record in good]

    unchanged, changed = look(np.asarray), {name: look(change) for name, change in CHANGES.items()}
    orders = {
        "shuffled": [[index] for index in range(len(good))],
        "part by part": list(group_indices([record.part_key for record in good]).values()),
        "file order": [sorted(range(len(good)), key=lambda index: good[index].path)],
    }
    rows, rng, reference = [], np.random.default_rng(0), inspector.settings.drift
    for order, runs in orders.items():
        streams = [stream(runs, GOOD_PICTURES + len(good), rng)[rng.integers(len(good)) :] for _ in range(STREAMS)]
        false = [len(list(alarms_in([unchanged[i] for i in each[:GOOD_PICTURES]], reference))) for each in streams]
        row = [order, f"mean {np.mean(false):.2f}, most {max(false)}"]
        for pictures in changed.values():
            delays = []
            for each in streams:
                shown = [unchanged[i] for i in each[:BEFORE]] + [pictures[i] for i in each[BEFORE : BEFORE + AFTER]]
                delays.append(next((n - BEFORE for n in alarms_in(shown, reference) if n > BEFORE), np.inf))
            row.append(f"median {np.median(delays):g}, most {max(delays):g}")
        rows.append(row)
    print(f"{len(good)} good images, in {STREAMS} streams an order. For each change: the pictures until the alarm.")
    print(text_table(["Order", f"False alarms in {GOOD_PICTURES}", *CHANGES], rows))


if __name__ == "__main__":
    sys.exit(guarded(main))

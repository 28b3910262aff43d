"""Time, memory and recall on synthetic 5120x2880 frames, with a detector that is trained here on smaller ones."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import cwcn
from cwcn.core.io.images import to_rgb
from cwcn.data.reading import read_dataset
from cwcn.data.records import Box
from cwcn.data.synthetic import CLASSES, write_chips
from cwcn.deploy.boxes import iou
from cwcn.deploy.detector import Detector
from cwcn.deploy.tiling import plan_tiles

from .timing import Row, race

FRAME = (5120, 2880)
SMALL_AREA = 32**2  # as COCO has it
WINDOW = 256
# The kernel's high-water mark for this process alone: getrusage would count the parent's memory too.
_PEAK = "import sys, cwcn.cli; cwcn.cli.main(sys.argv[1:]); print(open('/proc/self/status').read().split('VmHWM:')[1])"


def _found(detector: Detector, pixels: np.ndarray, boxes: list[Box], origin: tuple[int, int] = (0, 0)) -> list[bool]:
    defects = detector.predict(pixels).defects
    corners = np.array([defect.box for defect in defects]).reshape(-1, 4) + origin * 2
    return [
        bool(((iou(np.array([box.corners]), corners)[0] >= 0.5) & [d.label == box.label for d in defects]).any())
        if defects
        else False
        for box in boxes
    ]


def time_frames(scratch: Path) -> list[Row]:
    training = write_chips(scratch / "train.json", [CLASSES * 2] * 6, 0, (1024, 768))
    run = cwcn.train(training, out=scratch / "run", overrides={"SOLVER.MAX_ITER": 300, "INPUT.SCALE": 1.0})
    exported = cwcn.export(run.folder, out=scratch / "frames.onnx")
    detector = cwcn.load(exported)
    records = read_dataset(write_chips(scratch / "frames.json", [CLASSES * 150] * 3, 1, FRAME, ".jpg")).records
    tiles = np.array(plan_tiles(*FRAME, detector.settings.tile_size))

    # The bare network sees exactly the frame's pixels, in pieces of about a tile's size, with no overlap.
    pieces = [to_rgb(piece, 0) for strip in np.vsplit(records[0].pixels(), 3) for piece in np.hsplit(strip, 5)]
    bare, whole = race(lambda: list(map(detector.network, pieces)), lambda: detector.predict(records[0].path), rounds=3)
    command = [
        sys.executable,
        "-c",
        _PEAK,
        "predict",
        exported,
        records[0].path.parent,
        "--out",
        scratch / "frames_out",
    ]
    peak = int(
        subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
        .stdout.split("\n")[1]
        .split()[0]
    )

    # Each defect is looked for in the whole frame, and again in a small image cut out around it.
    results: dict[str, list[tuple[bool, bool]]] = {"small": [], "tile-crossing": []}
    for record in records:
        pixels = record.pixels()
        for box, in_frame in zip(record.boxes, _found(detector, pixels, record.boxes), strict=True):
            x, y = (max(0, int(centre) - WINDOW // 2) for centre in ((box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2))
            pair = _found(detector, pixels[y : y + WINDOW, x : x + WINDOW], [box], (x, y))[0], in_frame
            if (box.x1 - box.x0) * (box.y1 - box.y0) < SMALL_AREA:
                results["small"].append(pair)
            xs, ys = tiles[:, ::2], tiles[:, 1::2]
            if ((box.x0 < xs) & (xs < box.x1)).any() or ((box.y0 < ys) & (ys < box.y1)).any():
                results["tile-crossing"].append(pair)
    rows = [
        [
            "5120x2880 frame, file to boxes, against the bare network",
            f"{bare:.2f} s",
            f"{whole:.2f} s",
            f"{whole / bare:.2f}x the time",
            "1.3x at most",
        ],
        ["Peak memory of `cwcn predict` on such frames", "", f"{peak / 1e6:.2f} GB", "", "1.5 GB"],
    ]
    for kind, pairs in results.items():
        small, frame = 100 * np.mean(pairs, 0)
        measure = f"Recall of {len(pairs)} {kind} defects, against small images"
        rows.append([measure, f"{small:.1f}%", f"{frame:.1f}%", f"{frame - small:+.1f} points", "within 2"])
    return rows

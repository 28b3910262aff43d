"""Verdicts and boxes for files, folders, videos and watched folders, written as they come."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from ..core.io.files import PathLike, as_paths, atomic_open, claim_outputs, write_file
from ..core.io.images import encode, to_display
from ..core.io.sources import FrameSource
from ..core.reporting.drawing import class_colour, draw_boxes, drawable
from ..core.runtime.prediction import verdict_table
from ..data.formats.coco import PREDICTIONS_MARK
from ..data.records import xywh
from ..deploy.detector import DetectorSettings, Prediction
from .load import load
from .predict_labels import LabellingQueue

PREDICTIONS, VERDICTS, OVERLAYS, TO_LABEL = "predictions.json", "verdicts.csv", "overlays", "to_label"
COLUMNS = ("verdict", "label", "score", "defects", "calibrated")


def predict(
    model: PathLike,
    paths: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    overlays: bool = False,
    labels: str | None = None,
    label_count: int = 50,
    watch: float | None = None,
    flips: bool = False,
    overwrite: bool = False,
) -> Counter[str]:
    """Write verdicts.csv and predictions.json, and return how many images got each verdict.

    `labels` ("labelme" or "coco") also writes the `label_count` most uncertain images for correction.
    `watch` keeps reading the folders until no image has come for that many seconds, or until Ctrl-C.
    """
    folder = claim_outputs(out, [PREDICTIONS, VERDICTS, *[OVERLAYS] * overlays], overwrite)
    source = FrameSource(as_paths(paths), folder, watch)
    detector = load(model, flips=flips)
    settings = detector.settings
    to_label = LabellingQueue(folder / TO_LABEL, labels, label_count, settings) if labels else None
    with (
        _coco_stream(folder / PREDICTIONS, settings.classes) as coco,
        verdict_table(folder / VERDICTS, COLUMNS, source, settings.classes) as table,
    ):
        for frame, prediction in table.judge(detector.predict_pixels):
            label = prediction.defects[0].label if prediction.defects else ""
            table.write(
                frame, [prediction.verdict, label, prediction.score, len(prediction.defects), settings.calibrated]
            )
            coco.add(frame.name, prediction)
            if overlays:
                picture = overlay(frame.require_pixels(), prediction, settings)
                write_file(folder / OVERLAYS / f"{source.short_name(frame)}.jpg", encode(picture, ".jpg"))
            if to_label:
                to_label.offer(frame, prediction)
    if to_label:
        to_label.write()
    return table.counts


def overlay(pixels: np.ndarray, prediction: Prediction, settings: DetectorSettings) -> np.ndarray:
    marks = []
    for label, score, box in reversed(prediction.defects):
        index = settings.classes.index(label)
        marks.append((box, f"{drawable(label, index)} {score:.2f}", class_colour(index)))
    return draw_boxes(to_display(pixels, settings.white_level), marks)


class _CocoStream:
    """Appends to a COCO file's two lists without keeping either in memory."""

    def __init__(self, images: IO[str], annotations: IO[str], classes: Sequence[str]) -> None:
        self.images, self.annotations = images, annotations
        self.ids = {name: number for number, name in enumerate(classes, 1)}
        self.image_count = self.box_count = 0

    def add(self, name: str, prediction: Prediction) -> None:
        number = self.image_count + 1
        image = {"id": number, "file_name": name, "width": prediction.width, "height": prediction.height}
        boxes = [
            {"id": index, "image_id": number, "category_id": self.ids[label], "score": score, "iscrowd": 0}
            | {"bbox": (bbox := xywh(box)), "area": round(bbox[2] * bbox[3], 2)}
            for index, (label, score, box) in enumerate(prediction.candidates, self.box_count + 1)
        ]
        self.images.write("," * (number > 1) + json.dumps(image | {"verdict": prediction.verdict}))
        self.annotations.write("," * bool(boxes and self.box_count) + json.dumps(boxes)[1:-1])
        self.image_count, self.box_count = number, self.box_count + len(boxes)


@contextmanager
def _coco_stream(path: Path, classes: Sequence[str]) -> Iterator[_CocoStream]:
    with atomic_open(path, "utf-8") as file, tempfile.TemporaryFile("w+", dir=path.parent) as annotations:
        categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
        file.write(json.dumps({"info": {"description": PREDICTIONS_MARK}, "categories": categories})[:-1])
        file.write(', "images": [')
        yield _CocoStream(file, annotations, classes)
        file.write('], "annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
        file.write("]}\n")

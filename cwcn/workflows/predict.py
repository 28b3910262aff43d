"""Verdicts and boxes for files, folders, videos and watched folders, written as they come."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.io.files import PathLike, as_paths, atomic_open
from ..core.io.frames import Frame
from ..core.io.outputs import Output
from ..core.io.sources import OVERLAYS, VERDICT_TABLE, FrameSource
from ..core.runtime.part_table import PartTable
from ..core.runtime.prediction import Results, predict_frames
from ..data.formats.coco import PREDICTIONS_MARK
from ..data.records import xywh
from ..deploy.detector import Detector
from ..deploy.findings import UNKNOWN
from ..deploy.overlay import overlay
from ..deploy.rules_file import RulesLike
from ..deploy.verdicts import Prediction
from ..loading import load
from .predict_labels import LabellingQueue

PREDICTIONS = "predictions.json"


def predict(
    model: PathLike,
    paths: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    rules: RulesLike | None = None,
    overlays: bool = False,
    labels: str | None = None,
    label_count: int = 50,
    watch: float | None = None,
    flips: bool = False,
    overwrite: bool = False,
) -> Counter[str]:
    """Write verdicts.csv and predictions.json, and return how many images got each verdict.

    `rules` take the place of the stored ones. Where they name parts, parts.csv has each part's verdict.
    `labels` ("labelme" or "coco") also writes the `label_count` most uncertain images for correction.
    `watch` keeps reading the folders until no image has come for that many seconds, or until Ctrl-C.
    """
    source, detector = FrameSource(as_paths(paths), watch), load(model, flips=flips, rules=rules)
    to_label = LabellingQueue(Path(out), labels, label_count, detector.settings, bool(watch)) if labels else None
    return predict_frames(source, _Detections(out, detector, overlays, to_label), overwrite)


class _Detections(Results[Prediction]):
    table = Output(VERDICT_TABLE, rb"file,verdict,label,score,")
    columns = ("file", "verdict", "label", "score", "defects", "calibrated", "error", "reason", "size_mm", "part")
    others = (Output(PREDICTIONS, re.escape(PREDICTIONS_MARK).encode()),)

    def __init__(self, folder: PathLike, detector: Detector, overlays: bool, to_label: LabellingQueue | None) -> None:
        super().__init__(folder, detector)
        self.settings, self.to_label = detector.settings, to_label
        self.pictures = OVERLAYS if overlays else None
        rules = self.settings.acceptance
        self.parts = PartTable(self.folder, rules.part_of, rules.photographs) if rules.part else None

    def cells(self, result: Prediction) -> dict[str, Any]:
        return {
            "verdict": result.verdict,
            "label": result.defects[0].label if result.defects else "",
            "score": result.score,
            "defects": len(result.defects),
            "calibrated": self.settings.calibrated,
            "reason": result.reason,
            "size_mm": result.defects[0].size_mm if result.defects else None,
        }

    def draw(self, pixels: np.ndarray, result: Prediction) -> np.ndarray:
        return overlay(pixels, result, self.settings)

    def keep(self, frame: Frame, result: Prediction) -> dict[str, Any]:
        if self.to_label:
            self.to_label.offer(frame, result)
        image = {"file_name": frame.name, "width": result.width, "height": result.height, "verdict": result.verdict}
        unknown = [
            finding for finding in result.defects if finding.label == UNKNOWN and finding not in result.candidates
        ]
        return {"image": image, "boxes": [(*box, box in result.defects) for box in result.candidates + unknown]}

    def finish(self, kept: Callable[[], Iterable[Any]]) -> None:
        try:
            with atomic_open(self.folder / PREDICTIONS, "utf-8") as file:
                file.writelines(_coco_text(kept, self.settings.labels))
        finally:
            if self.to_label:
                self.to_label.write()


def _coco_text(kept: Callable[[], Iterable[Any]], classes: Sequence[str]) -> Iterator[str]:
    """A COCO file in pieces, so that neither of its lists is ever in memory."""
    ids, box_ids = {name: number for number, name in enumerate(classes, 1)}, itertools.count(1)
    yield '{"info": ' + json.dumps({"description": PREDICTIONS_MARK}) + ', "images": ['
    for image_id, entry in enumerate(kept(), 1):
        yield "," * (image_id > 1) + json.dumps({"id": image_id, **entry["image"]})
    yield '], "annotations": ['
    separator = ""
    for image_id, entry in enumerate(kept(), 1):
        annotations = []
        for label, score, corners, size_mm, is_defect in entry["boxes"]:
            category = ids.setdefault(label, len(ids) + 1)  # a watch may have begun with another model
            box_id, bbox = next(box_ids), xywh(corners)
            annotation = {"id": box_id, "image_id": image_id, "category_id": category, "score": score, "iscrowd": 0}
            annotation |= {"bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "defect": is_defect}
            annotations.append(annotation | ({} if size_mm is None else {"size_mm": size_mm}))
        if annotations:
            yield separator + json.dumps(annotations)[1:-1]  # without the brackets; far faster than box by box
            separator = ","
    yield '], "categories": ' + json.dumps([{"id": number, "name": name} for name, number in ids.items()]) + "}\n"

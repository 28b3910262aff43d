"""COCO average precision, overall and by class, size and scene, on the 0-100 scale."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..data.records import Dataset, Record, xywh
from ..deploy.verdicts import Prediction


def coco_results(dataset: Dataset, predictions: Sequence[Prediction]) -> list[dict[str, Any]]:
    """A COCO results list in the data's own ids. Classes that the data does not name have no id and are left out."""
    ids = dataset.category_ids
    return [
        {"image_id": record.image_id, "category_id": ids[label], "bbox": xywh(box), "score": score}
        for record, prediction in zip(dataset.records, predictions, strict=True)
        for label, score, box, _ in prediction.candidates
        if label in ids
    ]


def average_precision(records: Sequence[Record], predictions: Sequence[Prediction]) -> dict[str, Any]:
    """An AP is None where there is no box to find. Classes are matched by name."""
    classes = sorted({label for record in records for label in record.labels})
    precision = _precision(records, predictions, classes)
    metrics: dict[str, Any] = {
        "AP": _mean(precision[..., 0]),
        "AP50": _mean(precision[0, ..., 0]),
        "AP75": _mean(precision[5, ..., 0]),
        **{name: _mean(precision[..., size]) for size, name in enumerate(("APs", "APm", "APl"), 1)},
        "AP_by_class": {name: _mean(precision[:, :, index, 0]) for index, name in enumerate(classes)},
        "AP50_by_class": {name: _mean(precision[0, :, index, 0]) for index, name in enumerate(classes)},
        "AP_by_scene": {},
        "precision_by_recall": {name: precision[0, ::5, k, 0].round(3).tolist() for k, name in enumerate(classes)},
    }
    for scene in sorted({record.scene for record in records} - {""}):
        shown = [index for index, record in enumerate(records) if record.scene == scene]
        inside = _precision([records[index] for index in shown], [predictions[index] for index in shown], classes)
        metrics["AP_by_scene"][scene] = _mean(inside[..., 0])
    return metrics


def _mean(precision: np.ndarray) -> float | None:
    defined = precision[precision > -1]
    return round(100 * float(defined.mean()), 3) if defined.size else None


def _precision(records: Sequence[Record], predictions: Sequence[Prediction], classes: list[str]) -> np.ndarray:
    """(IoU thresholds, recalls, classes, sizes); -1 where undefined. The ground truth is built afresh each time."""
    if not classes:
        return np.full((10, 101, 0, 4), -1.0)
    index = {name: number for number, name in enumerate(classes)}
    truth, found = [], []
    for image, (record, prediction) in enumerate(zip(records, predictions, strict=True)):
        for box in record.boxes:
            # A region to ignore that names no real class applies to them all.
            for category in [index[box.label]] if box.label in index else index.values():
                truth.append(_annotation(image, category, box.corners, box.area, iscrowd=int(box.crowd)))
        for label, score, corners, _ in prediction.candidates:
            if label in index:
                found.append(_annotation(image, index[label], corners, None, score=score))
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            _index(truth, len(records), len(classes)), _index(found, len(records), len(classes)), "bbox"
        )
        evaluation.params.maxDets = [max(100, *(len(record.boxes) * 2 for record in records))]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation.eval["precision"][..., 0]


def _annotation(image: int, category: int, corners: Sequence[float], area: float | None, **more: Any) -> dict[str, Any]:
    bbox = xywh(corners)
    return {"image_id": image, "category_id": category, "bbox": bbox, "area": area or bbox[2] * bbox[3], **more}


def _index(annotations: list[dict[str, Any]], images: int, classes: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(images)],
        "categories": [{"id": number} for number in range(classes)],
        # From 1: pycocotools reads a match with id 0 as no match.
        "annotations": [{"id": number, **annotation} for number, annotation in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco

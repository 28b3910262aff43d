"""Matching the boxes that count in verdicts against the labels: confusions, misses and false alarms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.records import Record, corner_array
from ..deploy.boxes import iou
from ..deploy.verdicts import Prediction

MATCH_IOU = 0.3  # loose, since the question is whether the defect was noticed


class Mistake(NamedTuple):
    record: Record
    label: str
    box: Sequence[float]
    score: float  # for a miss, that of the best candidate on the defect


class Mistakes(NamedTuple):
    confusion: np.ndarray  # (K + 1, K + 1): true by predicted; the last row and column stand for nothing
    misses: list[Mistake]  # worst first
    false_alarms: list[Mistake]


def find_mistakes(records: Sequence[Record], predictions: Sequence[Prediction], classes: list[str]) -> Mistakes:
    confusion = np.zeros((len(classes) + 1,) * 2, int)
    misses, false_alarms = [], []
    for record, prediction in zip(records, predictions, strict=True):
        found = np.array([detection.box for detection in prediction.candidates]).reshape(-1, 4)
        hits = iou(corner_array(record.boxes), found) >= MATCH_IOU  # (boxes, candidates), best candidate first
        for box, row in zip(record.boxes, hits, strict=True):
            if box.crowd:
                continue
            best = prediction.candidates[row.argmax()] if row.any() else None
            if best and row.argmax() < len(prediction.defects):
                confusion[classes.index(box.label), classes.index(best.label)] += 1
            else:
                confusion[classes.index(box.label), -1] += 1
                misses.append(Mistake(record, box.label, box.corners, best.score if best else 0.0))
        for detection, explained in zip(prediction.defects, hits.any(0), strict=False):
            if not explained:
                confusion[-1, classes.index(detection.label)] += 1
                false_alarms.append(Mistake(record, detection.label, detection.box, detection.score))
    return Mistakes(confusion, sorted(misses, key=lambda m: m.score), sorted(false_alarms, key=lambda m: -m.score))

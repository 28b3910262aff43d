"""Matching the boxes that count in verdicts against the labels: confusions, misses and false alarms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.records import Record, corner_array
from ..deploy.boxes import iou, share_of_smaller
from ..deploy.findings import UNKNOWN, Detection
from ..deploy.verdicts import Prediction

MATCH_IOU = 0.3  # loose, since the question is whether the defect was noticed


class Mistake(NamedTuple):
    record: Record
    finding: Detection  # for a miss, the labelled defect with the best score that was found on it


class Mistakes(NamedTuple):
    confusion: np.ndarray  # (K + 1, K + 1): true by predicted; the last row and column stand for nothing
    misses: list[Mistake]  # worst first
    false_alarms: list[Mistake]


def find_mistakes(records: Sequence[Record], predictions: Sequence[Prediction], classes: list[str]) -> Mistakes:
    confusion = np.zeros((len(classes) + 1,) * 2, int)
    misses, false_alarms = [], []
    for record, prediction in zip(records, predictions, strict=True):
        shown = prediction.defects + prediction.allowed
        hits, faint_hits = _hits(record, shown), _hits(record, prediction.candidates)
        for box, row, faint_row in zip(record.boxes, hits, faint_hits, strict=True):
            if box.crowd:
                continue
            confusion[classes.index(box.label), classes.index(shown[row.argmax()].label) if row.any() else -1] += 1
            if not row.any():
                score = prediction.candidates[faint_row.argmax()].score if faint_row.any() else 0.0
                misses.append(Mistake(record, Detection(box.label, score, box.corners)))
        for finding, explained in zip(prediction.defects, hits.any(0), strict=False):
            if not explained:
                confusion[-1, classes.index(finding.label)] += 1
                false_alarms.append(Mistake(record, finding))
    misses.sort(key=lambda mistake: mistake.finding.score)
    return Mistakes(confusion, misses, sorted(false_alarms, key=lambda mistake: -mistake.finding.score))


def _hits(record: Record, findings: Sequence[Detection]) -> np.ndarray:
    """(boxes, findings). An unknown finding is made of whole patches, so it need only lie on the defect."""
    labelled, found = corner_array(record.boxes), np.array([each.box for each in findings]).reshape(-1, 4)
    is_unknown = np.array([each.label == UNKNOWN for each in findings], bool)
    return np.where(is_unknown, share_of_smaller(labelled, found), iou(labelled, found)) >= MATCH_IOU

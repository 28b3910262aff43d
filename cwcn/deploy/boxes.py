"""Detections as arrays, and reducing many overlapping candidates to one box a defect."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np


class Found(NamedTuple):
    boxes: np.ndarray  # (M, 4): x0, y0, x1, y1
    scores: np.ndarray  # (M,)
    classes: np.ndarray  # (M,)

    def take(self, which: np.ndarray) -> "Found":
        return Found(self.boxes[which], self.scores[which], self.classes[which])

    def best(self, most: int) -> "Found":
        return self.take(np.argsort(-self.scores, kind="stable")[:most])


def concatenate(parts: Sequence[Found]) -> Found:
    return Found(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]).clip(0) * (boxes[:, 3] - boxes[:, 1]).clip(0)


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(M, N) shared areas of boxes (M, 4) and (N, 4)."""
    across = np.minimum.outer(first[:, 2], second[:, 2]) - np.maximum.outer(first[:, 0], second[:, 0])
    down = np.minimum.outer(first[:, 3], second[:, 3]) - np.maximum.outer(first[:, 1], second[:, 1])
    return np.maximum(across, 0) * np.maximum(down, 0)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = intersection(first, second)
    return shared / np.maximum(np.add.outer(area(first), area(second)) - shared, 1e-9)


def share_of_smaller(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(M, N): how much of the smaller of two boxes lies in the other."""
    return intersection(first, second) / np.minimum.outer(area(first), area(second)).clip(1e-9)


def suppress(found: Found, overlap: float, vote_overlap: float, most: int) -> Found:
    """Non-maximum suppression within each class. Each kept box then becomes the weighted mean of its near twins."""
    rectangles = np.concatenate([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]], 1).astype(np.float64)
    indices = cv2.dnn.NMSBoxesBatched(rectangles, found.scores, found.classes.astype(np.int32), 0.0, overlap)  # type: ignore[arg-type]
    kept = found.take(np.asarray(indices, np.int64).reshape(-1)[:most])
    if not vote_overlap:
        return kept
    voted = np.empty_like(kept.boxes)
    for label in np.unique(kept.classes):  # by class, since all pairs would cost more than the suppression does
        own, voters = kept.classes == label, found.take(found.classes == label)
        weights = (iou(kept.boxes[own], voters.boxes) >= vote_overlap) * voters.scores**2
        voted[own] = np.einsum("kc,xc->kx", weights, voters.boxes.T.copy()) / weights.sum(1, keepdims=True)
    return kept._replace(boxes=voted)

"""What a data set holds, for people: counts by class and scene, and crops of its boxes."""

from collections import Counter

import numpy as np

from ..core.io.images import choose_white_level, to_display
from ..core.reporting.drawing import class_colour, crop_around, draw_boxes, drawable
from ..data.records import Dataset

CROPS_A_CLASS, CROP_SIZE = 10, 120


def count_table(dataset: Dataset) -> tuple[list[str], list[list[object]]]:
    """Boxes and images by class, and the images by scene."""
    scenes, boxes = sorted({record.scene for record in dataset.records} - {""}), dataset.box_counts
    images = Counter((label, record.scene) for record in dataset.records for label in record.labels or ["(good parts)"])
    rows: list[list[object]] = [
        [label, boxes[label], sum(images[label, scene] for scene in ["", *scenes]), *(images[label, s] for s in scenes)]
        for label in sorted({label for label, _ in images}, key=lambda label: (label not in boxes, label))
    ]
    return ["Class", "Boxes", "Images", *scenes], rows


def class_crops(dataset: Dataset, captions: bool = False) -> list[list[np.ndarray]]:
    """For each class, crops of boxes from all over the data set."""
    white_level, rows = choose_white_level(record.facts for record in dataset.records), []
    for index, label in enumerate(dataset.classes):
        boxes = [(record, box) for record in dataset.records for box in record.defects if box.label == label]
        row = [
            crop_around(to_display(record.pixels(), white_level), box.corners, class_colour(index), CROP_SIZE)
            for record, box in boxes[:: max(1, len(boxes) // CROPS_A_CLASS)][:CROPS_A_CLASS]
        ]
        blank = np.full((CROP_SIZE, CROP_SIZE, 3), 255, np.uint8)
        title = draw_boxes(blank, [((0, 70, CROP_SIZE, 70), drawable(label, index), class_colour(index))])
        rows.append([title, *row] if captions else row)
    return rows

"""A prediction, drawn on its picture."""

import numpy as np

from ..core.io.images import to_display
from ..core.reporting.drawing import class_colour, draw_boxes, drawable
from .settings import DetectorSettings
from .verdicts import Prediction


def overlay(pixels: np.ndarray, prediction: Prediction, settings: DetectorSettings) -> np.ndarray:
    marks = []
    for label, score, box in reversed(prediction.defects):
        index = settings.classes.index(label)
        marks.append((box, f"{drawable(label, index)} {score:.2f}", class_colour(index)))
    return draw_boxes(to_display(pixels, settings.white_level), marks)

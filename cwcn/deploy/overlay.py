"""A prediction, drawn on its picture."""

import numpy as np

from ..core.io.images import resize, to_display
from ..core.reporting.drawing import class_colour, draw_boxes, draw_heat, draw_verdict, draw_zones, drawable
from .findings import Detection
from .settings import DetectorSettings
from .verdicts import Prediction

_ALLOWED_COLOUR = "#b8c0cc"


def overlay(pixels: np.ndarray, prediction: Prediction, settings: DetectorSettings) -> np.ndarray:
    """(H, W, 3) uint8: the heat map, the ignore zones, the findings, and the verdict in a corner."""
    picture = to_display(pixels, settings.white_level)
    if prediction.heat is not None:
        picture = draw_heat(picture, resize(prediction.heat.astype(np.float32), *picture.shape[1::-1]))
    marks = [(each.box, f"{_caption(each, settings)} allowed", _ALLOWED_COLOUR) for each in prediction.allowed]
    for each in reversed(prediction.defects):
        marks.append((each.box, _caption(each, settings), class_colour(settings.labels.index(each.label))))
    picture = draw_boxes(draw_zones(picture, settings.acceptance.ignore), marks)
    return draw_verdict(picture, prediction.verdict, prediction.picture_fault.removeprefix("the picture is "))


def _caption(finding: Detection, settings: DetectorSettings) -> str:
    return f"{drawable(finding.label, settings.labels.index(finding.label))} {finding.score_and_size()}"

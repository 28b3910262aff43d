"""Grades for files, folders, videos and watched folders, written as they come."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from cwcn.core.errors import require
from cwcn.core.io.files import PathLike, as_paths
from cwcn.core.io.images import to_display
from cwcn.core.io.outputs import Output
from cwcn.core.io.sources import GRADE_TABLE, HEAT_MAPS, FrameSource
from cwcn.core.reporting.drawing import draw_heat
from cwcn.core.runtime.prediction import Results, predict_frames

from ..deploy.grader import NO_HEAT_MAPS, Grade, Grader
from ..loading import load


def predict(
    model: PathLike,
    paths: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    heatmaps: bool = False,
    watch: float | None = None,
    overwrite: bool = False,
) -> Counter[str]:
    """Write predictions.csv, and return how many images got each verdict.

    `watch` keeps reading the folders until no image has come for that many seconds, or until Ctrl-C.
    """
    source, grader = FrameSource(as_paths(paths), watch), load(model)
    require(grader.can_explain or not heatmaps, NO_HEAT_MAPS)
    return predict_frames(source, _Grades(out, grader, heatmaps), overwrite)


class _Grades(Results[Grade]):
    table = Output(GRADE_TABLE, rb"file,label,confidence,verdict,")

    def __init__(self, folder: PathLike, grader: Grader, heatmaps: bool) -> None:
        super().__init__(folder, grader)
        self.grader, self.pictures = grader, HEAT_MAPS if heatmaps else None
        by_class = [f"p_{name}" for name in grader.settings.classes]
        self.columns = ["file", "label", "confidence", "verdict", "reason", *by_class, "error"]

    def cells(self, result: Grade) -> dict[str, Any]:
        return vars(result) | {f"p_{name}": value for name, value in result.probabilities.items()}

    def draw(self, pixels: np.ndarray, result: Grade) -> np.ndarray:
        picture = to_display(pixels, self.grader.settings.white_level)
        return draw_heat(picture, self.grader.heat_map(pixels, result.label))

"""Grades for files, folders, videos and watched folders, written as they come."""

from collections import Counter
from collections.abc import Sequence

from cwcn.core.errors import require
from cwcn.core.io.files import PathLike, as_paths, claim_outputs, write_file
from cwcn.core.io.images import encode, to_display
from cwcn.core.io.sources import FrameSource
from cwcn.core.reporting.drawing import draw_heat
from cwcn.core.runtime.prediction import verdict_table

from .load import load

PREDICTIONS, HEAT_MAPS = "predictions.csv", "heatmaps"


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
    folder = claim_outputs(out, [PREDICTIONS, *[HEAT_MAPS] * heatmaps], overwrite)
    source, grader = FrameSource(as_paths(paths), folder, watch), load(model)
    require(grader.can_explain or not heatmaps, "heat maps need the run folder, not an exported file")
    classes = grader.settings.classes
    columns = ["label", "confidence", "verdict", "reason", *(f"p_{name}" for name in classes)]
    with verdict_table(folder / PREDICTIONS, columns, source, classes) as table:
        for frame, grade in table.judge(grader.predict_pixels):
            table.write(
                frame, [grade.label, grade.confidence, grade.verdict, grade.reason, *grade.probabilities.values()]
            )
            if heatmaps:
                pixels = frame.require_pixels()
                picture = draw_heat(
                    to_display(pixels, grader.settings.white_level), grader.heat_map(pixels, grade.label)
                )
                write_file(folder / HEAT_MAPS / f"{source.short_name(frame)}.jpg", encode(picture, ".jpg"))
    return table.counts

"""Scoring a model on labelled data."""

from typing import Any

from ..core.io.files import PathLike, claim_outputs, write_file, write_json
from ..core.runs.folder import METRICS, REPORT
from ..data.reading import read_dataset
from ..data.records import Dataset
from ..evaluation.assessment import Assessment
from ..evaluation.coco import coco_results
from ..evaluation.held_out import check_held_out
from .load import open_model, with_flips

RESULTS = "coco_results.json"


def evaluate(
    model: PathLike,
    data: PathLike | Dataset,
    *,
    images: PathLike | None = None,
    good: PathLike | None = None,
    out: PathLike | None = None,
    flips: bool = False,
    allow_training_images: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a run folder or an exported file. With `out`, also write the metrics, the COCO results and a report."""
    folder = claim_outputs(out, (METRICS, RESULTS, REPORT), overwrite) if out else None
    dataset = data if isinstance(data, Dataset) else read_dataset(data, images, good, "test")
    detector, header = open_model(model)
    check_held_out(dataset, detector.settings.classes, [] if allow_training_images else header["training_images"])
    assessment = Assessment.of(with_flips(detector, flips), dataset)
    if folder:
        write_json(folder / RESULTS, coco_results(dataset, assessment.predictions), indent=None)
        write_file(folder / REPORT, assessment.report(f"{model} on {dataset.source}").html())
        write_json(folder / METRICS, assessment.metrics)
    return assessment.metrics

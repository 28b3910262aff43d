"""Scoring a model on labelled data."""

from typing import Any

from ..core.errors import require
from ..core.io.files import PathLike, json_text
from ..core.io.outputs import Output, claim_folder, write_files
from ..core.reporting.report import REPORT, REPORT_OUTPUT
from ..core.runs.folder import METRICS
from ..core.runs.writer import COCO_RESULTS
from ..data.reading import read_dataset
from ..data.records import Dataset
from ..deploy.rules_file import RulesLike
from ..evaluation.assessment import Assessment
from ..evaluation.coco import coco_results
from ..evaluation.held_out import check_held_out
from ..evaluation.labelled_parts import with_names
from ..inspector import open_inspector
from ..loading import load
from ..station.comparison import compare_models
from ..station.database import is_station

_OUTPUTS = (REPORT_OUTPUT, Output(METRICS, rb'"AP_by_class"'), Output(COCO_RESULTS))


def evaluate(
    model: PathLike,
    data: PathLike | Dataset,
    *,
    images: PathLike | None = None,
    good: PathLike | None = None,
    out: PathLike | None = None,
    rules: RulesLike | None = None,
    flips: bool = False,
    allow_training_images: bool = False,
    against: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a run folder or an exported file. With `out`, also write the metrics, the COCO results and a report.

    On a station's folder, it compares the model with the one that ran there last, or with the one `against`.
    """
    if not isinstance(data, Dataset) and is_station(data):
        require(
            not (images or good or flips or allow_training_images),
            "--images, --good, --flips and --allow-training-images do not go with a station's folder",
        )
        return compare_models(open_inspector, model, data, against, rules, out, overwrite)
    require(not against, "--against goes with a station's folder")
    folder = claim_folder(out, _OUTPUTS, overwrite) if out else None
    detector = load(model, flips=flips, rules=rules)
    dataset = data if isinstance(data, Dataset) else read_dataset(data, images, good, "test")
    dataset = with_names(dataset, detector.settings.acceptance)
    check_held_out(dataset, detector.settings.classes, [] if allow_training_images else detector.origin.training_images)
    assessment = Assessment.of(detector, dataset)
    if folder:
        files = {
            REPORT: assessment.report(f"{model} on {dataset.source}").html(),
            METRICS: json_text(assessment.metrics),
            COCO_RESULTS: json_text(coco_results(dataset, assessment.predictions), indent=None),
        }
        write_files(folder, files)
    return assessment.metrics

"""Scoring a model on class folders."""

from typing import Any

from cwcn.core.errors import require
from cwcn.core.io.files import PathLike, json_text
from cwcn.core.io.outputs import Output, claim_folder, write_files
from cwcn.core.reporting.report import REPORT, REPORT_OUTPUT
from cwcn.core.runs.folder import METRICS, refuse_shared_images
from cwcn.station.comparison import compare_models
from cwcn.station.database import is_station

from ..data.folders import read_class_folders, require_known
from ..evaluation.assessment import Assessment
from ..inspector import open_inspector
from ..loading import load


def evaluate(
    model: PathLike,
    data: PathLike,
    *,
    out: PathLike | None = None,
    allow_training_images: bool = False,
    against: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a run folder or an exported file. With `out`, also write metrics.json and report.html.

    On a station's folder, it compares the model with the one that ran there last, or with the one `against`.
    """
    if is_station(data):
        require(not allow_training_images, "--allow-training-images does not go with a station's folder")
        return compare_models(open_inspector, model, data, against, None, out, overwrite)
    require(not against, "--against goes with a station's folder")
    folder = claim_folder(out, (REPORT_OUTPUT, Output(METRICS, rb'"calibration_error"')), overwrite) if out else None
    examples = read_class_folders(data)
    grader = load(model)
    require_known(examples, grader.settings.classes, data)
    if not allow_training_images:
        tested = ((example.name, example.facts.digest) for example in examples)
        refuse_shared_images(grader.origin.training_images, tested)
    assessment = Assessment.of(grader, examples)
    if folder:
        report = assessment.report(f"{model} on {data}")
        write_files(folder, {REPORT: report.html(), METRICS: json_text(assessment.metrics)})
    return assessment.metrics

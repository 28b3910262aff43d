"""Scoring a model on class folders."""

from typing import Any

from cwcn.core.io.files import PathLike, claim_outputs, write_file, write_json
from cwcn.core.runs.folder import METRICS, REPORT, refuse_shared_images

from ..data.folders import read_class_folders, require_known
from ..evaluation.assessment import Assessment
from .load import open_model


def evaluate(
    model: PathLike,
    data: PathLike,
    *,
    out: PathLike | None = None,
    allow_training_images: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a run folder or an exported file. With `out`, also write metrics.json and report.html."""
    folder = claim_outputs(out, (METRICS, REPORT), overwrite) if out else None
    examples = read_class_folders(data)
    grader, header = open_model(model)
    require_known(examples, grader.settings.classes, data)
    if not allow_training_images:
        refuse_shared_images(header["training_images"], ((example.name, example.facts.digest) for example in examples))
    assessment = Assessment.of(grader, examples)
    if folder:
        write_file(folder / REPORT, assessment.report(f"{model} on {data}").html())
        write_json(folder / METRICS, assessment.metrics)
    return assessment.metrics

"""What a run's report says of its training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from ..core.io.images import rescale
from ..core.reporting.rates import describe_rate
from ..core.reporting.report import THUMBNAIL, Report
from ..core.runs.folder import Run
from ..data.records import Dataset, Record
from ..deploy.detector import Detector
from ..deploy.overlay import overlay
from ..evaluation.assessment import Assessment
from ..evaluation.data_summary import class_crops, count_table
from ..loading import DETECTOR
from ..modeling.good_parts import FOLDS


def describe_training(metrics: Mapping[str, Any]) -> list[str]:
    """For the terminal too."""
    lines, good = [], metrics.get("good_parts")
    if metrics["classes"]:
        lines.append(f"Trained {', '.join(metrics['classes'])} in {metrics['steps']} steps.")
    if not good:
        return [
            *lines,
            "It has no model of good parts, so it passes kinds of defect that it was not shown: add --good DIR.",
        ]
    lines.append(f"Learnt what is normal from {good['images']} good images of about {good['parts']} parts.")
    lines.append(f"Expected share of good images stopped: {describe_rate(good['expected_stopped'])}.")
    if good["parts"] < FOLDS:
        lines.append(f"With fewer than {FOLDS} different parts that is too hopeful; add more.")
    names = ", ".join(Path(each["file"]).name for each in good["most_unusual"][:3])
    return [*lines, f"Check that the most unusual good images are really good: {names}, and others in the report."]


def show_unusual_good_parts(
    report: Report, good: Mapping[str, Any], records: Sequence[Record], detector: Detector
) -> None:
    by_path, pictures = {str(record.path): record for record in records}, []
    for each in good["most_unusual"]:
        if record := by_path.get(each["file"]):
            pixels = record.pixels()
            picture = overlay(pixels, detector.predict_pixels(pixels, record.path), detector.settings)
            pictures.append(
                (rescale(picture, THUMBNAIL / max(picture.shape)), f"{each['score']:.2f}: {record.path.name}")
            )
    advice = "One image of each part, the oddest first. If one is not good, take it out and train again."
    report.gallery("The most unusual good images", pictures, advice)


def compare_old_classes(source: Run, after: Assessment, report: Report) -> dict[str, Any]:
    before = Assessment.of(DETECTOR.load(source.folder), after.dataset).metrics["AP_by_class"]
    now = after.metrics["AP_by_class"]
    change = {name: {"before": before[name], "after": now[name]} for name in source.classes if name in now}
    rows = [[name, ap["before"], ap["after"], ap["after"] - ap["before"]] for name, ap in change.items()]
    report.table("What the old classes lost or gained", ["Class", "AP before", "AP after", "Change"], rows)
    return change


def show_training(report: Report, cfg: CfgNode, dataset: Dataset, metrics: Mapping[str, Any]) -> None:
    report.table("Training data", *count_table(dataset))
    rows = zip(dataset.classes, class_crops(dataset), strict=True)
    report.gallery("Training examples", [(crop, label) for label, crops in rows for crop in crops[:4]])
    facts = {"Steps": metrics["steps"], "Seed": cfg.SEED, "Input scale": f"{cfg.INPUT.SCALE:g}"}
    report.facts("Training", facts | {"Device": f"{cfg.MODEL.DEVICE}, {cfg.SOLVER.PRECISION}"})

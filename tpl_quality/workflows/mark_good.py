"""Saying which of a run's classes are good, with no training."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import yaml

from cwcn.core.errors import require, require_choice
from cwcn.core.io.files import PathLike, clean_name
from cwcn.core.reporting.report import REPORT, Report
from cwcn.core.runs.folder import CONFIG, Run
from cwcn.core.runs.header import read_settings
from cwcn.core.runs.writer import RunContents, RunWriter

from ..data.sample import CALIBRATION, unpack
from ..deploy.grader import TASK, Grader, GraderSettings
from ..evaluation.assessment import NOT_TESTED, SCORED_ON_CALIBRATION, Assessment
from ..networks import build_grader, load_model


def mark_good(run: PathLike, classes: str | Sequence[str], *, out: PathLike, overwrite: bool = False) -> Run:
    """Write a copy of `run` in which just these classes get the verdict OK. Later steps keep the choice."""
    source = Run.open(run, TASK)
    good = _named_classes(source, [classes] if isinstance(classes, str) else classes)
    files = {name: source.file(name).read_bytes() for name in source.manifest["files"]}
    config = yaml.safe_load(files[CONFIG])
    config["QUALITY"]["GOOD_CLASSES"] = good
    files[CONFIG] = yaml.safe_dump(config).encode()
    asked = source.manifest["settings"] | {"QUALITY.GOOD_CLASSES": good}
    with RunWriter(out, TASK, asked, files, [source.folder], overwrite=overwrite) as writer:
        settings = read_settings(GraderSettings, source.manifest, source.folder)
        grader = build_grader(load_model(source)[1], replace(settings, good_classes=good))
        metrics, report = _scores(grader, source, str(out))
        metrics |= {key: value for key, value in source.metrics.items() if key == "novelty_caveat"}
        training_images = source.manifest["training_images"]
        return writer.finish(
            RunContents(asdict(grader.settings), files, training_images, metrics, {REPORT: report.html()})
        )


def _named_classes(source: Run, names: Sequence[str]) -> list[str]:
    require(names, f"name the good classes, of {', '.join(source.classes)}")
    spellings = {name.casefold(): name for name in source.classes}
    wanted = [spellings.get(clean_name(name).casefold(), name) for name in names]
    for name in wanted:
        require_choice("a good class", name, source.classes)
    return [name for name in source.classes if name in wanted]


def _scores(grader: Grader, source: Run, title: str) -> tuple[dict[str, Any], Report]:
    remarks = [f"The verdict is OK for {', '.join(grader.settings.good_classes)}."]
    held_out = unpack(source.file(CALIBRATION))
    if not held_out:
        return {"remarks": remarks}, Report(title, *remarks, NOT_TESTED)
    remarks.append(SCORED_ON_CALIBRATION)
    assessment = Assessment.of(grader, held_out, len(source.classes))
    return assessment.metrics | {"remarks": remarks, "scored_on": "calibration"}, assessment.report(title, *remarks)

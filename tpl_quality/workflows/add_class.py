"""Learning a new class from a few images, by two-stage rehearsal."""

from collections.abc import Sequence
from typing import Any

from detectron2.config import CfgNode

from cwcn.core.engine.config import Overrides
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike
from cwcn.core.reporting.report import Report
from cwcn.core.runs.folder import Run

from ..data.folders import Example, class_counts, read_class_folders
from ..data.sample import CALIBRATION, REHEARSAL, bounded, in_domain, unpack
from ..deploy.grader import Grader
from ..evaluation.assessment import Assessment, recall_table
from ..modeling.two_stage import TwoStages
from ..training.builders import configure, open_source
from ..training.job import Job
from .load import load
from .train import split_calibration


def add_class(
    run: PathLike,
    data: PathLike,
    *,
    out: PathLike,
    val: PathLike | None = None,
    recipe: PathLike = "default",
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    overrides: Overrides = None,
) -> Run:
    """`data` holds a folder for each new class, and may hold more images of old ones. The old data is not needed."""
    cfg, chosen = configure("add_class", recipe, {"OUTPUT_DIR": out, "SEED": seed, "MODEL.WEIGHTS": run}, overrides)
    source = open_source(cfg, chosen)
    return adding_job(cfg, source, read_class_folders(data), read_class_folders(val) if val else None).run(
        resume, overwrite
    )


def adding_job(cfg: CfgNode, source: Run, given: list[Example], val: list[Example] | None) -> Job:
    settings, counts = cfg.QUALITY.ADD_CLASS, class_counts(given)
    new = [name for name in counts if name not in source.classes]
    require(new, f"{source.folder} already knows {', '.join(counts)}; the new class needs a folder with a new name")
    spellings = {name.casefold(): name for name in source.classes}
    for name in new:
        require(
            name.casefold() not in spellings,
            f"{name} and the known class {spellings.get(name.casefold())} differ only in case",
        )
    carried, held = unpack(source.file(REHEARSAL)), unpack(source.file(CALIBRATION))
    known = {example.facts.digest: example.label for example in [*carried, *held]}
    for example in given:
        old = known.get(example.facts.digest, example.label)
        require(old == example.label, f"{example.name} is an image that {source.folder} learnt as {old}; take it out")
    given = in_domain([e for e in given if e.facts.digest not in known], max(example.domain for example in carried))
    training, calibration = split_calibration(cfg, given, source)
    rehearse = max(counts[name] for name in new) if settings.REHEARSE < 0 else settings.REHEARSE
    rehearsed = bounded(carried, rehearse, max(cfg.SEED, 0)) if rehearse else carried
    job = Job(
        cfg, [*source.classes, *new], rehearsed + training, carried + training, held + calibration, given, val, source
    )
    job.hooks = lambda model: [TwoStages(model, round(settings.HEAD_SHARE * cfg.SOLVER.MAX_ITER), settings.SECOND_LR)]
    job.describe = lambda grader, metrics, report: compare_recall(
        source, grader, val or held + calibration, metrics, report
    )
    return job


def compare_recall(
    source: Run, grader: Grader, examples: Sequence[Example], metrics: dict[str, Any], report: Report
) -> None:
    """Recall by class before and after, on the same images. None where a class is unknown or has no such image."""
    old = [example for example in examples if example.label in source.classes]
    before = Assessment.of(load(source.folder), old).metrics["recall"] if old else {}
    after = Assessment.of(grader, examples).metrics["recall"] if examples else {}
    change = {name: {"before": before.get(name), "after": after.get(name)} for name in grader.settings.classes}
    metrics["recall_change"] = change
    note = "n/a: the class was unknown, or none of its images is held out; give --val DIR to measure it."
    report.table("Recall before and after", *recall_table(change), note, first=True)

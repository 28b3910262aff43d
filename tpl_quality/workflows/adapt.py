"""Moving a model to a new geometry from a few images, with the paper's baselines."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from cwcn.core.engine.config import Overrides
from cwcn.core.errors import require, require_choice
from cwcn.core.io.files import PathLike
from cwcn.core.reporting.report import Report
from cwcn.core.runs.folder import Run

from ..data.folders import Example, class_counts, class_folders, read_class_folders, read_unlabelled, require_known
from ..data.pairing import TargetPairing
from ..data.sample import CALIBRATION, REHEARSAL, in_domain, unpack, without
from ..deploy.grader import Grader
from ..modeling.dann import DomainAdversary
from ..training.builders import configure, open_source
from ..training.job import Job
from ..training.read_out import LEAST_CALIBRATION_IMAGES
from .add_class import compare_recall
from .train import split_calibration

METHODS = {
    "dann": "DANN",
    "joint": "Control: lambda = 0",
    "finetune": "Baseline 1: fine-tuned on the shots",
    "zero_shot": "Baseline 2: not adapted",
    "target_only": "Baseline 3: the shots alone",
}


def adapt(
    run: PathLike,
    data: PathLike,
    *,
    out: PathLike,
    source: PathLike | None = None,
    unlabelled: PathLike | None = None,
    val: PathLike | None = None,
    method: str | None = None,
    recipe: PathLike = "default",
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    overrides: Overrides = None,
) -> Run:
    """`data` holds a few target images a class, or, with no class folders, unlabelled target images.

    `source` holds the old geometry's class folders; without it, the run's own sample stands in.
    """
    given: dict[str, Any] = {"OUTPUT_DIR": out, "SEED": seed, "MODEL.WEIGHTS": run}
    given |= {"QUALITY.ADAPT.SOURCE": source, "QUALITY.ADAPT.UNLABELLED": unlabelled, "QUALITY.ADAPT.METHOD": method}
    cfg, chosen = configure("adapt", recipe, given, overrides)
    origin = open_source(cfg, chosen)
    return adapting_job(cfg, origin, *read_domains(cfg, data), read_class_folders(val) if val else None).run(
        resume, overwrite
    )


def read_domains(cfg: CfgNode, data: PathLike) -> tuple[list[Example] | None, list[Example]]:
    """The source images if a folder was given, and the target images with and without labels."""
    settings = cfg.QUALITY.ADAPT
    targets = read_class_folders(data) if class_folders(Path(data)) else read_unlabelled(data)
    if settings.UNLABELLED:
        known = {example.facts.digest for example in targets}
        targets += [example for example in read_unlabelled(settings.UNLABELLED) if example.facts.digest not in known]
    return read_class_folders(settings.SOURCE) if settings.SOURCE else None, targets


def adapting_job(
    cfg: CfgNode, origin: Run, sources: list[Example] | None, targets: list[Example], val: list[Example] | None
) -> Job:
    settings, classes = cfg.QUALITY.ADAPT, origin.classes
    require_choice("the method", settings.METHOD, METHODS)
    require_known(targets, classes, "the target data")
    require_known(sources or [], classes, "the source data")
    carried, held = unpack(origin.file(REHEARSAL)), unpack(origin.file(CALIBRATION))
    # The calibration images stay untrained on, even when the source folder holds them again.
    targets = in_domain(without(targets, held), 1 + max(example.domain for example in carried))
    require(targets, "the target images are all the run's own calibration images; give images of the new geometry")
    carried = without(carried, [example for example in targets if example.label is not None]) or carried
    old = without(sources or [], held) + without(carried, sources or [])
    labelled = [example for example in targets if example.label is not None]
    shots, calibration = split_calibration(cfg, labelled, origin)
    job = Job(cfg, classes, old, carried + shots, held + calibration, labelled, val, origin)

    def describe(grader: Grader, metrics: dict[str, Any], report: Report) -> None:
        metrics["method"] = settings.METHOD
        compare_recall(origin, grader, val or held + calibration, metrics, report)
        if len(calibration) < LEAST_CALIBRATION_IMAGES:
            metrics["remarks"].append("The confidence is calibrated on the old geometry only.")
            report.details.append(metrics["remarks"][-1])
        if not val:
            metrics["remarks"].append(
                "The scored images show the old geometry, or mostly so: give --val DIR to score the new one."
            )
            report.details.append(metrics["remarks"][-1])

    job.describe = describe
    if settings.METHOD == "zero_shot":
        return replace(job, trains=False)
    if settings.METHOD in ("finetune", "target_only"):
        require(len(class_counts(shots)) > 1, f"the method {settings.METHOD} needs labelled shots of several classes")
        cfg.QUALITY.DISCRIMINANT_SHARE = 0.0  # the read-out would bring the source images back in
        if settings.METHOD == "target_only":
            cfg.MODEL.WEIGHTS = ""
        return replace(job, examples=shots)
    require(cfg.DATALOADER.PAIRS, "adapting needs DATALOADER.PAIRS")
    job.partners = shots + [example for example in targets if example.label is None]
    job.partner = TargetPairing([*old, *job.partners], len(old))
    strength = settings.LAMBDA if settings.METHOD == "dann" else 0.0
    job.wrap = lambda model: DomainAdversary(model, strength, settings.TARGET_WEIGHT, cfg.SOLVER.MAX_ITER)
    return job

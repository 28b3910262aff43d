"""Moving a model to a new geometry from a few images, with the paper's baselines."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from torch import nn

from cwcn.core.engine.config import Overrides, Request, with_arguments
from cwcn.core.engine.job import Scores
from cwcn.core.engine.pairs import PairingRule
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike
from cwcn.core.runs.folder import Run

from ..data.folders import Example, class_counts, class_folders, read_class_folders, read_unlabelled, require_known
from ..data.pairing import TargetPairing, same_image
from ..data.sample import CALIBRATION, REHEARSAL, in_domain, unpack, without
from ..deploy.grader import Grader
from ..modeling.dann import DomainAdversary
from ..modeling.grading import GradingModel
from ..recipes import quality_request
from ..training.confidence import LEAST_CALIBRATION_IMAGES
from ..training.job import GraderJob, Images, open_source, split_calibration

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
    request = quality_request(recipe, with_arguments(given, overrides), "adapt")
    job = AdaptingJob(request, *read_domains(request.cfg, data), read_class_folders(val) if val else None)
    return job.run(resume, overwrite)


def read_domains(cfg: CfgNode, data: PathLike) -> tuple[list[Example] | None, list[Example]]:
    """The source images if a folder was given, and the target images with and without labels."""
    settings = cfg.QUALITY.ADAPT
    targets = read_class_folders(data) if class_folders(Path(data)) else read_unlabelled(data)
    if settings.UNLABELLED:
        known = {example.facts.digest for example in targets}
        targets += [example for example in read_unlabelled(settings.UNLABELLED) if example.facts.digest not in known]
    return read_class_folders(settings.SOURCE) if settings.SOURCE else None, targets


class AdaptingJob(GraderJob):
    def __init__(
        self, request: Request, sources: list[Example] | None, targets: list[Example], val: list[Example] | None
    ) -> None:
        cfg, origin = open_source(request)
        self.method = cfg.QUALITY.ADAPT.METHOD
        self.trains = self.method != "zero_shot"
        require_known(targets, origin.classes, "the target data")
        require_known(sources or [], origin.classes, "the source data")
        carried, held = unpack(origin.file(REHEARSAL)), unpack(origin.file(CALIBRATION))
        # The calibration images stay untrained on, even when the source folder holds them again.
        targets = in_domain(without(targets, held), 1 + max(example.domain for example in carried))
        require(targets, "the target images are all the run's own calibration images; give images of the new geometry")
        labelled = [example for example in targets if example.label is not None]
        carried = without(carried, labelled) or carried
        old = without(sources or [], held) + without(carried, sources or [])
        shots, self.target_calibration = split_calibration(cfg, labelled, origin)
        images = Images(old, carried + shots, held + self.target_calibration, labelled, val)
        if self.method in ("dann", "joint"):
            require(cfg.DATALOADER.PAIRS, "adapting needs DATALOADER.PAIRS")
            images = replace(images, partners=shots + [example for example in targets if example.label is None])
        elif self.trains:
            require(len(class_counts(shots)) > 1, f"the method {self.method} needs labelled shots of several classes")
            images = replace(images, trained=shots, reads_out_trained_only=True)
            if self.method == "target_only":
                cfg.MODEL.WEIGHTS = ""
        super().__init__(request, cfg, origin, origin.classes, images)

    def partner(self) -> PairingRule:
        return TargetPairing(self.images.paired, len(self.images.trained)) if self.images.partners else same_image

    def wrap(self, model: GradingModel) -> nn.Module:
        if not self.images.partners:
            return model
        settings = self.cfg.QUALITY.ADAPT
        strength = settings.LAMBDA if self.method == "dann" else 0.0
        return DomainAdversary(model, strength, settings.TARGET_WEIGHT, self.cfg.SOLVER.MAX_ITER)

    def remarks(self) -> list[str]:
        remarks = super().remarks()
        if len(self.target_calibration) < LEAST_CALIBRATION_IMAGES:
            remarks.append("Too few images of the new geometry were held out to calibrate the confidence on it.")
        if not self.images.val:
            remarks.append(
                "The scored images show the old geometry, or mostly so: give --val DIR to score the new one."
            )
        return remarks

    def score(self, predictor: Grader, metrics: Mapping[str, Any]) -> Scores:
        scores = super().score(predictor, metrics)
        return scores._replace(metrics=scores.metrics | {"method": self.method})

"""What train, add-class and adapt share, as the one training job sees it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.engine import HookBase

from cwcn.core.console import note
from cwcn.core.engine.config import Request
from cwcn.core.engine.job import Finished, Scores, TrainingJob
from cwcn.core.engine.models import load_run_config
from cwcn.core.engine.pairs import PairingRule, PairLoader
from cwcn.core.engine.trainer_config import derive_trainer_settings
from cwcn.core.errors import require
from cwcn.core.grouping import group_indices
from cwcn.core.io.images import white_level_for
from cwcn.core.reporting.report import REPORT, Report
from cwcn.core.runs.folder import Run, refuse_shared_images
from cwcn.core.runtime.hardware import autocast
from cwcn.core.runtime.picture_check import fit_limits, without_accidents

from ..config import add_quality_config
from ..data.folders import Example, class_counts, digest_of, require_known
from ..data.pairing import make_epoch, same_image
from ..data.sample import CALIBRATION, REHEARSAL, bounded, hold_out, pack, without
from ..deploy.batches import prepare_all
from ..deploy.grader import TASK, Grader, picture_of
from ..evaluation.assessment import NOT_TESTED, SCORED_ON_CALIBRATION, Assessment, recall_table
from ..loading import GRADER
from ..modeling.classifier import QualityClassifier
from ..modeling.grading import GradingModel
from ..modeling.patch_classifier import PatchClassifier, judges_patches
from ..modeling.patch_memory import remembering_patches
from ..networks import build_grader
from ..novelty.known_images import FROZEN_WEIGHTS, REFERENCE, NoveltyReference
from .builders import build_loader, build_model, grader_settings
from .confidence import fit_confidence
from .drift_reference import reference_of_grader
from .embedded import Embedded, set_centres
from .patch_fitting import set_offsets, set_origin
from .read_out import set_read_out

_INHERITED = (
    *(
        f"QUALITY.{key}"
        for key in ("NETWORK.", "PATCHES.", "NOVELTY.", "NUM_GEOMETRIES", "GOOD_CLASSES", "REVIEW_BELOW")
    ),
    "QUALITY.REVIEW_BY",
    "MODEL.META_ARCHITECTURE",
    "MODEL.BACKBONE.NAME",
    "MODEL.PIXEL_",
    "INPUT.WHITE_LEVEL",
)
_MOST_EMBEDDED = 1000  # of a class, after training; the paper's novelty test takes every image


@dataclass(frozen=True)
class Images:
    """The part that each of a job's images plays."""

    trained: list[Example]  # side A of the pairs
    kept: list[Example]  # the trained-on images that the run's sample is drawn from
    calibration: list[Example]
    fresh: list[Example]  # the labelled images that this step was given, which join the novelty test
    val: list[Example] | None
    partners: list[Example] = field(default_factory=list)  # those that occur only on side B
    reads_out_trained_only: bool = False  # a baseline must learn nothing from the other kept images

    @property
    def paired(self) -> list[Example]:
        return [*self.trained, *self.partners]


def open_source(request: Request) -> tuple[CfgNode, Run]:
    """A draft of the settings with the network of the run that MODEL.WEIGHTS names, and that run."""
    cfg = request.draft()
    require(cfg.MODEL.WEIGHTS, "set MODEL.WEIGHTS to the run folder to start from")
    source = Run.open(cfg.MODEL.WEIGHTS, TASK)
    request.inherit(cfg, load_run_config(source, add_quality_config), _INHERITED)
    return cfg, source


def split_calibration(
    cfg: CfgNode, examples: list[Example], source: Run | None = None
) -> tuple[list[Example], list[Example]]:
    """Images that `source` has already met are never held out."""
    sample, met = cfg.QUALITY.SAMPLE, set(source.manifest["training_images"] if source else ())
    unmet = [example for example in examples if example.facts.digest not in met]
    held = hold_out(unmet, sample.CALIBRATION_SHARE, sample.CALIBRATION, sample.ALWAYS_TRAIN, max(cfg.SEED, 0))[1]
    return without(examples, held), held


class GraderJob(TrainingJob[GradingModel, Grader]):
    kind = GRADER
    reference: NoveltyReference  # set with the model

    def __init__(self, request: Request, cfg: CfgNode, source: Run | None, classes: list[str], images: Images) -> None:
        cfg.QUALITY.NUM_CLASSES = len(classes)
        derive_trainer_settings(cfg, len(images.trained))
        self.rehearsal = bounded(images.kept, cfg.QUALITY.SAMPLE.REHEARSAL, cfg.SEED)
        self.calibration = bounded(images.calibration, cfg.QUALITY.SAMPLE.CALIBRATION, cfg.SEED)
        if self.trains:
            cfg.QUALITY.NUM_GEOMETRIES = len({example.domain for example in self.rehearsal})
        super().__init__(request, cfg, source)
        self.files = [REHEARSAL, CALIBRATION, REFERENCE] + ([] if judges_patches(cfg) else [FROZEN_WEIGHTS])
        self.classes, self.images, self.settings = classes, images, grader_settings(cfg, classes)

        seen, val = [*images.paired, *images.calibration], images.val or []
        self.data_digest, self.test_digest = digest_of(seen), digest_of(val) if val else None
        self.training_images = [example.facts.digest for example in seen]
        self.training_images += source.manifest["training_images"] if source else []
        require_known(val, classes, "the test data")
        refuse_shared_images(self.training_images, ((example.name, example.facts.digest) for example in val))
        for example in [*seen, *val]:
            if example.facts.may_exceed(cfg.INPUT.WHITE_LEVEL):  # better now than after the training
                white_level_for(example.pixels(), cfg.INPUT.WHITE_LEVEL, example.name)
        if not self.settings.good_classes:
            note(f"warning: {self._no_good_class()}")

    def _no_good_class(self) -> str:
        advice = "name the good ones afterwards, with `tpl-quality mark-good`"
        return f"None of {', '.join(self.classes)} counts as good, so no verdict will be OK; {advice}."

    def run(self, resume: bool = False, overwrite: bool = False) -> Run:
        with remembering_patches():
            return super().run(resume, overwrite)

    def _as_in_training(self) -> AbstractContextManager[object]:
        """In that precision, the patch features are known already."""
        return autocast(self.cfg.MODEL.DEVICE, self.cfg.SOLVER.PRECISION) if judges_patches(self.cfg) else nullcontext()

    def partner(self) -> PairingRule:
        return same_image

    def build_model(self) -> GradingModel:
        start = self.source if self.cfg.MODEL.WEIGHTS else None
        model = build_model(self.cfg, start, self.trains)
        if isinstance(model, PatchClassifier) and not start:
            with self._as_in_training():
                set_origin(model, self.settings, self.images.trained)
        self.reference = NoveltyReference.open(self.cfg, model, self.source)
        return model

    def build_loader(self) -> PairLoader:
        epoch = make_epoch(self.images.trained, self.cfg.QUALITY.BALANCED)
        return build_loader(self.cfg, self.images.paired, self.classes, epoch, self.partner())

    def finish(self, model: GradingModel, hooks: Sequence[HookBase]) -> Finished[Grader]:
        cfg, counts, kept = self.cfg, class_counts(self.images.paired), self.images.kept
        most = len(kept) if cfg.QUALITY.NOVELTY.METHOD == "paper" else max(_MOST_EMBEDDED, cfg.QUALITY.SAMPLE.REHEARSAL)
        unlabelled = [example for example in self.images.partners if example.label is None]
        unlabelled = bounded(unlabelled, cfg.QUALITY.SAMPLE.REHEARSAL, cfg.SEED)
        with self._as_in_training():
            everything = Embedded.of(model, self.settings, bounded(kept, most, cfg.SEED))
            known, as_if_unseen = self._fit_read_out(model, everything)
            settings, shortfall = fit_confidence(
                model, self.settings, known, self.calibration, unlabelled, as_if_unseen
            )
            drift = reference_of_grader(build_grader(model, settings), self.rehearsal, self.calibration)
            novelty_files = self.reference.files(settings, self._new_to_novelty_test(), everything.z, everything.labels)
        settings = replace(settings, drift=drift, picture=self._picture_limits([*self.rehearsal, *unlabelled]))

        remarks = [f"Trained on {sum(counts.values())} images of {', '.join(self.classes)}."]
        remarks += [] if settings.good_classes else [self._no_good_class()]
        remarks += [f"The confidence is uncalibrated: {shortfall}."] if shortfall else []
        metrics: dict[str, Any] = {"training_remarks": remarks}
        if unlabelled and not self.images.fresh:
            metrics["novelty_caveat"] = (
                "the run was adapted with no labels, so batches of the new geometry may look new"
            )
        files = {
            REHEARSAL: pack(self.rehearsal, settings.size),
            CALIBRATION: pack(self.calibration, settings.size),
            **novelty_files,
        }
        return Finished(build_grader(model, settings), files, metrics)

    def _fit_read_out(self, model: GradingModel, everything: Embedded) -> tuple[Embedded, np.ndarray | None]:
        """Returns the images that set the centres, and their logits as if they were unseen, where those are known."""
        images = self.images
        known = everything if isinstance(model, PatchClassifier) else everything.among(self.rehearsal)
        read_out = known.among(images.trained) if images.reads_out_trained_only else known
        if isinstance(model, QualityClassifier):
            set_centres(model, known.pooled, known.labels)
            if self.trains:
                set_read_out(self.cfg, model, self.settings, read_out, class_counts(images.paired))
        elif isinstance(model, PatchClassifier) and self.trains:
            set_centres(model, known.pooled, known.geometries * len(self.classes) + known.labels)
            as_if_unseen = set_offsets(model, read_out)
            return known, None if images.reads_out_trained_only else as_if_unseen
        return known, None

    def _picture_limits(self, examples: Sequence[Example]) -> dict[str, Any]:
        """What is an accident in one class may be the look of another."""
        pictures = list(map(picture_of, prepare_all(self.settings, examples)))
        by_class = group_indices([example.label for example in examples]).values()
        true_pictures = [each for group in by_class for each in without_accidents([pictures[i] for i in group])]
        return asdict(fit_limits([picture.measures for picture in true_pictures]))

    def _new_to_novelty_test(self) -> list[Example]:
        if self.source is None:
            return self.images.fresh
        met, known = set(self.source.manifest["training_images"]), self.source.classes
        return [
            example for example in self.images.fresh if example.facts.digest not in met or example.label not in known
        ]

    def remarks(self) -> list[str]:
        """On how to read the scores."""
        if self.images.val or not self.calibration:
            return []
        return [SCORED_ON_CALIBRATION]

    def score(self, predictor: Grader, metrics: Mapping[str, Any]) -> Scores:
        title, val = self.cfg.OUTPUT_DIR, self.images.val
        remarks = [*metrics.get("training_remarks", []), *self.remarks()]
        scores: dict[str, Any] = {"remarks": remarks}
        if val or self.calibration:
            # Nobody chose the calibration images, so they give a headline only if they show every class.
            assessment = Assessment.of(predictor, val or self.calibration, 2 if val else len(self.classes))
            report = assessment.report(title, *remarks)
            scores |= assessment.metrics | {"scored_on": "val" if val else "calibration"}
        else:
            report = Report(title, *remarks, NOT_TESTED)
        if self.source:
            scores["recall_change"] = _recall_change(self.source, predictor, val or self.images.calibration)
            advice = "n/a: the class was unknown, or none of its images is held out; give --val DIR to measure it."
            report.table("Recall before and after", *recall_table(scores["recall_change"]), advice, first=True)
        trained, held = class_counts(self.images.paired), class_counts(self.calibration)
        rows = [[name, trained.get(name, 0), held.get(name, 0)] for name in self.classes]
        report.table("Images", ["Class", "Trained on", "Held out for calibration"], rows)
        return Scores(scores, {REPORT: report.html()})


def _recall_change(source: Run, grader: Grader, examples: Sequence[Example]) -> dict[str, dict[str, float | None]]:
    """Recall by class before and after, on the same images. None where a class is unknown or has no such image."""
    old = [example for example in examples if example.label in source.classes]
    before = Assessment.of(GRADER.load(source.folder), old).metrics["recall"] if old else {}
    after = Assessment.of(grader, examples).metrics["recall"] if examples else {}
    return {name: {"before": before.get(name), "after": after.get(name)} for name in grader.settings.classes}

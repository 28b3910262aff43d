"""What train, add-class and adapt share, as the one training job sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import HookBase

from cwcn.core.console import note
from cwcn.core.engine.config import Request
from cwcn.core.engine.job import Finished, Scores, TrainingJob
from cwcn.core.engine.models import load_run_config
from cwcn.core.engine.pairs import PairingRule, PairLoader
from cwcn.core.engine.trainer_config import derive_trainer_settings
from cwcn.core.errors import require
from cwcn.core.io.images import white_level_for
from cwcn.core.reporting.report import REPORT, Report
from cwcn.core.runs.folder import Run, refuse_shared_images
from cwcn.core.runtime.picture_check import fit_limits, without_accidents

from ..config import add_quality_config
from ..data.folders import Example, class_counts, digest_of, require_known
from ..data.pairing import make_epoch, same_image
from ..data.sample import CALIBRATION, REHEARSAL, bounded, hold_out, pack, without
from ..deploy.batches import prepare_all
from ..deploy.grader import TASK, Grader, picture_of
from ..evaluation.assessment import Assessment, recall_table
from ..loading import GRADER
from ..modeling.classifier import QualityClassifier
from ..networks import build_grader
from ..novelty.known_images import FROZEN_WEIGHTS, REFERENCE, NoveltyReference
from .builders import build_loader, build_model, grader_settings
from .confidence import fit_confidence
from .drift_reference import reference_of_grader
from .read_out import Embedded, set_class_centres, set_read_out

_INHERITED = (
    *(f"QUALITY.{key}" for key in ("NETWORK.", "NOVELTY.", "NUM_GEOMETRIES", "GOOD_CLASSES", "REVIEW_BELOW")),
    "MODEL.BACKBONE.NAME",
    "MODEL.PIXEL_",
    "INPUT.WHITE_LEVEL",
)


@dataclass(frozen=True)
class Images:
    """The part that each of a job's images plays."""

    trained: list[Example]  # side A of the pairs
    kept: list[Example]  # the trained-on images that the run's sample is drawn from
    calibration: list[Example]
    fresh: list[Example]  # the labelled images that this step was given, which join the novelty test
    val: list[Example] | None
    partners: list[Example] = field(default_factory=list)  # those that occur only on side B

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


class GraderJob(TrainingJob[QualityClassifier, Grader]):
    kind = GRADER
    files = (REHEARSAL, CALIBRATION, FROZEN_WEIGHTS, REFERENCE)

    def __init__(self, request: Request, cfg: CfgNode, source: Run | None, classes: list[str], images: Images) -> None:
        cfg.QUALITY.NUM_CLASSES = len(classes)
        derive_trainer_settings(cfg, len(images.trained))
        self.rehearsal = bounded(images.kept, cfg.QUALITY.SAMPLE.REHEARSAL, cfg.SEED)
        self.calibration = bounded(images.calibration, cfg.QUALITY.SAMPLE.CALIBRATION, cfg.SEED)
        if self.trains:
            cfg.QUALITY.NUM_GEOMETRIES = len({example.domain for example in self.rehearsal})
        super().__init__(request, cfg, source)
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
        self.reference = NoveltyReference.open(cfg, source)
        if not self.settings.good_classes:
            note(f"warning: {self._no_good_class()}")

    def _no_good_class(self) -> str:
        return f"None of {', '.join(self.classes)} counts as good, so no verdict will be OK; set QUALITY.GOOD_CLASSES."

    def partner(self) -> PairingRule:
        return same_image

    def build_model(self) -> QualityClassifier:
        return build_model(self.cfg, self.source if self.cfg.MODEL.WEIGHTS else None, self.trains)

    def build_loader(self) -> PairLoader:
        epoch = make_epoch(self.images.trained, self.cfg.QUALITY.BALANCED)
        return build_loader(self.cfg, self.images.paired, self.classes, epoch, self.partner())

    def finish(self, model: QualityClassifier, hooks: Sequence[HookBase]) -> Finished[Grader]:
        cfg, counts = self.cfg, class_counts(self.images.paired)
        known = Embedded.of(model, self.settings, self.rehearsal)
        set_class_centres(model, known)
        if self.trains:
            set_read_out(cfg, model, self.settings, known, counts)
        unlabelled = [example for example in self.images.partners if example.label is None]
        unlabelled = bounded(unlabelled, cfg.QUALITY.SAMPLE.REHEARSAL, cfg.SEED)
        settings, shortfall = fit_confidence(model, self.settings, known, self.calibration, unlabelled)
        pictures = list(map(picture_of, prepare_all(settings, [*self.rehearsal, *unlabelled])))
        settings = replace(
            settings, picture=asdict(fit_limits([each.measures for each in without_accidents(pictures)]))
        )
        drift = reference_of_grader(build_grader(model, settings), self.rehearsal, self.calibration)
        settings = replace(settings, drift=drift)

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
            **self.reference.files(settings, self._new_to_novelty_test(), known.z, known.labels),
        }
        return Finished(build_grader(model, settings), files, metrics)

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
        return ["The scores are from the run's own calibration images, which are few; test on others."]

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
            report = Report(title, *remarks, "Not tested yet: score it with `tpl-quality evaluate`.")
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

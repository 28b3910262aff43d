"""What train, add-class and adapt share: one pass through the trainer, then calibration and a new run folder."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm
from torch import nn

from cwcn.core.engine.config import flatten, settle_training
from cwcn.core.engine.pairs import PairingRule
from cwcn.core.engine.trainer import PairTrainer
from cwcn.core.io.files import fingerprint
from cwcn.core.io.images import white_level_for
from cwcn.core.reporting.report import Report
from cwcn.core.runs.folder import CONFIG, WEIGHTS, Run, refuse_shared_images
from cwcn.core.runs.weights import serialise
from cwcn.core.runs.writer import RunWriter
from cwcn.core.runtime.torch_network import seeded

from ..data.folders import Example, class_counts, label_indices, require_known
from ..data.pairing import make_epoch, same_image
from ..data.sample import CALIBRATION, REHEARSAL, bounded, pack
from ..deploy.grader import Grader
from ..evaluation.assessment import Assessment
from ..modeling.classifier import QualityClassifier
from ..novelty.known_images import NoveltyReference
from ..workflows.load import TASK
from .builders import build_grader, build_loader, build_model, grader_settings
from .read_out import calibrate


@dataclass
class Job:
    """A workflow fills this in, and `run` does the rest."""

    cfg: CfgNode
    classes: list[str]
    examples: list[Example]  # side A of the pairs
    kept: list[Example]  # the trained-on images that the run's sample is drawn from
    calibration: list[Example]
    fresh: list[Example]  # the labelled images that this step was given, which join the novelty test
    val: list[Example] | None = None
    source: Run | None = None
    partners: list[Example] = field(default_factory=list)  # images that occur only on side B
    partner: PairingRule = same_image
    trains: bool = True
    wrap: Callable[[QualityClassifier], nn.Module] = lambda model: model
    hooks: Callable[[QualityClassifier], Sequence[HookBase]] = lambda model: ()
    # Adds the workflow's own findings to the metrics and the report.
    describe: Callable[[Grader, dict[str, Any], Report], None] = lambda grader, metrics, report: None

    def run(self, resume: bool, overwrite: bool) -> Run:
        cfg, source, everything = self.cfg, self.source, [*self.examples, *self.partners]
        cfg.QUALITY.NUM_CLASSES = len(self.classes)
        settle_training(cfg, len(self.examples))
        rehearsal = bounded(self.kept, cfg.QUALITY.SAMPLE.REHEARSAL, cfg.SEED)
        if self.trains:
            cfg.QUALITY.NUM_GEOMETRIES = len({example.domain for example in rehearsal})
        seen = [example.facts.digest for example in [*everything, *self.calibration]]
        seen += source.manifest["training_images"] if source else []
        if self.val:
            require_known(self.val, self.classes, "the test data")
            refuse_shared_images(seen, ((example.name, example.facts.digest) for example in self.val))
        for example in [*everything, *self.calibration, *(self.val or [])]:
            if example.facts.peak > cfg.INPUT.WHITE_LEVEL:  # better now than after the training
                white_level_for(example.pixels(), cfg.INPUT.WHITE_LEVEL, example.name)
        identity = {key: value for key, value in flatten(cfg) if not key.endswith((".SOURCE", ".UNLABELLED"))} | {
            "MODEL.WEIGHTS": source.manifest["files"][WEIGHTS] if source else "",
            "the data": fingerprint([(e.facts.digest, e.label) for e in [*everything, *self.calibration]]),
            "the number of processes": comm.get_world_size(),
        }
        model = build_model(cfg, source if cfg.MODEL.WEIGHTS else None, self.trains)
        reference = NoveltyReference.open(cfg, source)
        epoch = make_epoch(self.examples, cfg.QUALITY.BALANCED)
        loader = build_loader(cfg, everything, self.classes, epoch, self.partner)
        options = {"resume": resume, "overwrite": overwrite, "is_main": comm.is_main_process()}
        with RunWriter(cfg.OUTPUT_DIR, TASK, identity, source=source.folder if source else None, **options) as writer:
            comm.synchronize()
            if writer.finished:
                return Run.open(writer.folder, TASK)
            metrics: dict[str, Any] = {"steps": 0, "training_seconds": 0.0}
            if self.trains:
                with seeded(cfg.SEED):
                    wrapped = self.wrap(model).to(cfg.MODEL.DEVICE)
                trainer = PairTrainer(cfg, wrapped, model.backbone, loader, writer.checkpoints, self.hooks(model))
                metrics = {"steps": cfg.SOLVER.MAX_ITER, "training_seconds": trainer.fit()}
            if not comm.is_main_process():
                return Run(writer.folder, {})
            return self._finish(writer, model.eval(), reference, rehearsal, seen, metrics)

    def _finish(
        self,
        writer: RunWriter,
        model: QualityClassifier,
        reference: NoveltyReference,
        rehearsal: list[Example],
        seen: list[str],
        metrics: dict[str, Any],
    ) -> Run:
        cfg, sample = self.cfg, self.cfg.QUALITY.SAMPLE
        calibration = bounded(self.calibration, sample.CALIBRATION, cfg.SEED)
        counts = class_counts([*self.examples, *self.partners])
        unlabelled = bounded(
            [example for example in self.partners if example.label is None], sample.REHEARSAL, cfg.SEED
        )
        trained = counts if self.trains else None
        settings, z = calibrate(
            cfg, model, grader_settings(cfg, self.classes), trained, rehearsal, calibration, unlabelled
        )
        grader = build_grader(model, settings)
        remarks = [f"Trained on {sum(counts.values())} images of {', '.join(self.classes)}."]
        if not settings.good_classes:
            remarks.append("No class counts as good, so no verdict will be OK; to name one, set QUALITY.GOOD_CLASSES.")
        if not settings.calibrated:
            remarks.append("The confidence is uncalibrated: there were too few images to hold any out.")
        scored = self.val or calibration
        if scored:
            if not self.val:
                remarks.append("The scores are from the run's own calibration images, which are few; test on others.")
            assessment = Assessment.of(grader, scored)
            report = assessment.report(str(writer.folder), *remarks)
            metrics |= assessment.metrics | {"scored_on": "val" if self.val else "calibration"}
        else:
            report = Report(str(writer.folder), *remarks, "Not tested yet: score it with `tpl-quality evaluate`.")
        metrics["remarks"] = remarks
        self.describe(grader, metrics, report)
        held = class_counts(calibration)
        rows = [[name, counts.get(name, 0), held.get(name, 0)] for name in self.classes]
        report.table("Images", ["Class", "Trained on", "Held out for calibration"], rows)
        met = set(self.source.manifest["training_images"] if self.source else ())
        known = self.source.classes if self.source else []
        fresh = [example for example in self.fresh if example.facts.digest not in met or example.label not in known]
        if unlabelled and not self.fresh:
            metrics["novelty_caveat"] = (
                "the run was adapted with no labels, so batches of the new geometry may look new"
            )
        files = {
            WEIGHTS: serialise(model.state_dict()),
            CONFIG: cfg.dump(),
            REHEARSAL: pack(rehearsal, settings.size),
            CALIBRATION: pack(calibration, settings.size),
            **reference.files(settings, fresh, z, label_indices(rehearsal, self.classes)),
        }
        return writer.finish(asdict(settings), files, seen, metrics, report.html())

"""Training a detector, as the one training job sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import HookBase
from torch import nn

from ..core.console import note
from ..core.engine.backbones import load_pretrained
from ..core.engine.config import Request
from ..core.engine.job import Finished, Scores, TrainingJob
from ..core.engine.models import construct_model
from ..core.engine.pairs import PairLoader
from ..core.errors import require
from ..core.io.files import json_text
from ..core.io.images import find_images, white_level_for
from ..core.reporting.report import REPORT, Report
from ..core.runs.folder import Run
from ..core.runs.writer import COCO_RESULTS
from ..data.reading import read_unlabelled
from ..data.records import Dataset, Record
from ..data.scale import warn_of_small_boxes
from ..deploy.detector import Detector
from ..evaluation.assessment import UNCALIBRATED, Assessment
from ..evaluation.coco import coco_results
from ..evaluation.data_summary import class_crops, count_table
from ..evaluation.held_out import check_held_out, part_marks
from ..loading import DETECTOR
from ..modeling.hooks import FirstPrototypes
from ..networks import build_detector
from .builders import build_loader, detector_settings, support_batches
from .derived_settings import default_thresholds, derive_settings
from .fine_tuning import LAST_LAYERS, choose_classes, inherit_settings, load_starting_weights, open_source
from .self_labelling import SelfLabelling


class DetectorJob(TrainingJob[nn.Module, Detector]):
    kind = DETECTOR

    def __init__(self, request: Request, dataset: Dataset, val: Dataset | None) -> None:
        cfg = request.draft()
        self.dataset, self.val = _without_classes(dataset, cfg.DATASETS.EXCLUDE_CLASSES), val
        require(self.dataset.classes, f"{dataset.source} holds no boxes; label at least one defect")
        source = open_source(cfg.MODEL.WEIGHTS)
        if source:
            inherit_settings(request, cfg, source)
        self.classes = choose_classes(cfg, self.dataset.classes, source)
        derive_settings(cfg, self.dataset.records, self.classes)
        super().__init__(request, cfg, source)
        warn_of_small_boxes(self.dataset, cfg.INPUT.SCALE)
        self.dataset.problems.tell_warnings()
        self.settings = detector_settings(cfg, self.classes, **default_thresholds(self.dataset))
        self.unlabelled = self._read_unlabelled()

        records = [*self.dataset.records, *self.unlabelled]
        self.data_digest = replace(self.dataset, records=records).digest
        self.test_digest = val.digest if val else None
        self.training_images = [record.facts.digest for record in records] + part_marks(self.dataset)
        self.training_images += source.manifest["training_images"] if source else []
        if val:
            check_held_out(val, self.classes, self.training_images)
        for record in [*records, *(val.records if val else [])]:
            if record.facts.peak > cfg.INPUT.WHITE_LEVEL:  # better now than after the training
                white_level_for(record.pixels(), cfg.INPUT.WHITE_LEVEL, record.path)

    def _read_unlabelled(self) -> list[Record]:
        folder = self.cfg.DATASETS.UNLABELLED
        if not folder:
            return []
        require(self.cfg.SOLVER.SELF_LABEL.AT, "--unlabelled needs a SOLVER.SELF_LABEL.AT, such as 0.4,0.7")
        return read_unlabelled(find_images([folder]), self.dataset)

    def build_model(self) -> nn.Module:
        cfg, model = self.cfg, construct_model(self.cfg)
        if cfg.MODEL.WEIGHTS:
            load_starting_weights(cfg, model, self.classes, self.source)
        load_pretrained(model)
        if cfg.MODEL.LAST_LAYERS_ONLY:
            require(
                cfg.MODEL.WEIGHTS, "this recipe trains only the last layers; give a run to start from with --from RUN"
            )
            for name, parameter in model.named_parameters():
                parameter.requires_grad_(name.startswith(LAST_LAYERS))
        return model

    def build_loader(self) -> PairLoader:
        return build_loader(self.cfg, self.dataset.records, self.classes)

    def hooks(self, model: nn.Module) -> Sequence[HookBase]:
        records = self.dataset.records
        return [
            FirstPrototypes(support_batches(self.cfg, records, self.classes)),
            SelfLabelling(self.cfg, records, self.unlabelled, self.classes),
        ]

    def running_scores(self, model: nn.Module) -> dict[str, float]:
        if self.val is None:
            return {}
        metrics = Assessment.of(build_detector(model, self.settings), self.val).metrics
        return {f"bbox/{key}": metrics[key] or 0.0 for key in ("AP", "AP50", "AP75")}

    def finish(self, model: nn.Module, hooks: Sequence[HookBase]) -> Finished[Detector]:
        self_labelling = next(hook for hook in hooks if isinstance(hook, SelfLabelling))
        if self.cfg.DATASETS.UNLABELLED and not self_labelling.unlabelled_used:
            note("warning: the model was sure of no defect in the unlabelled images, so it learnt nothing from them")
        metrics = {
            "classes": self.classes,
            "model_labelled_boxes": self_labelling.box_count,
            "unlabelled_images_used": self_labelling.unlabelled_used,
        }
        return Finished(build_detector(model, self.settings), {}, metrics)

    def score(self, predictor: Detector, metrics: Mapping[str, Any]) -> Scores:
        title = self.cfg.OUTPUT_DIR
        summary = f"Trained on {len(self.dataset.records)} images of {len(self.classes)} class(es)."
        scores, documents = {}, {}
        if self.val:
            assessment = Assessment.of(predictor, self.val)
            scores, report = dict(assessment.metrics), assessment.report(f"{title} on {self.val.source}", summary)
            documents[COCO_RESULTS] = json_text(coco_results(self.val, assessment.predictions), None)
            if self.source and not self.cfg.MODEL.RESET_HEAD:
                scores["old_classes"] = _compare_old_classes(self.source, assessment, report)
        else:
            advice = "Not tested yet: score it on other parts with `cwcn evaluate`."
            report = Report(title, summary, advice, UNCALIBRATED)
        _describe_training(report, self.cfg, self.dataset)
        return Scores(scores, documents | {REPORT: report.html()})


def _without_classes(dataset: Dataset, excluded: Sequence[str]) -> Dataset:
    """As in TFA's base training: their boxes go, and so do images that had no others."""
    if not excluded:
        return dataset
    records: list[Record] = []
    for record in dataset.records:
        boxes = [box for box in record.boxes if box.label not in excluded]
        records += [replace(record, boxes=boxes)] if boxes or not record.boxes else []
    return replace(dataset, records=records)


def _compare_old_classes(source: Run, after: Assessment, report: Report) -> dict[str, Any]:
    before = Assessment.of(DETECTOR.load(source.folder), after.dataset).metrics["AP_by_class"]
    now = after.metrics["AP_by_class"]
    change = {name: {"before": before[name], "after": now[name]} for name in source.classes if name in now}
    rows = [[name, ap["before"], ap["after"], ap["after"] - ap["before"]] for name, ap in change.items()]
    report.table("What the old classes lost or gained", ["Class", "AP before", "AP after", "Change"], rows)
    return change


def _describe_training(report: Report, cfg: CfgNode, dataset: Dataset) -> None:
    report.table("Training data", *count_table(dataset))
    rows = zip(dataset.classes, class_crops(dataset), strict=True)
    report.gallery("Training examples", [(crop, label) for label, crops in rows for crop in crops[:4]])
    facts = {"Steps": cfg.SOLVER.MAX_ITER, "Seed": cfg.SEED, "Input scale": f"{cfg.INPUT.SCALE:g}"}
    report.facts("Training", facts | {"Device": f"{cfg.MODEL.DEVICE}, {cfg.SOLVER.PRECISION}"})

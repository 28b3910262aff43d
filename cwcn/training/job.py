"""Training a detector, a good-parts model, or both, as the one training job sees it."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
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
from ..core.grouping import spread_evenly
from ..core.io.files import fingerprint, json_text
from ..core.io.images import find_images, white_level_for
from ..core.policy import MAIN
from ..core.reporting.report import REPORT, Report
from ..core.runs.folder import Run
from ..core.runs.weights import serialise
from ..core.runs.writer import COCO_RESULTS
from ..data.reading import read_unlabelled
from ..data.records import Dataset, Record
from ..data.scale import warn_of_small_boxes
from ..deploy.detector import Detector
from ..deploy.findings import UNKNOWN
from ..deploy.patch_grid import GOOD_PARTS
from ..deploy.rules_file import make_rules, read_rules
from ..evaluation.assessment import UNCALIBRATED, Assessment, predict_records
from ..evaluation.coco import coco_results
from ..evaluation.held_out import check_held_out, part_marks
from ..evaluation.labelled_parts import with_names
from ..loading import DETECTOR
from ..modeling import OneStageDetector
from ..modeling.good_parts import FOLDS
from ..modeling.hooks import FirstPrototypes
from ..modeling.inference import CandidateNetwork
from ..modeling.wavelet import skip_idle_branches
from ..networks import GOOD_PARTS_WEIGHTS, RANGES, as_detector, build_detector, build_good_parts
from .activation_ranges import record_ranges
from .builders import augmented_crops, build_loader, detector_settings, support_batches
from .derived_settings import default_thresholds, derive_settings
from .drift_reference import reference_of_detector, reference_of_good_parts
from .fine_tuning import LAST_LAYERS, choose_classes, inherit_settings, load_starting_weights, open_source
from .good_parts import (
    FEWEST_GOOD_IMAGES,
    MOST_GOOD_IMAGES,
    CrossFitted,
    GoodPartsFit,
    choose_grid,
    distinct_good_parts,
)
from .good_parts_standard import GoodPartsStandard
from .picture_limits import fit_picture_limits
from .report import compare_old_classes, describe_training, show_training, show_unusual_good_parts
from .self_labelling import SelfLabelling, labelling_points

_FOLDS_UNSEEN_BY_DETECTOR = 1  # its scores on the good parts that it learnt from would be no guide


class DetectorJob(TrainingJob[nn.Module, Detector]):
    kind = DETECTOR
    files = (GOOD_PARTS_WEIGHTS, RANGES)

    def __init__(self, request: Request, dataset: Dataset, val: Dataset | None) -> None:
        cfg = request.draft()
        source = open_source(cfg.MODEL.WEIGHTS)
        self.rules = _choose_rules(cfg, source)
        self.dataset = with_names(_without_classes(dataset, cfg.DATASETS.EXCLUDE_CLASSES), make_rules(self.rules))
        self.val = with_names(val, make_rules(self.rules)) if val else None
        self.good = _choose_good_parts(cfg, self.dataset, source)
        if source and source.classes:
            inherit_settings(request, cfg, source)
        elif source:  # a model of good parts alone has nothing to pass on
            source, cfg.MODEL.WEIGHTS = None, ""
        self.classes = choose_classes(cfg, self.dataset.classes, source)
        self.trains = bool(self.classes)
        make_rules(self.rules).require_classes([*self.classes, *([UNKNOWN] if self.good else [])])
        derive_settings(cfg, self.dataset.records, self.classes)
        super().__init__(request, cfg, source)
        warn_of_small_boxes(self.dataset, cfg.INPUT.SCALE)
        self.dataset.problems.tell_warnings()
        self.unlabelled = self._read_unlabelled()

        records = [*self.dataset.records, *self.unlabelled]
        self.data_digest = replace(self.dataset, records=records).digest
        self.test_digest = self.val.digest if self.val else None
        self.training_images = [record.facts.digest for record in records] + part_marks(self.dataset)
        self.training_images += source.manifest["training_images"] if source else []
        if self.val:
            check_held_out(self.val, self.classes, self.training_images)
        for record in [*records, *(val.records if val else [])]:
            if record.facts.may_exceed(cfg.INPUT.WHITE_LEVEL):  # better now than after the training
                white_level_for(record.pixels(), cfg.INPUT.WHITE_LEVEL, record.path)

    def identity(self) -> dict[str, Any]:
        parts = fingerprint([record.part for record in self.dataset.records])
        return super().identity() | {"the rules": self.rules, "the parts' names": parts}

    def _read_unlabelled(self) -> list[Record]:
        folder = self.cfg.DATASETS.UNLABELLED
        if not folder:
            return []
        require(self.classes, "--unlabelled needs labelled defects to start from")
        require(labelling_points(self.cfg), "--unlabelled needs a SOLVER.SELF_LABEL.AT, such as 0.4,0.7")
        return read_unlabelled(find_images([folder]), self.dataset)

    @cached_property
    def _good_parts_fit(self) -> GoodPartsFit:
        grid = choose_grid(self.cfg, self.good)
        return GoodPartsFit(self.cfg, build_good_parts(self.cfg, grid, with_probes=self.trains), grid)

    @cached_property
    def _cross_fitted(self) -> CrossFitted:
        """Before the detector trains, since the folds say which good parts it may see."""
        return self._good_parts_fit.run(self.good, [record for record in self.dataset.records if record.defects])

    @cached_property
    def _unseen_by_detector(self) -> list[Record]:
        if not (self.good and self.trains):
            return []
        is_unseen = self._cross_fitted.folds >= FOLDS - _FOLDS_UNSEEN_BY_DETECTOR
        return list(itertools.compress(self.good, is_unseen))

    @cached_property
    def _detector_records(self) -> list[Record]:
        unseen = {record.facts.digest for record in self._unseen_by_detector}
        return [record for record in self.dataset.records if record.facts.digest not in unseen]

    def build_model(self) -> nn.Module:
        if self.good:
            load_pretrained(self._good_parts_fit.model)
        if not self.trains:
            return nn.Module()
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
        return skip_idle_branches(model)

    def build_loader(self) -> PairLoader:
        return build_loader(self.cfg, self._detector_records, self.classes)

    def hooks(self, model: nn.Module) -> Sequence[HookBase]:
        return [
            FirstPrototypes(support_batches(self.cfg, self._detector_records, self.classes)),
            SelfLabelling(self.cfg, self._detector_records, self.unlabelled, self.classes),
        ]

    def running_scores(self, model: nn.Module) -> dict[str, float]:
        if self.val is None:
            return {}
        metrics = Assessment.of(build_detector(model, detector_settings(self.cfg, self.classes)), self.val).metrics
        return {f"bbox/{key}": metrics[key] or 0.0 for key in ("AP", "AP50", "AP75")}

    def finish(self, model: nn.Module, hooks: Sequence[HookBase]) -> Finished[Detector]:
        cfg, records = self.cfg, self.dataset.records
        self_labelling = next(hook for hook in hooks if isinstance(hook, SelfLabelling))
        if cfg.DATASETS.UNLABELLED and not self_labelling.unlabelled_used:
            note("warning: the model was sure of no defect in the unlabelled images, so it learnt nothing from them")
        metrics: dict[str, Any] = {
            "classes": self.classes,
            "model_labelled_boxes": self_labelling.box_count,
            "unlabelled_images_used": self_labelling.unlabelled_used,
        }
        stored: dict[str, Any] = default_thresholds(self.dataset) | {"rules": self.rules}
        modules: dict[str, nn.Module] = {}
        detector, files = None, {}
        if self.trains:
            detector = build_detector(model, detector_settings(cfg, self.classes))
            modules[MAIN] = CandidateNetwork(model, detector.settings.score_floor)
        if isinstance(model, OneStageDetector):
            files[RANGES] = record_ranges(modules[MAIN], augmented_crops(cfg, self._detector_records, self.classes))
        # The distance from good parts tells a foreign picture better than the detector's features do.
        stored["picture"] = asdict(fit_picture_limits(cfg, records, None if self.good else detector))
        if self.good:
            fit, unseen = self._good_parts_fit, self._unseen_by_detector
            standard = GoodPartsStandard.of(cfg, self._cross_fitted, _best_box_scores(detector, unseen))
            stored |= standard.settings(fit.grid, named_from=stored["review_threshold"])
            metrics["good_parts"] = standard.metrics()
            modules[GOOD_PARTS], files[GOOD_PARTS_WEIGHTS] = fit.model, serialise(fit.model.state_dict())
            stored["drift"] = reference_of_good_parts(cfg, self._cross_fitted)
        elif detector:
            stored["drift"] = reference_of_detector(detector, records)
        return Finished(as_detector(modules, detector_settings(cfg, self.classes, **stored)), files, metrics)

    def score(self, predictor: Detector, metrics: Mapping[str, Any]) -> Scores:
        title, remarks = self.cfg.OUTPUT_DIR, describe_training(metrics)
        scores, documents = {}, {}
        if self.val:
            assessment = Assessment.of(predictor, self.val)
            scores, report = dict(assessment.metrics), assessment.report(f"{title} on {self.val.source}", *remarks)
            documents[COCO_RESULTS] = json_text(coco_results(self.val, assessment.predictions), None)
            if self.source and not self.cfg.MODEL.RESET_HEAD:
                scores["old_classes"] = compare_old_classes(self.source, assessment, report)
        else:
            advice = "Not tested yet: score it on other parts with `cwcn evaluate`."
            report = Report(title, *remarks, advice, UNCALIBRATED)
        if "good_parts" in metrics:
            show_unusual_good_parts(report, metrics["good_parts"], self.good, predictor)
        show_training(report, self.cfg, self.dataset, metrics)
        return Scores(scores, documents | {REPORT: report.html()})


def _choose_rules(cfg: CfgNode, source: Run | None) -> dict[str, Any]:
    """A run that keeps another's classes keeps its rules too."""
    if cfg.DATASETS.RULES:
        return read_rules(cfg.DATASETS.RULES)
    return source.manifest["model"].get("rules", {}) if source and not cfg.MODEL.RESET_HEAD else {}


def _choose_good_parts(cfg: CfgNode, dataset: Dataset, source: Run | None) -> list[Record]:
    """Those for the good-parts model; none if there is to be no such model."""
    good, wanted = distinct_good_parts(dataset.records), cfg.MODEL.GOOD_PARTS.ENABLED
    if wanted and len(good) >= FEWEST_GOOD_IMAGES:
        require(UNKNOWN not in dataset.classes, f"`{UNKNOWN}` names what no class explains; give those boxes a class")
        return spread_evenly(good, MOST_GOOD_IMAGES)
    too_few = f"it takes {FEWEST_GOOD_IMAGES} different good images to learn what is normal, and there are {len(good)}"
    require(
        dataset.classes, f"{dataset.source} holds no boxes, and " + (too_few if wanted else "this recipe needs some")
    )
    require(
        not (wanted and source and source.manifest["model"].get("good_parts") and not cfg.MODEL.RESET_HEAD),
        f"the new run would forget the good parts that {cfg.MODEL.WEIGHTS} knows; add them with --good DIR",
    )
    if wanted and good:
        dataset.problems.warnings.append(too_few)
    return []


def _best_box_scores(detector: Detector | None, records: Sequence[Record]) -> dict[str, float]:
    predictions = predict_records(detector, records) if detector else []
    return {record.facts.digest: each.findings.best_score for record, each in zip(records, predictions, strict=True)}


def _without_classes(dataset: Dataset, excluded: Sequence[str]) -> Dataset:
    """As in TFA's base training: their boxes go, and so do images that had no others."""
    if not excluded:
        return dataset
    records: list[Record] = []
    for record in dataset.records:
        boxes = [box for box in record.boxes if box.label not in excluded]
        records += [replace(record, boxes=boxes)] if boxes or not record.boxes else []
    return replace(dataset, records=records)

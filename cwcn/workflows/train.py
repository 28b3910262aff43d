"""Training a detector."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import nn

from ..config import add_cwcn_config
from ..core.engine.config import Overrides, as_mapping, flatten, load_config, recipe_path
from ..core.engine.trainer import PairTrainer
from ..core.errors import UserError, require
from ..core.io.files import PathLike, as_paths, write_json
from ..core.io.images import find_images, white_level_for
from ..core.reporting.report import Report
from ..core.runs.folder import CONFIG, WEIGHTS, Run
from ..core.runs.weights import serialise
from ..core.runs.writer import RunWriter
from ..core.runtime.torch_network import construct_model
from ..data.reading import merge, read_dataset, read_unlabelled
from ..data.records import Dataset, Record
from ..data.scale import warn_of_small_boxes
from ..evaluation.assessment import UNCALIBRATED, Assessment
from ..evaluation.coco import coco_results
from ..evaluation.data_summary import class_crops, count_table
from ..evaluation.held_out import check_held_out, part_marks
from ..modeling.backbone import StagedBackbone
from ..modeling.hooks import FirstPrototypes
from ..training.builders import build_detector, build_loader, detector_settings, support_batches
from ..training.derived_settings import default_thresholds, derive_settings
from ..training.fine_tuning import LAST_LAYERS, choose_classes, inherit_settings, load_starting_weights, open_source
from ..training.self_labelling import SelfLabelling
from .evaluate import RESULTS
from .load import TASK, load


def train(
    data: PathLike,
    *,
    out: PathLike,
    images: PathLike | None = None,
    val: PathLike | None = None,
    good: PathLike | None = None,
    unlabelled: PathLike | None = None,
    also: PathLike | Sequence[PathLike] = (),
    start_from: PathLike | None = None,
    recipe: PathLike = "default",
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    overrides: Overrides = None,
) -> Run:
    """Train on `data` (and `also`), and write the run folder `out`. `val` is only scored, never used to choose."""
    given = {"OUTPUT_DIR": out, "SEED": seed, "MODEL.WEIGHTS": start_from, "DATASETS.UNLABELLED": unlabelled}
    settings = {key: value for key, value in given.items() if value is not None} | as_mapping(overrides)
    cfg = load_config(add_cwcn_config, recipe_path(TASK, recipe), settings)
    dataset = merge(
        [read_dataset(data, images, good), *(_read_other(path, images, "train") for path in as_paths(also))]
    )
    held_out = _read_other(val, images, "val") if val else None
    cfg.DATASETS.TRAIN = tuple(map(str, [data, *as_paths(also)]))
    cfg.DATASETS.TEST = (str(val),) if val else ()
    return train_config(cfg, dataset, held_out, settings, resume=resume, overwrite=overwrite)


def _read_other(data: PathLike, images: PathLike | None, purpose: str) -> Dataset:
    """--images belongs to the main data. Other data uses it only where it has no images of its own."""
    if images:
        with suppress(UserError):
            return read_dataset(data, purpose=purpose)
    return read_dataset(data, images, purpose=purpose)


def train_config(
    cfg: CfgNode, dataset: Dataset, val: Dataset | None, overrides: Mapping[str, Any], *, resume: bool, overwrite: bool
) -> Run:
    """The job behind `cwcn train` and tools/train_net.py. It writes the run folder cfg.OUTPUT_DIR."""
    dataset = _without_classes(dataset, cfg.DATASETS.EXCLUDE_CLASSES)
    require(dataset.classes, f"{dataset.source} holds no boxes; label at least one defect")
    source = open_source(cfg.MODEL.WEIGHTS)
    if source:
        inherit_settings(cfg, source, overrides)
    classes = choose_classes(cfg, dataset.classes, source)
    derive_settings(cfg, dataset.records, classes)
    warn_of_small_boxes(dataset, cfg.INPUT.SCALE)
    dataset.problems.tell_warnings()
    unlabelled = read_unlabelled(find_images([cfg.DATASETS.UNLABELLED]), dataset) if cfg.DATASETS.UNLABELLED else []
    seen = [record.facts.digest for record in [*dataset.records, *unlabelled]] + part_marks(dataset)
    seen += source.manifest["training_images"] if source else []
    if val:
        check_held_out(val, classes, seen)
    for record in [*dataset.records, *unlabelled, *(val.records if val else [])]:
        if record.facts.peak > cfg.INPUT.WHITE_LEVEL:  # better now than after the training
            white_level_for(record.pixels(), cfg.INPUT.WHITE_LEVEL, record.path)
    identity = dict(flatten(cfg)) | {
        "MODEL.WEIGHTS": source.manifest["files"][WEIGHTS] if source else cfg.MODEL.WEIGHTS,
        "the data": replace(dataset, records=[*dataset.records, *unlabelled]).digest,
        "the number of processes": comm.get_world_size(),
    }
    model = _build_model(cfg, classes, source)
    loader = build_loader(cfg, dataset.records, classes)
    settings = detector_settings(cfg, classes, **default_thresholds(dataset))
    assessments: list[Assessment] = []

    def evaluate() -> dict[str, Any]:
        if val is None or not comm.is_main_process():
            return {}
        assessments[:] = [Assessment.of(build_detector(model.eval(), settings), val)]
        model.train()
        return {"bbox": {key: assessments[0].metrics[key] or 0.0 for key in ("AP", "AP50", "AP75")}}

    options = {"resume": resume, "overwrite": overwrite, "is_main": comm.is_main_process()}
    with RunWriter(cfg.OUTPUT_DIR, TASK, identity, source=source.folder if source else None, **options) as writer:
        comm.synchronize()
        if writer.finished:
            return Run.open(writer.folder, TASK)
        self_labelling = SelfLabelling(cfg, dataset.records, unlabelled, classes)
        hooks = [FirstPrototypes(support_batches(cfg, dataset.records, classes)), self_labelling]
        pretrained = next((m.network for m in model.modules() if isinstance(m, StagedBackbone)), model)
        seconds = PairTrainer(cfg, model, pretrained, loader, writer.checkpoints, hooks, evaluate).fit()
        metrics = {"steps": cfg.SOLVER.MAX_ITER, "training_seconds": seconds, "classes": classes}
        metrics["model_labelled_boxes"] = self_labelling.box_count
        files = {WEIGHTS: serialise(model.state_dict()), CONFIG: cfg.dump()}
        title, summary = str(writer.folder), f"Trained on {len(dataset.records)} images of {len(classes)} class(es)."
        if assessments:
            metrics |= assessments[0].metrics
            report = assessments[0].report(f"{title} on {assessments[0].dataset.source}", summary)
            write_json(writer.folder / RESULTS, coco_results(assessments[0].dataset, assessments[0].predictions), None)
            if source and not cfg.MODEL.RESET_HEAD:
                metrics["old_classes"] = _compare_old_classes(source, assessments[0], report)
        else:
            report = Report(
                title, summary, "Not tested yet: score it on other parts with `cwcn evaluate`.", UNCALIBRATED
            )
        _describe_training(report, cfg, dataset)
        return writer.finish(asdict(settings), files, seen, metrics, report.html())


def _without_classes(dataset: Dataset, excluded: Sequence[str]) -> Dataset:
    """As in TFA's base training: their boxes go, and so do images that had no others."""
    if not excluded:
        return dataset
    records: list[Record] = []
    for record in dataset.records:
        boxes = [box for box in record.boxes if box.label not in excluded]
        records += [replace(record, boxes=boxes)] if boxes or not record.boxes else []
    return replace(dataset, records=records)


def _build_model(cfg: CfgNode, classes: list[str], source: Run | None) -> nn.Module:
    model = construct_model(cfg)
    if cfg.MODEL.WEIGHTS:
        load_starting_weights(cfg, model, classes, source)
    if cfg.MODEL.LAST_LAYERS_ONLY:
        require(cfg.MODEL.WEIGHTS, "this recipe trains only the last layers; give a run to start from with --from RUN")
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(name.startswith(LAST_LAYERS))
    return model


def _compare_old_classes(source: Run, after: Assessment, report: Report) -> dict[str, Any]:
    before = Assessment.of(load(source.folder), after.dataset).metrics["AP_by_class"]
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

"""From a config to the model, the loader and the predictor."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from detectron2.config import CfgNode

from cwcn.core.engine.config import (
    Overrides,
    apply_settings,
    as_mapping,
    flatten,
    load_config,
    load_stored_config,
    recipe_path,
)
from cwcn.core.engine.pairs import PairingRule, PairLoader
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike
from cwcn.core.runs.folder import CONFIG, WEIGHTS, Run
from cwcn.core.runs.weights import load_whole, read_weights
from cwcn.core.runtime.torch_network import TorchNetwork, construct_model, load_run_model

from ..config import add_quality_config
from ..data.augment import ViewMapper
from ..data.folders import Example
from ..deploy.grader import Grader, GraderSettings
from ..modeling.classifier import GradingNetwork, QualityClassifier
from ..workflows.load import TASK

_READOUT, _BY_CLASS = ("readout", "offsets"), ("head.", "centres")
_INHERITED = (
    *(f"QUALITY.{key}" for key in ("NETWORK.", "NOVELTY.", "NUM_GEOMETRIES", "GOOD_CLASSES", "REVIEW_BELOW")),
    "MODEL.PIXEL_",
    "INPUT.WHITE_LEVEL",
)


def configure(
    workflow: str, recipe: PathLike, given: Mapping[str, Any], overrides: Overrides
) -> tuple[CfgNode, dict[str, Any]]:
    """The config, and the settings that the user chose. `given` holds those that came as arguments, or None."""
    chosen = {key: value for key, value in given.items() if value is not None} | as_mapping(overrides)
    cfg = load_config(add_quality_config, recipe_path(TASK, recipe, "" if workflow == "train" else workflow), chosen)
    require(workflow == cfg.QUALITY.WORKFLOW, f"the recipe {recipe} is for {cfg.QUALITY.WORKFLOW}, not for {workflow}")
    return cfg, chosen


def open_source(cfg: CfgNode, chosen: Mapping[str, Any]) -> Run:
    """The run that MODEL.WEIGHTS names. Its network's settings pass into `cfg`."""
    require(cfg.MODEL.WEIGHTS, "set MODEL.WEIGHTS to the run folder to start from")
    source = Run.open(cfg.MODEL.WEIGHTS, TASK)
    stored = flatten(load_stored_config(add_quality_config, source.file(CONFIG)))
    apply_settings(cfg, {key: value for key, value in stored if key.startswith(_INHERITED) and key not in chosen})
    return source


def build_model(cfg: CfgNode, source: Run | None, trains: bool) -> QualityClassifier:
    """With the source's weights, but a fresh read-out if it `trains`, and a fresh head if the classes have changed."""
    model = construct_model(cfg)
    if source:
        afresh: tuple[str, ...] = _READOUT if trains else ()
        if len(source.classes) != cfg.QUALITY.NUM_CLASSES:
            afresh += _BY_CLASS
        fresh = {name: value for name, value in model.state_dict().items() if name.startswith(afresh)}
        load_whole(model, read_weights(source.file(WEIGHTS)) | fresh, source.folder)
    return cast(QualityClassifier, model)


def load_model(run: Run) -> tuple[CfgNode, QualityClassifier]:
    cfg, model = load_run_model(run, add_quality_config)
    return cfg, cast(QualityClassifier, model)


def build_loader(
    cfg: CfgNode, examples: Sequence[Example], classes: Sequence[str], epoch: Sequence[int], partner: PairingRule
) -> PairLoader:
    augment = {key.lower(): value for key, value in cfg.QUALITY.AUGMENT.items()}
    mapper = ViewMapper(examples, classes, cfg.QUALITY.NETWORK.SIZE, cfg.INPUT.WHITE_LEVEL, **augment)
    require(cfg.SOLVER.IMS_PER_BATCH > 1, "SOLVER.IMS_PER_BATCH must be at least 2, for BatchNorm")
    return PairLoader(epoch, partner if cfg.DATALOADER.PAIRS else None, mapper, cfg.SOLVER.IMS_PER_BATCH, cfg.SEED)


def grader_settings(cfg: CfgNode, classes: Sequence[str]) -> GraderSettings:
    good = [str(name).casefold() for name in cfg.QUALITY.GOOD_CLASSES]
    good_classes = [name for name in classes if name.casefold() in good]
    return GraderSettings(
        list(classes), cfg.QUALITY.NETWORK.SIZE, cfg.INPUT.WHITE_LEVEL, good_classes, cfg.QUALITY.REVIEW_BELOW
    )


def build_grader(model: QualityClassifier, settings: GraderSettings) -> Grader:
    def explain(image: np.ndarray, label: int) -> np.ndarray:
        return model.heat_map(torch.from_numpy(image), label).cpu().numpy()

    return Grader(TorchNetwork(GradingNetwork(model)), settings, explain)

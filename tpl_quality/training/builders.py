"""From a config to the model, the loader and the prediction settings."""

from collections.abc import Sequence
from typing import cast

from detectron2.config import CfgNode

from cwcn.core.engine.backbones import load_pretrained
from cwcn.core.engine.models import construct_model
from cwcn.core.engine.pairs import PairingRule, PairLoader
from cwcn.core.runs.folder import WEIGHTS, Run
from cwcn.core.runs.weights import load_whole, read_weights

from ..data.augment import ViewMapper
from ..data.folders import Example
from ..deploy.grader import GraderSettings
from ..modeling.grading import GradingModel
from ..modeling.patch_classifier import judges_patches

_SET_AFTER_TRAINING = ("readout", "offsets", "centres")


def build_model(cfg: CfgNode, source: Run | None, trains: bool) -> GradingModel:
    """With the source's weights, but a fresh read-out if it `trains`, and a fresh head if the classes have changed."""
    model = construct_model(cfg)
    if source:
        afresh: tuple[str, ...] = _SET_AFTER_TRAINING if trains else ()
        if len(source.classes) != cfg.QUALITY.NUM_CLASSES:
            afresh += ("head.",)
        fresh = {name: value for name, value in model.state_dict().items() if name.startswith(afresh)}
        load_whole(model, read_weights(source.file(WEIGHTS)) | fresh, source.folder)
    load_pretrained(model)
    return cast(GradingModel, model)


def build_loader(
    cfg: CfgNode, examples: Sequence[Example], classes: Sequence[str], epoch: Sequence[int], partner: PairingRule
) -> PairLoader:
    augment = {key.lower(): value for key, value in cfg.QUALITY.AUGMENT.items()}
    mapper = ViewMapper(examples, classes, cfg.QUALITY.NETWORK.SIZE, cfg.INPUT.WHITE_LEVEL, **augment)
    return PairLoader(epoch, partner if cfg.DATALOADER.PAIRS else None, mapper, cfg.SOLVER.IMS_PER_BATCH, cfg.SEED)


def grader_settings(cfg: CfgNode, classes: Sequence[str]) -> GraderSettings:
    quality = cfg.QUALITY
    good = [str(name).casefold() for name in quality.GOOD_CLASSES]
    return GraderSettings(
        list(classes),
        quality.NETWORK.SIZE,
        cfg.INPUT.WHITE_LEVEL,
        good_classes=[name for name in classes if name.casefold() in good],
        review_below=quality.REVIEW_BELOW,
        review_by=quality.REVIEW_BY,
        gives_heat=judges_patches(cfg),
    )

"""Building a registered model from a config, or from a run folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_backbone, build_model
from torch import nn

from ..errors import UserError, first_line
from ..runs.folder import CONFIG, WEIGHTS, Run
from ..runs.weights import load_whole, read_weights
from ..runtime.hardware import channels_last, choose_device
from .backbones import pretrained_backbones
from .config import apply_settings, default_config, flatten, read_config_file


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside this block, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(max(seed, 0))
        yield


@contextmanager
def _building(cfg: CfgNode) -> Iterator[None]:
    with seeded(cfg.SEED):
        try:
            yield
        except (KeyError, AssertionError, ValueError) as error:  # how Detectron2 refuses settings
            raise UserError(f"the MODEL settings do not fit together: {first_line(error)}") from error


def construct_model(cfg: CfgNode) -> nn.Module:
    """Detectron2's `build_model`, with seeded random weights and channels-last kernels."""
    with _building(cfg):
        return channels_last(build_model(cfg))


class BackboneFacts(NamedTuple):
    outputs: dict[str, ShapeSpec]  # with their strides and widths
    architecture_keys: tuple[str, ...]


def describe_backbone(cfg: CfgNode) -> BackboneFacts:
    """What the config's backbone says of itself."""
    with _building(cfg):
        backbone = build_backbone(cfg)
    keys = [key for part in pretrained_backbones(backbone) for key in part.architecture_keys]
    return BackboneFacts(backbone.output_shape(), ("MODEL.BACKBONE.NAME", *keys))


def load_run_config(run: Run, add_keys: Callable[[CfgNode], None]) -> CfgNode:
    """A run's config, for this machine. It may come from a Detectron2 with keys that this one lacks."""
    cfg = default_config(add_keys)
    known = dict(flatten(cfg))
    apply_settings(cfg, {key: value for key, value in read_config_file(run.file(CONFIG)).items() if key in known})
    cfg.MODEL.DEVICE, cfg.MODEL.WEIGHTS = choose_device(), str(run.folder)
    cfg.freeze()
    return cfg


def load_run_model(run: Run, add_keys: Callable[[CfgNode], None]) -> tuple[CfgNode, nn.Module]:
    cfg = load_run_config(run, add_keys)
    model = construct_model(cfg)
    load_whole(model, read_weights(run.file(WEIGHTS)), run.folder)
    return cfg, model.eval()

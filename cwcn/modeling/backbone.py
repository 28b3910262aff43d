"""Detectron2 adapters for WTConvNeXt, with and without an FPN, and a timm ResNet to compare against."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from detectron2.config import CfgNode
from detectron2.layers import FrozenBatchNorm2d, ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, Backbone
from torch import Tensor, nn

from ..core.engine.backbones import PretrainedBackbone, WeightSource, create_timm_model, published_weights
from ..core.errors import require, require_choice
from .exchange import LEVELS_CROSSED
from .layers import BatchNorm
from .pretrained import starting_weights
from .wavelet import WTConv2d
from .wtconvnext import VARIANTS, WTConvNeXt

STAGE_STRIDES = {"stage1": 4, "stage2": 8, "stage3": 16, "stage4": 32}
STAGES = tuple(STAGE_STRIDES)
_RESNET_SETTING = "MODEL.TIMM_RESNET.NAME"
_RESNET_STAGES = {"features_only": True, "out_indices": (1, 2, 3, 4)}


_RECORDED: ContextVar[dict[str, Tensor]] = ContextVar("recorded stages")


@contextmanager
def recording_stages() -> Iterator[dict[str, Tensor]]:
    """Collects all four maps of a backbone that this thread runs. An FPN passes on only its own."""
    token = _RECORDED.set({})
    try:
        yield _RECORDED.get()
    finally:
        _RECORDED.reset(token)


class StagedBackbone(PretrainedBackbone):
    """Names the four outputs of `network`, whose strides are 4 to 32."""

    def __init__(
        self, network: nn.Module, widths: Sequence[int], out_features: Sequence[str], start: WeightSource | None
    ) -> None:
        super().__init__(network, start)
        for name in out_features:
            require_choice("a backbone feature", name, STAGES)
        self.norms = nn.ModuleDict({name: nn.Identity() for name in out_features})
        self._out_features = list(out_features)
        self._out_feature_channels = dict(zip(STAGES, widths, strict=True))
        self._out_feature_strides = STAGE_STRIDES

    @property
    def size_divisibility(self) -> int:
        return 32

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        features = dict(zip(STAGES, self.stage_maps(images), strict=True))
        _RECORDED.get({}).update(features)
        return {name: norm(features[name]) for name, norm in self.norms.items()}


class WTConvNeXtBackbone(StagedBackbone):
    """Each output channel is standardised: a few of ConvNeXt's are far larger than the rest."""

    architecture_keys = tuple(
        f"MODEL.WTCONVNEXT.{key}" for key in ("VARIANT", "LEVELS", "SPATIAL_KERNEL_SIZE", "OUT_FEATURES")
    )

    def __init__(
        self, network: WTConvNeXt, out_features: Sequence[str] = STAGES, start: WeightSource | None = None
    ) -> None:
        super().__init__(network, network.widths, out_features, start)
        self.norms.update({name: BatchNorm(self._out_feature_channels[name]) for name in out_features})


class TimmResNetBackbone(StagedBackbone):
    architecture_keys = (_RESNET_SETTING,)


def _build_wtconvnext(cfg: CfgNode, out_features: Sequence[str]) -> WTConvNeXtBackbone:
    settings, exchange = cfg.MODEL.WTCONVNEXT, cfg.MODEL.EXCHANGE
    require_choice("MODEL.WTCONVNEXT.VARIANT", settings.VARIANT, VARIANTS)
    require_choice("MODEL.EXCHANGE.MODE", exchange.MODE, [*LEVELS_CROSSED, "none"])
    require(len(settings.LEVELS) == 4, "MODEL.WTCONVNEXT.LEVELS takes one number a stage, like (5, 4, 3, 2)")
    mode = exchange.MODE if cfg.DATALOADER.PAIRS and exchange.MODE != "none" else None
    for stage in exchange.STAGES if mode else ():
        require(stage in (1, 2, 3, 4), f"MODEL.EXCHANGE.STAGES count from 1 to 4; got {stage}")
        require(
            settings.LEVELS[stage - 1], f"stage {stage} has no wavelet bands to exchange; see MODEL.WTCONVNEXT.LEVELS"
        )
    network = WTConvNeXt(settings.VARIANT, settings.LEVELS, settings.SPATIAL_KERNEL_SIZE, mode, exchange.STAGES)
    start = None
    if settings.PRETRAINED and not cfg.MODEL.WEIGHTS:
        start = starting_weights(network, settings.PRETRAINED, settings.VARIANT, exchange.STRENGTH)
    for part in [network.stem, *network.stages][: cfg.MODEL.BACKBONE.FREEZE_AT]:
        part.requires_grad_(False)
    if settings.FREEZE_DEPTHWISE:
        for layer in network.modules():
            if isinstance(layer, WTConv2d):
                layer.requires_grad_(False)
    return WTConvNeXtBackbone(network, out_features, start)


def _with_fpn(cfg: CfgNode, bottom_up: Backbone) -> Backbone:
    fpn = cfg.MODEL.FPN
    return FPN(bottom_up, fpn.IN_FEATURES, fpn.OUT_CHANNELS, fpn.NORM, fuse_type=fpn.FUSE_TYPE)


@BACKBONE_REGISTRY.register()
def build_wtconvnext_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    return _build_wtconvnext(cfg, cfg.MODEL.WTCONVNEXT.OUT_FEATURES)


@BACKBONE_REGISTRY.register()
def build_wtconvnext_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    return _with_fpn(cfg, _build_wtconvnext(cfg, cfg.MODEL.FPN.IN_FEATURES))


@BACKBONE_REGISTRY.register()
def build_timm_resnet_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    """The usual baseline, from ImageNet weights on the hub. Its BatchNorm is frozen, as in Detectron2's own."""
    name = cfg.MODEL.TIMM_RESNET.NAME
    network = create_timm_model(name, _RESNET_SETTING, **_RESNET_STAGES)
    widths = network.feature_info.channels()
    start = partial(_published_resnet, name) if cfg.MODEL.TIMM_RESNET.PRETRAINED and not cfg.MODEL.WEIGHTS else None
    network = FrozenBatchNorm2d.convert_frozen_batchnorm(network)
    for part in ["conv1", "layer1", "layer2", "layer3", "layer4"][: cfg.MODEL.BACKBONE.FREEZE_AT]:
        network.get_submodule(part).requires_grad_(False)
    return _with_fpn(cfg, TimmResNetBackbone(network, widths, cfg.MODEL.FPN.IN_FEATURES, start))


def _published_resnet(name: str) -> dict[str, Tensor]:
    state = published_weights(name, _RESNET_SETTING, **_RESNET_STAGES)
    return {key: value for key, value in state.items() if not key.endswith("num_batches_tracked")}

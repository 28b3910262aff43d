"""Detectron2 adapters for WTConvNeXt, with and without an FPN, and a timm ResNet to compare against."""

from collections.abc import Sequence

from detectron2.config import CfgNode
from detectron2.layers import FrozenBatchNorm2d, ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, Backbone
from torch import Tensor, nn

from ..core.errors import require, require_choice
from ..core.runs.weights import create_timm_model
from .exchange import LEVELS_CROSSED
from .layers import BatchNorm
from .pretrained import fetch_weights, load_pretrained
from .wavelet import WTConv2d
from .wtconvnext import VARIANTS, WTConvNeXt

STAGES = ("stage1", "stage2", "stage3", "stage4")


class StagedBackbone(Backbone):
    """Names the four outputs of `network`, whose strides are 4 to 32."""

    def __init__(self, network: nn.Module, widths: Sequence[int], out_features: Sequence[str]) -> None:
        super().__init__()
        for name in out_features:
            require_choice("a backbone feature", name, STAGES)
        self.network = network
        self.norms = nn.ModuleDict({name: nn.Identity() for name in out_features})
        self._out_features = list(out_features)
        self._out_feature_channels = dict(zip(STAGES, widths, strict=True))
        self._out_feature_strides = dict(zip(STAGES, (4, 8, 16, 32), strict=True))

    @property
    def size_divisibility(self) -> int:
        return 32

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        features = dict(zip(STAGES, self.network(images), strict=True))
        return {name: norm(features[name]) for name, norm in self.norms.items()}


class WTConvNeXtBackbone(StagedBackbone):
    """Each output channel is standardised: a few of ConvNeXt's are far larger than the rest."""

    def __init__(self, network: WTConvNeXt, out_features: Sequence[str] = STAGES) -> None:
        super().__init__(network, network.widths, out_features)
        self.norms.update({name: BatchNorm(self._out_feature_channels[name]) for name in out_features})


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
    if settings.PRETRAINED and not cfg.MODEL.WEIGHTS:
        weights = fetch_weights(settings.PRETRAINED, settings.VARIANT)
        load_pretrained(network, weights, exchange.STRENGTH, settings.PRETRAINED)
    for part in [network.stem, *network.stages][: cfg.MODEL.BACKBONE.FREEZE_AT]:
        part.requires_grad_(False)
    if settings.FREEZE_DEPTHWISE:
        for layer in network.modules():
            if isinstance(layer, WTConv2d):
                layer.requires_grad_(False)
    return WTConvNeXtBackbone(network, out_features)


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
    name, pretrained = cfg.MODEL.TIMM_RESNET.NAME, cfg.MODEL.TIMM_RESNET.PRETRAINED and not cfg.MODEL.WEIGHTS
    network = create_timm_model(
        name, pretrained, "MODEL.TIMM_RESNET.NAME", features_only=True, out_indices=(1, 2, 3, 4)
    )
    widths = network.feature_info.channels()  # type: ignore[operator, union-attr]
    network = FrozenBatchNorm2d.convert_frozen_batchnorm(network)
    for part in ["conv1", "layer1", "layer2", "layer3", "layer4"][: cfg.MODEL.BACKBONE.FREEZE_AT]:
        network.get_submodule(part).requires_grad_(False)
    return _with_fpn(cfg, StagedBackbone(network, widths, cfg.MODEL.FPN.IN_FEATURES))

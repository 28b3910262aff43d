"""The graders' backbones: any timm network with feature maps, and a frozen vision transformer."""

from collections.abc import Sequence
from functools import partial

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn

from cwcn.core.engine.backbones import PretrainedBackbone, create_timm_model, timm_weights
from cwcn.core.engine.gelu import use_fast_gelu
from cwcn.core.engine.patch_features import PatchFeatures, patch_size_of
from cwcn.core.errors import require

SETTING = "QUALITY.NETWORK.PRETRAINED"
PATCH_SETTINGS = "QUALITY.PATCHES"
NOVELTY_STAGES = (2, 3, 4)


class TimmStages(PretrainedBackbone):
    """Returns the chosen ones of a network's last four feature maps, by the names stage1 to stage4."""

    architecture_keys = ("QUALITY.NETWORK.BACKBONE", "QUALITY.NETWORK.STAGES")

    def __init__(self, name: str, stages: Sequence[int], pretrained: str) -> None:
        require(stages and set(stages) <= {1, 2, 3, 4}, "QUALITY.NETWORK.STAGES count from 1 to 4")
        maps = {"features_only": True, "out_indices": tuple(stage - 5 for stage in sorted(set(stages)))}
        network = create_timm_model(name, "QUALITY.NETWORK.BACKBONE", **maps)
        use_fast_gelu(network)
        super().__init__(network, partial(timm_weights, name, pretrained, SETTING, **maps) if pretrained else None)
        self._out_features = [f"stage{stage}" for stage in sorted(set(stages))]
        self._out_feature_channels = dict(zip(self._out_features, network.feature_info.channels(), strict=True))
        self._out_feature_strides = dict(zip(self._out_features, network.feature_info.reduction(), strict=True))

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.stage_maps(images)
        if getattr(getattr(self.network, "output_fmt", None), "value", None) == "NHWC":
            maps = [features.permute(0, 3, 1, 2) for features in maps]
        return dict(zip(self._out_features, maps, strict=True))


@BACKBONE_REGISTRY.register()
def build_timm_stages_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    settings = cfg.QUALITY.NETWORK
    backbone = TimmStages(settings.BACKBONE, settings.STAGES, "" if cfg.MODEL.WEIGHTS else settings.PRETRAINED)
    for name, parameter in backbone.named_parameters():
        parameter.requires_grad_(not any(part in name for part in cfg.QUALITY.FROZEN))
    return backbone


@BACKBONE_REGISTRY.register()
def build_patch_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    side = cfg.QUALITY.NETWORK.SIZE // patch_size_of(cfg.QUALITY.PATCHES.BACKBONE, PATCH_SETTINGS)
    return PatchFeatures(cfg.QUALITY.PATCHES, PATCH_SETTINGS, (side, side))


class Normalise(nn.Module):
    """(N, H, W, 3) in 0-255 to channels-last (N, 3, H, W) on ImageNet's scale."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("deviation", torch.tensor(deviation), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return ((images.to(self.mean.device) - self.mean) / self.deviation).permute(0, 3, 1, 2)


class FrozenFeatures(nn.Module):
    """What the novelty test looks at: "features" (N, 2, D), each channel's mean and maximum, which never train.

    Fine-tuning discards whatever does not separate the known classes, and a new class may differ only in that.
    """

    def __init__(self, cfg: CfgNode, pretrained: str) -> None:
        super().__init__()
        self.normalise = Normalise(cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD)
        self.backbone = TimmStages(cfg.QUALITY.NETWORK.BACKBONE, NOVELTY_STAGES, pretrained)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.backbone(self.normalise(images)).values()
        by_stage = [torch.stack([each.mean((2, 3)), each.amax((2, 3))], 1) for each in maps]
        return {"features": torch.cat(by_stage, 2)}

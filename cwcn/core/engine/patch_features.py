"""Frozen patch features from a vision transformer, which the good-parts model and the grader both judge."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from ..errors import require
from ..limits import Limit, list_of, whole
from .backbones import PretrainedBackbone, create_timm_model, timm_weights


def patch_feature_config() -> CfgNode:
    settings = CfgNode()
    settings.BACKBONE = "vit_small_patch14_dinov2.lvd142m"  # a vision transformer of timm's; it stays frozen
    settings.PRETRAINED = "auto"  # "auto" (from the hub), a weights file, or "" for random weights
    settings.BLOCKS = (4, 8)  # those whose outputs describe a patch, from 1
    return settings


BLOCKS_LIMIT: Limit = list_of(whole(1, 40), 1)


class PatchFeatures(PretrainedBackbone):
    """Images (N, H, W, 3) in 0-255 to (N, patches, D), from the chosen blocks side by side."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: CfgNode, key: str, grid: Sequence[int]) -> None:
        """`settings` is a `patch_feature_config`, and `key` its place in the config. `grid` is (rows, columns)."""
        name, blocks, self.grid = settings.BACKBONE, sorted(set(settings.BLOCKS)), tuple(grid)
        size = [side * patch_size_of(name, key) for side in grid]
        network = create_timm_model(name, f"{key}.BACKBONE", depth=max(blocks), **_fixed(size))
        start = partial(_first_blocks, name, settings.PRETRAINED, key, size, list(network.state_dict()))
        super().__init__(network.requires_grad_(False), start if settings.PRETRAINED else None)
        self.blocks, self.width = [block - 1 for block in blocks], network.embed_dim * len(blocks)
        for buffer, statistic in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(buffer, 255 * torch.tensor(network.pretrained_cfg[statistic]), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        self.load_pretrained()
        images = ((images.to(self.mean.device) - self.mean) / self.deviation).permute(0, 3, 1, 2)
        outputs = self.network.forward_intermediates(  # type: ignore[operator]
            images, indices=self.blocks, intermediates_only=True, output_fmt="NLC"
        )
        width = self.width // len(outputs)
        return torch.cat([F.layer_norm(output.float(), (width,)) for output in outputs], 2)


@cache
def patch_size_of(name: str, key: str) -> int:
    with torch.random.fork_rng(devices=[]):
        network = create_timm_model(name, f"{key}.BACKBONE", depth=1)
    require(hasattr(network, "patch_embed") and hasattr(network, "embed_dim"), f"{name} is no vision transformer")
    return network.patch_embed.patch_size[0]


def _fixed(size: list[int]) -> dict[str, Any]:
    """timm then fits the position embedding to the size once, as it loads the weights."""
    return {"img_size": size, "dynamic_img_size": False}


def _first_blocks(name: str, source: str, key: str, size: list[int], wanted: Sequence[str]) -> dict[str, Tensor]:
    state = timm_weights(name, source, f"{key}.PRETRAINED", **_fixed(size))
    require(set(wanted) <= set(state), f"{key}.BLOCKS names a block that {name} does not have")
    return {tensor: state[tensor] for tensor in wanted}

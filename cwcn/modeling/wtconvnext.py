"""WTConvNeXt as a plain network. Parameter names are timm's, so published weights load."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.engine.gelu import Gelu
from .exchange import Exchange
from .wavelet import WTConv2d


class Variant(NamedTuple):
    depths: tuple[int, ...]
    widths: tuple[int, ...]
    convnext: str  # the timm weights that it starts from by default


VARIANTS = {
    "toy": Variant((1, 1, 2, 1), (16, 24, 32, 32), ""),  # for tests: it has no pretrained weights
    "atto": Variant((2, 2, 6, 2), (40, 80, 160, 320), "convnext_atto.d2_in1k"),
    "tiny": Variant((3, 3, 9, 3), (96, 192, 384, 768), "convnext_tiny.in12k_ft_in1k"),
    "small": Variant((3, 3, 27, 3), (96, 192, 384, 768), "convnext_small.fb_in22k_ft_in1k"),
    "base": Variant((3, 3, 27, 3), (128, 256, 512, 1024), "convnext_base.fb_in22k_ft_in1k"),
}


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels of (N, C, H, W); the permutes are free on channels-last tensors."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_tracing():
            return self._by_convolutions(x)
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    def _by_convolutions(self, x: Tensor) -> Tensor:
        """For exports. The runtimes copy a tensor at each permute, which took a quarter of their time."""
        (channels,) = self.normalized_shape
        averaging = torch.full((1, channels, 1, 1), 1 / channels)
        centred = x - F.conv2d(x, averaging)
        standardised = centred * torch.rsqrt(F.conv2d(centred * centred, averaging) + self.eps)
        return standardised * self.weight.view(-1, 1, 1) + self.bias.view(-1, 1, 1)


class Mlp(nn.Module):
    """1x1 convolutions: on the CPU they are twice as fast as the same product through `F.linear`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(channels, 4 * channels, 1)
        self.act = Gelu()
        self.fc2 = nn.Conv2d(4 * channels, channels, 1)

    def forward(self, x: Tensor, scale: Tensor) -> Tensor:
        assert self.fc2.bias is not None
        return F.conv2d(self.act(self.fc1(x)), self.fc2.weight * scale.view(-1, 1, 1, 1), self.fc2.bias * scale)


class Block(nn.Module):
    def __init__(self, channels: int, levels: int, spatial_kernel_size: int) -> None:
        super().__init__()
        self.conv_dw = WTConv2d(channels, channels, wt_levels=levels, spatial_kernel_size=spatial_kernel_size)
        self.norm = ChannelNorm(channels)
        self.mlp = Mlp(channels)
        self.gamma = nn.Parameter(torch.full((channels,), 1e-6))

    def forward(self, x: Tensor, exchange: Exchange | None = None) -> Tensor:
        return x + self.mlp(self.norm(self.conv_dw(x, exchange)), self.gamma)


class Stage(nn.Module):
    def __init__(self, before: int | None, channels: int, depth: int, levels: int, spatial_kernel_size: int) -> None:
        super().__init__()
        halve = [ChannelNorm(before), nn.Conv2d(before, channels, 2, stride=2)] if before else []
        self.downsample = nn.Sequential(*halve)
        self.blocks = nn.ModuleList(Block(channels, levels, spatial_kernel_size) for _ in range(depth))

    def forward(self, x: Tensor, mode: str | None, crossed_before: int) -> Tensor:
        x = self.downsample(x)
        for number, block in enumerate(self.blocks, crossed_before):
            x = block(x, Exchange(mode, into_b=number % 2 == 0) if mode else None)
        return x


class WTConvNeXt(nn.Module):
    """Maps images (N, 3, H, W) to the four stages' features, at strides 4, 8, 16 and 32.

    With `exchange` set, a batch in training mode is read as pairs [A; B]. In `exchange_stages` (from 1) the
    blocks then take turns: B takes A's high bands, then A takes B's.
    """

    def __init__(
        self,
        variant: str = "tiny",
        levels: Sequence[int] = (5, 4, 3, 2),
        spatial_kernel_size: int = 5,
        exchange: str | None = None,
        exchange_stages: Collection[int] = (2, 3),
    ) -> None:
        super().__init__()
        self.depths, self.widths, _ = VARIANTS[variant]
        self.exchange, self.exchange_stages = exchange, exchange_stages
        self.stem = nn.Sequential(nn.Conv2d(3, self.widths[0], 4, stride=4), ChannelNorm(self.widths[0]))
        self.stages = nn.ModuleList(
            Stage(before, width, depth, level, spatial_kernel_size)
            for before, width, depth, level in zip((None, *self.widths), self.widths, self.depths, levels, strict=False)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        x = self.stem(images.contiguous(memory_format=torch.channels_last))
        features, crossed = [], 0
        for number, (stage, depth) in enumerate(zip(self.stages, self.depths, strict=True), 1):
            mode = self.exchange if self.training and number in self.exchange_stages else None
            x = stage(x, mode, crossed)
            crossed += depth if mode else 0
            features.append(x)
        return features

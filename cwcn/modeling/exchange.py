"""The crossed exchange: one half of a batch of pairs takes the other half's high bands."""

from dataclasses import dataclass

import torch
from torch import Tensor

LEVELS_CROSSED = {"3level": 3, "direct": 1, "style": 1}


@dataclass(frozen=True)
class Exchange:
    """A hook for `WTConv2d.forward`. The batch is [A; B], and gradients reach the donor.

    "3level" and "direct" replace the receiver's high bands at the three finest levels, or at the finest.
    "style" first gives the donor's bands the receiver's mean and deviation, by sample, channel and band.
    """

    mode: str
    into_b: bool

    def __call__(self, bands: Tensor, level: int) -> Tensor:
        """bands: (2P, 4C, H, W), the low band's C channels first."""
        if level >= LEVELS_CROSSED[self.mode]:
            return bands
        if len(bands) % 2:
            raise ValueError(f"the exchange needs a batch of pairs, and got {len(bands)} images")
        channels = bands.shape[1] // 4
        low, high = bands.split([channels, 3 * channels], 1)
        donor, receiver = high.chunk(2)[:: 1 if self.into_b else -1]
        given = _restyle(donor, receiver) if self.mode == "style" else donor
        return torch.cat([low, torch.cat([donor, given] if self.into_b else [given, donor])], 1)


def _restyle(content: Tensor, style: Tensor) -> Tensor:
    """sigma(style) * (content - mu(content)) / sigma(content) + mu(style), over height and width."""

    def moments(x: Tensor) -> tuple[Tensor, Tensor]:
        variance, mean = torch.var_mean(x.float(), (2, 3), correction=0, keepdim=True)
        return mean, (variance + 1e-12).sqrt()

    (content_mean, content_deviation), (style_mean, style_deviation) = moments(content), moments(style)
    return ((content - content_mean) * (style_deviation / content_deviation) + style_mean).to(content.dtype)

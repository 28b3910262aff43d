"""The crossed exchange: one half of a batch of pairs takes the other half's high bands."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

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
        channels = bands.shape[1] // 4
        low, high = bands.split([channels, 3 * channels], 1)
        donor, receiver = self._donor_and_receiver(high)
        given = _restyle(donor, receiver) if self.mode == "style" else donor
        return torch.cat([low, self._in_order(donor, given)], 1)

    @property
    def is_linear(self) -> bool:
        return self.mode != "style"

    def add_effect(self, y: Tensor, x: Tensor, gain: Tensor, levels: int) -> Tensor:
        """The crossed output of a Haar branch that only multiplies x by `gain`, from the uncrossed output y.

        The receiver gains gain * H(donor - receiver), where H leaves the crossed high bands.
        """
        donor, receiver = self._donor_and_receiver(x)
        high = _without_block_means(donor - receiver, 2 ** min(levels, LEVELS_CROSSED[self.mode]))
        unchanged, changed = self._donor_and_receiver(y)
        return self._in_order(unchanged, torch.addcmul(changed, high, gain.to(y.dtype)))

    def _donor_and_receiver(self, batch: Tensor) -> tuple[Tensor, ...]:
        if len(batch) % 2:
            raise ValueError(f"the exchange needs a batch of pairs, and got {len(batch)} images")
        return batch.chunk(2)[:: 1 if self.into_b else -1]

    def _in_order(self, donor: Tensor, receiver: Tensor) -> Tensor:
        return torch.cat([donor, receiver] if self.into_b else [receiver, donor])


def _without_block_means(x: Tensor, side: int) -> Tensor:
    """Haar's low band is the means of blocks, which are filled up with zeros."""
    height, width = x.shape[2:]
    means = F.avg_pool2d(x, side, ceil_mode=True, divisor_override=side**2)
    return x - F.interpolate(means, scale_factor=side)[:, :, :height, :width]


def _restyle(content: Tensor, style: Tensor) -> Tensor:
    """sigma(style) * (content - mu(content)) / sigma(content) + mu(style), over height and width."""

    def moments(x: Tensor) -> tuple[Tensor, Tensor]:
        variance, mean = torch.var_mean(x.float(), (2, 3), correction=0, keepdim=True)
        return mean, (variance + 1e-12).sqrt()

    (content_mean, content_deviation), (style_mean, style_deviation) = moments(content), moments(style)
    return ((content - content_mean) * (style_deviation / content_deviation) + style_mean).to(content.dtype)

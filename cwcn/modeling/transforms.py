"""One level of the 2-D wavelet transform and its inverse.

Bands are stacked as (N, 4C, H/2, W/2), one block of C channels a band: the low band, then the detail across rows,
across columns, and on the diagonal. That is PyWavelets' order (cA, cH, cV, cD).
"""

from typing import Any

import pywt
import torch
from torch import Tensor
from torch.nn import functional as F

HAAR_GAIN = 2.0  # the Haar functions add without halving; callers fold the factor into their kernels


def filter_bank(wavelet: str) -> tuple[Tensor, Tensor]:
    """Analysis and synthesis filters, each (4, 1, K, K)."""
    dec_low, dec_high, rec_low, rec_high = torch.tensor(pywt.Wavelet(wavelet).filter_bank, dtype=torch.float64)

    def outer(low: Tensor, high: Tensor) -> Tensor:
        planes = [torch.outer(down, across) for across in (low, high) for down in (low, high)]
        return torch.stack(planes)[:, None].float()

    return outer(dec_low.flip(0), dec_high.flip(0)), outer(rec_low, rec_high)


def _regroup(x: Tensor, groups: int) -> Tensor:
    """Read the channels as a table with `groups` rows, and transpose it."""
    count, channels, height, width = x.shape
    return x.reshape(count, groups, -1, height, width).transpose(1, 2).reshape(count, channels, height, width)


def filter_split(x: Tensor, filters: Tensor) -> tuple[Tensor, Tensor]:
    """(bands, low band) of x with even sides, for any wavelet. `filters` is (4C, 1, K, K), four a channel."""
    channels = len(filters) // 4
    bands = F.conv2d(x, filters.to(x.dtype), stride=2, padding=int(filters.shape[-1]) // 2 - 1, groups=int(channels))
    bands = _regroup(bands, channels)
    return bands, bands[:, :channels]


def filter_merge(bands: Tensor, extra_low: Tensor | None, filters: Tensor) -> Tensor:
    """The inverse of `filter_split`, with `extra_low` added to the low band first."""
    channels = len(filters) // 4
    if extra_low is not None:
        bands = torch.cat([bands[:, :channels] + extra_low, bands[:, channels:]], 1)
    padding = int(filters.shape[-1]) // 2 - 1
    return F.conv_transpose2d(
        _regroup(bands, 4), filters.to(bands.dtype), stride=2, padding=padding, groups=int(channels)
    )


def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    count, channels, height, width = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(count, height // 2, 2, width // 2, 2, channels)
    top, bottom = cells.unbind(2)  # (N, H/2, W/2, column, C)
    bands = x.new_empty(count, height // 2, width // 2, 2, 2, channels)  # (..., across columns, across rows, C)
    for index, rows in enumerate((top + bottom, top - bottom)):
        left, right = rows.unbind(3)
        torch.add(left, right, out=bands[:, :, :, 0, index])
        torch.sub(left, right, out=bands[:, :, :, 1, index])
    bands = bands.flatten(3).permute(0, 3, 1, 2)
    return bands, bands[:, :channels]


def _merge(bands: Tensor, extra_low: Tensor | None) -> Tensor:
    count, stacked, height, width = bands.shape
    channels = stacked // 4
    smooth, detail = bands.permute(0, 2, 3, 1).reshape(count, height, width, 2, 2, channels).unbind(3)
    cells = bands.new_empty(count, height, 2, width, 2, channels)
    for column, rows in enumerate((smooth + detail, smooth - detail)):
        low, high = rows.unbind(3)
        if extra_low is not None:
            low += extra_low.permute(0, 2, 3, 1)
        torch.add(low, high, out=cells[:, :, 0, :, column])
        torch.sub(low, high, out=cells[:, :, 1, :, column])
    return cells.view(count, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


# The transform is orthogonal, so each direction is the other's gradient. Passing the low band separately
# spares autograd a zero-filled copy of all the bands at every level.
class _HaarSplit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        return _split(x)

    @staticmethod
    def backward(ctx: Any, bands: Tensor, low: Tensor) -> Tensor:
        return _merge(bands, low)


class _HaarMerge(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, bands: Tensor, extra_low: Tensor | None) -> Tensor:
        return _merge(bands, extra_low)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        bands, low = _split(gradient)
        return bands, low if ctx.needs_input_grad[1] else None


def haar_split(x: Tensor) -> tuple[Tensor, Tensor]:
    """`filter_split` for Haar by additions on channels-last slices, times HAAR_GAIN."""
    return _HaarSplit.apply(x)


def haar_merge(bands: Tensor, extra_low: Tensor | None = None) -> Tensor:
    """`filter_merge` for Haar by additions, times HAAR_GAIN."""
    return _HaarMerge.apply(bands, extra_low)

"""One level of the 2-D wavelet transform and its inverse.

Bands are stacked as (N, 4C, H/2, W/2), one block of C channels a band: the low band, then the detail across rows,
across columns, and on the diagonal. That is PyWavelets' order (cA, cH, cV, cD).
"""

import itertools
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


def pad_to_even(x: Tensor) -> Tensor:
    return F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2))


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


def _to_sum_and_difference(first: Tensor, second: Tensor) -> None:
    """In place: the transform is bound by memory, and temporaries would double what it touches."""
    first += second
    torch.add(first, second, alpha=-2, out=second)


def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    count, channels, height, width = x.shape
    if height % 2 or width % 2:
        x = pad_to_even(x)
    left, right = _cells(x).unbind(3)  # (N, H/2, W/2, row, C)
    bands = x.new_empty(count, *left.shape[1:3], 2, 2, channels)  # (..., across columns, across rows, C)
    torch.add(left, right, out=bands[:, :, :, 0])
    torch.sub(left, right, out=bands[:, :, :, 1])
    _to_sum_and_difference(*bands.unbind(4))
    bands = bands.flatten(3).permute(0, 3, 1, 2)
    return bands, bands[:, :channels]


def _cells(x: Tensor) -> Tensor:
    """A view (N, H/2, W/2, column, row, C)."""
    return x.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).permute(0, 2, 4, 5, 3, 1)


def _add_merged(y: Tensor, bands: Tensor) -> Tensor:
    cells = bands.permute(0, 2, 3, 1).unflatten(3, (2, 2, -1))
    for axis in (3, 4):
        _to_sum_and_difference(*cells.unbind(axis))
    if not (y.shape[2] % 2 or y.shape[3] % 2):
        _cells(y).add_(cells)
        return y
    for column, row in itertools.product((0, 1), repeat=2):
        corners = y[:, :, row::2, column::2].permute(0, 2, 3, 1)
        corners += cells[:, : corners.shape[1], : corners.shape[2], column, row]
    return y


# The transform is orthogonal, so each direction is the other's gradient. Passing the low band separately
# spares autograd a zero-filled copy of all the bands at every level.
class _HaarSplit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        ctx.shape = x.shape
        return _split(x)

    @staticmethod
    def backward(ctx: Any, bands: Tensor, low: Tensor) -> Tensor:
        bands = bands.clone(memory_format=torch.channels_last)
        bands[:, : low.shape[1]] += low
        gradient = torch.empty(ctx.shape, dtype=low.dtype, device=low.device, memory_format=torch.channels_last)
        return _add_merged(gradient.zero_(), bands)


class _HaarMerge(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, bands: Tensor) -> Tensor:
        ctx.mark_dirty(y)
        return _add_merged(y, bands)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, _split(gradient)[0]


def haar_split(x: Tensor) -> tuple[Tensor, Tensor]:
    """`filter_split` for Haar by additions on channels-last slices, times HAAR_GAIN. Odd sides are padded."""
    return _HaarSplit.apply(x)


def add_haar_merged(y: Tensor, bands: Tensor) -> Tensor:
    """Adds the inverse transform of `bands`, times HAAR_GAIN, to y in place. It overwrites `bands`."""
    return _HaarMerge.apply(y, bands)

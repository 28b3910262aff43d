"""Depthwise convolution whose backward pass stays on the CPU's fast kernels."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

_FAST_WIDTH = 3  # oneDNN's tuned weight gradient takes kernels at most this wide


def depthwise_conv(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Size-preserving convolution of x (N, C, H, W) with weight (C, 1, K, K), in x's precision."""
    weight, bias = weight.to(x.dtype), None if bias is None else bias.to(x.dtype)
    needs_gradient = torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad)
    if needs_gradient and x.is_cpu and weight.shape[-1] % 2:
        return _DepthwiseConv.apply(x, weight, bias)
    return _convolve(x, weight, bias)


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    size = int(weight.shape[-1])
    return F.conv2d(x, weight, bias, padding=size // 2 if size % 2 else "same", groups=int(weight.shape[0]))


class _DepthwiseConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x if weight.requires_grad else None, weight)
        return _convolve(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        for_input, for_weight, for_bias = ctx.needs_input_grad
        return (
            _convolve(gradient, weight.flip(2, 3)) if for_input else None,
            _weight_gradient(x, gradient, weight.shape[-1]) if for_weight else None,
            gradient.sum((0, 2, 3)) if for_bias else None,
        )


def _weight_gradient(x: Tensor, gradient: Tensor, size: int) -> Tensor:
    """The (C, 1, K, K) gradient, in strips of kernel columns."""
    channels, padded, strips = x.shape[1], F.pad(x, [size // 2] * 4), []
    for first in range(0, size, _FAST_WIDTH):
        width = min(_FAST_WIDTH, size - first)
        shifted = padded[..., first : first + x.shape[3] + width - 1].contiguous(memory_format=torch.channels_last)
        strips.append(conv2d_weight(shifted, (channels, 1, size, width), gradient, groups=channels))
    return torch.cat(strips, 3)

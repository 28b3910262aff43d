"""Muon for new convolution kernels, and AdamW for the rest.

A head that starts from random weights learns far more in a few hundred steps when its updates are orthogonalised.
torch.optim.Muon takes only 2-D parameters, and always multiplies in bf16, which is very slow on many CPUs.
"""

import math
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
STEP_SIZE = 1 / 3  # an update's root mean square, as a share of the rate
_QUINTIC = (3.4445, -4.775, 2.0315)  # Jordan et al.'s Newton-Schulz coefficients


def suits_muon(parameter: Tensor) -> bool:
    """Hidden kernels. Output layers have few rows, which mean different things and should not be mixed."""
    return parameter.ndim == 4 and min(parameter.shape[:2]) >= 32


def orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T, dtype).T
    x, (a, b, c) = (matrix / (matrix.norm() + 1e-7)).to(dtype), _QUINTIC
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class MuonAdamW(torch.optim.AdamW):
    """Plain AdamW, except in the groups that have "muon" set."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, fused=True)
        self.dtype = dtype
        for group in self.param_groups:
            for kernel in group["params"] if group["muon"] else ():
                # AdamW's loader wants a step count in every state.
                self.state[kernel] = {"momentum": torch.zeros_like(kernel), "step": torch.zeros(())}

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"] if group["muon"] else ():
                if kernel.grad is not None:
                    self._move(kernel, kernel.grad, group["lr"], group["weight_decay"])
                    kernel.grad = None  # so that AdamW passes it over
        super().step()

    def _move(self, kernel: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        momentum = self.state[kernel]["momentum"].lerp_(gradient, 1 - MOMENTUM)
        ahead = gradient.lerp(momentum, MOMENTUM).permute(0, 2, 3, 1)  # Nesterov; the permute is free in channels-last
        update = orthogonalise(ahead.flatten(1), self.dtype)
        size = rate * STEP_SIZE * math.sqrt(max(update.shape))
        kernel.mul_(1 - rate * decay).sub_(update.reshape(ahead.shape).permute(0, 3, 1, 2), alpha=size)

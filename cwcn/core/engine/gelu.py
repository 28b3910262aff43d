"""GELU at full speed on channels-last tensors."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Gelu(nn.Module):
    """The CPU's tuned kernel, which is twice as fast, takes only tensors that look contiguous."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 4 or x.is_contiguous() or torch.jit.is_tracing():
            return F.gelu(x)
        return F.gelu(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def use_fast_gelu(network: nn.Module) -> None:
    """Replace a timm network's exact GELU layers."""
    for name, layer in list(network.named_modules()):
        if type(layer).__name__ == "GELU" and getattr(layer, "approximate", "none") == "none":
            network.set_submodule(name, Gelu())

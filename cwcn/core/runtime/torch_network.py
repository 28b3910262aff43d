"""Calling a torch network with NumPy arrays."""

import numpy as np
import torch
from torch import nn

from ..policy import Outputs
from .hardware import keep_freed_memory, without_tf32


class TorchNetwork:
    """`module` maps a tensor to tensors by name. It runs in float32, so that a verdict is the same on every machine."""

    def __init__(self, module: nn.Module) -> None:
        keep_freed_memory()
        self.module = module
        self.device = next(module.parameters()).device

    def __call__(self, array: np.ndarray) -> Outputs:
        with torch.no_grad(), without_tf32(self.device):
            outputs = self.module(torch.from_numpy(array).to(self.device))
        return {name: output.cpu().numpy() for name, output in outputs.items()}

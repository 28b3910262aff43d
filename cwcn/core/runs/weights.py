"""Weights files: read without running code, and loaded whole or not at all."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ..errors import UserError, require


def serialise(state: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: value.detach().cpu().contiguous().clone() for name, value in state.items()})


def read_weights(path: Path) -> dict[str, Tensor]:
    """Tensors of a .safetensors file, or of a PyTorch file that holds nothing but data."""
    require(path.is_file(), f"{path}: no such weights file; check the path")
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):  # timm's training script stores its arguments
            content: Any = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # the two libraries raise many types for a damaged file
        raise UserError(
            f"{path}: damaged, or holds more than tensors; use a .safetensors file or a plain PyTorch state dict"
        ) from error
    for wrapper in ("state_dict_ema", "state_dict", "model"):
        if isinstance(content, dict) and isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    is_state = isinstance(content, dict) and all(isinstance(value, Tensor) for value in content.values())
    require(is_state, f"{path}: holds no state dict")
    return {str(name).removeprefix("module."): value for name, value in content.items()}


def load_whole(model: nn.Module, state: Mapping[str, Tensor], source: object) -> None:
    """Load `state`, or raise before anything has changed."""
    wanted = model.state_dict()
    faults = [f"{name} is missing" for name in wanted if name not in state]
    for name, value in state.items():
        if name not in wanted:
            faults.append(f"{name} is not in the model")
        elif value.shape != wanted[name].shape:
            faults.append(f"{name} is {tuple(value.shape)}, not {tuple(wanted[name].shape)}")
        elif not value.sum().isfinite():
            faults.append(f"{name} is not finite")
    if faults:
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        raise UserError(f"the weights in {source} do not fit this model: {faults[0]}{more}")
    model.load_state_dict(state)

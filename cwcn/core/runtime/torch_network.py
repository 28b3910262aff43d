"""Building a registered model, and calling a torch network with NumPy arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from torch import nn

from ..engine.config import load_stored_config
from ..errors import UserError, first_line
from ..runs.folder import CONFIG, WEIGHTS, Run
from ..runs.weights import load_whole, read_weights
from .hardware import channels_last, keep_freed_memory, without_tf32


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside this block, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(max(seed, 0))
        yield


def construct_model(cfg: CfgNode) -> nn.Module:
    """Detectron2's `build_model`, with seeded starting weights and channels-last kernels."""
    with seeded(cfg.SEED):
        try:
            model = build_model(cfg)
        except (KeyError, AssertionError, ValueError) as error:  # how Detectron2 refuses settings
            raise UserError(f"the MODEL settings do not fit together: {first_line(error)}") from error
    return channels_last(model)


def load_run_model(run: Run, add_keys: Callable[[CfgNode], None]) -> tuple[CfgNode, nn.Module]:
    cfg = load_stored_config(add_keys, run.file(CONFIG))
    cfg.MODEL.WEIGHTS = str(run.folder)  # so that no starting weights are fetched
    model = construct_model(cfg)
    load_whole(model, read_weights(run.file(WEIGHTS)), run.folder)
    return cfg, model.eval()


class TorchNetwork:
    """Runs in float32, so that a verdict is the same on every machine."""

    def __init__(self, module: nn.Module) -> None:
        keep_freed_memory()
        self.module = module
        self.device = next(module.parameters()).device

    def __call__(self, array: np.ndarray) -> list[np.ndarray]:
        with torch.no_grad(), without_tf32():
            return [output.cpu().numpy() for output in self.module(torch.from_numpy(array).to(self.device))]

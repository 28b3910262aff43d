"""WTConv2d and WTConvNeXt-T against the oracle, which is written the way the WTConv authors' layer is."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cwcn.core.runtime.hardware import autocast, channels_last, choose_precision, keep_freed_memory
from cwcn.modeling import WTConv2d, WTConvNeXt
from tests.oracle import OracleWTConv, oracle_network

from .timing import Row, race, speed_up

BATCH = 8
TINY_STAGES = ((96, 56, 5, 3), (192, 28, 4, 3), (384, 14, 3, 9), (768, 7, 2, 3))  # channels, side, levels, blocks


def _forward(module: Callable[[Tensor], Tensor], x: Tensor) -> None:
    with torch.no_grad():
        module(x)


def _train(module: nn.Module, x: Tensor, gradient: Tensor) -> None:
    module.zero_grad()
    module(x.detach().requires_grad_()).backward(gradient)


def time_layer() -> list[Row]:
    """All 18 layers of WTConvNeXt-T at 224 px in float32, each side in the memory layout of its own network."""
    keep_freed_memory()
    totals = np.zeros(4)
    for channels, side, levels, blocks in TINY_STAGES:
        oracle, layer = OracleWTConv(channels, wt_levels=levels), WTConv2d(channels, channels, wt_levels=levels)
        x = torch.randn(BATCH, channels, side, side)
        last = x.contiguous(memory_format=torch.channels_last)
        forward = race(partial(_forward, oracle, x), partial(_forward, layer, last))
        training = race(partial(_train, oracle, x, x), partial(_train, layer, last, last))
        totals += blocks * np.array(forward + training)
    return [
        speed_up("WTConv2d, forward", totals[0], totals[1], "2x"),
        speed_up("WTConv2d, forward and backward", totals[2], totals[3], "2x"),
    ]


def time_network() -> list[Row]:
    """The baseline runs in float32, and ours in the precision that training would choose on this machine."""
    keep_freed_memory()
    precision, x = choose_precision("auto", "cpu"), torch.randn(BATCH, 3, 224, 224)
    oracle, network = oracle_network(), channels_last(WTConvNeXt("tiny"))

    def ours(images: Tensor) -> Tensor:
        with autocast("cpu", precision):
            return network(images)[-1]

    def step(forward: Callable[[Tensor], Tensor], optimizer: torch.optim.Optimizer) -> None:
        optimizer.zero_grad()
        forward(x).float().square().mean().backward()
        optimizer.step()

    first, second = (torch.optim.SGD(model.parameters(), 1e-6, 0.9) for model in (oracle, network))
    inference = race(partial(_forward, oracle.forward_features, x), partial(_forward, ours, x), rounds=5)
    training = race(partial(step, oracle.forward_features, first), partial(step, ours, second), rounds=3)
    return [
        speed_up(f"WTConvNeXt-T ({precision}), inference", inference[0], inference[1], "3x"),
        speed_up(f"WTConvNeXt-T ({precision}), training step", training[0], training[1], "2x"),
    ]

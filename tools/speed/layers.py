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
ODD_SHAPES = {(6, 80, 72, 56): 5, (6, 160, 37, 29): 4, (6, 320, 20, 20): 3}  # and their levels


def _forward(module: Callable[[Tensor], Tensor], x: Tensor) -> None:
    with torch.no_grad():
        module(x)


def _train(module: nn.Module, x: Tensor, gradient: Tensor) -> None:
    module.zero_grad()
    module(x.detach().requires_grad_()).backward(gradient)


def _race_layers(shape: tuple[int, ...], levels: int) -> np.ndarray:
    """Seconds of the oracle and the layer: forward, then with backward. Each has its own network's memory layout."""
    channels, x = shape[1], torch.randn(shape)
    oracle, layer = OracleWTConv(channels, wt_levels=levels), WTConv2d(channels, channels, wt_levels=levels)
    last = x.contiguous(memory_format=torch.channels_last)
    forward = race(partial(_forward, oracle, x), partial(_forward, layer, last), rounds=25)
    return np.array(forward + race(partial(_train, oracle, x, x), partial(_train, layer, last, last)))


def time_layer() -> list[Row]:
    """In float32: all 18 layers of WTConvNeXt-T at 224 px, and shapes whose sides turn odd."""
    keep_freed_memory()
    stages = [blocks * _race_layers((BATCH, width, side, side), levels) for width, side, levels, blocks in TINY_STAGES]
    seconds = {"the layers of WTConvNeXt-T": np.sum(stages, 0)}
    seconds |= {f"{shape}, {levels} levels": _race_layers(shape, levels) for shape, levels in ODD_SHAPES.items()}
    rows = []
    for name, (slow, fast, slow_training, fast_training) in seconds.items():
        rows.append(speed_up(f"WTConv2d, {name}: forward", slow, fast, "2x"))
        rows.append(speed_up("The same with backward", slow_training, fast_training, "2x"))
    return rows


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

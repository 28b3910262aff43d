"""The ranges of a trained detector's activations, from which an export makes its 8-bit form without any image."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import nn

from ..core.engine.pairs import Sample
from ..core.runs.weights import serialise
from ..core.runtime.int8 import RangeRecorder
from ..core.runtime.torch_network import TorchNetwork
from ..deploy.detector import pad_to_grid


def record_ranges(network: nn.Module, crops: Iterable[Sample]) -> bytes:
    """The content of the run's file. `crops` are augmented, so that the ranges cover other light and sizes too."""
    run, by_crop = TorchNetwork(network), []
    for crop in crops:
        with RangeRecorder() as recorder:
            run(pad_to_grid(crop["image"].permute(1, 2, 0).numpy()))
        by_crop.append(recorder.ranges)
    ranges = {}
    for number, layer in enumerate(zip(*by_crop, strict=True)):
        low, mean, high = np.stack(layer, 1)  # each (crops, C)
        ranges[str(number)] = torch.from_numpy(np.stack([low.min(0), mean.mean(0), high.max(0)]))
    return serialise(ranges)

"""An 8-bit form of a traced network, from the ranges that its convolutions' inputs had in training."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch.overrides import TorchFunctionMode

MARGIN = 1.1  # beyond the ranges that were seen
_FEWEST_CHANNELS = 16  # a narrower convolution costs little, and reads pixels or gives box edges
_UNIT = 1 / 64  # of the input's grid; any will do
_LARGEST_WEIGHT = 63  # without VNNI, the CPU adds pairs of products in 16 bits, which larger weights would overflow


def _is_wide(weight_shape: Sequence[int]) -> bool:
    return min(weight_shape[:2]) >= _FEWEST_CHANNELS


class RangeRecorder(TorchFunctionMode):
    """While it is entered, notes each wide convolution's lowest, mean and highest input (3, C), in the order of use."""

    def __init__(self) -> None:
        super().__init__()
        self.ranges: list[np.ndarray] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func is torch.conv2d and _is_wide(args[1].shape):
            by_channel = args[0].detach().transpose(0, 1).flatten(1)
            self.ranges.append(torch.stack([by_channel.amin(1), by_channel.mean(1), by_channel.amax(1)]).cpu().numpy())
        return func(*args, **(kwargs or {}))


def quantise(graph: bytes, ranges: Sequence[np.ndarray]) -> bytes | None:
    """The graph with its wide convolutions in 8 bits. None if `ranges` are not those of its convolutions."""
    model = onnx.load_from_string(graph)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    with_fixed_weights = [node for node in convolutions if all(name in constants for name in node.input[1:])]
    wide = [node for node in with_fixed_weights if _is_wide(constants[node.input[1]].shape)]
    if [constants[node.input[1]].shape[1] for node in wide] != [each.shape[1] for each in ranges]:
        return None
    range_of = {node.name: each for node, each in zip(wide, ranges, strict=True)}
    nodes: list[onnx.NodeProto] = []
    for node in model.graph.node:
        nodes += _in_8_bits(node, constants, range_of[node.name]) if node.name in range_of else [node]
    used = {name for node in nodes for name in node.input}
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items() if name in used]
    model.graph.CopyFrom(helper.make_graph(nodes, "int8", model.graph.input, model.graph.output, tensors))
    return model.SerializeToString()


def _in_8_bits(conv: onnx.NodeProto, constants: dict[str, np.ndarray], seen: np.ndarray) -> list[onnx.NodeProto]:
    """The nodes that take the place of `conv`. Their constants are added to `constants`.

    A runtime has one grid for all of a convolution's input. So each channel is first moved onto that grid,
    x' = (x - origin) / step, and the weights and the bias undo the move.
    """
    nodes: list[onnx.NodeProto] = []

    def node(operation: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operation, inputs, [f"{conv.name}/{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value: Any, kind: type = np.float32) -> str:
        name = f"{conv.name}/constant{len(constants)}"
        constants[name] = np.asarray(value, kind)
        return name

    source, weight, *bias = conv.input
    low, mean, high = seen[..., None, None]
    origin, step, zero_level = _input_grid(low, high, is_padded=any(helper.get_node_attr_value(conv, "pads")))
    levels, level_size = _weight_grid(constants[weight] * step)
    # On a mean input the result stays as it was, which also takes out most of what rounding the weights changed.
    exact = (constants[weight] * mean).sum((1, 2, 3))
    on_grid = (levels * (mean - origin) / step).sum((1, 2, 3)) * level_size
    moved = node("Add", node("Mul", source, constant(_UNIT / step)), constant(-origin * _UNIT / step))
    grid = constant(_UNIT), constant(zero_level, np.uint8)
    conv.input[:] = [
        node("DequantizeLinear", node("QuantizeLinear", moved, *grid), *grid),
        node("DequantizeLinear", constant(levels, np.int8), constant(level_size / _UNIT), axis=0),
        constant(exact - on_grid + (constants[bias[0]] if bias else 0)),
    ]
    return [*nodes, conv]


def _input_grid(low: np.ndarray, high: np.ndarray, is_padded: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """Each channel's origin and step, both (C, 1, 1), and which of the 256 levels the origin has."""
    below, above = (-MARGIN * low).clip(0), MARGIN * high
    above = above.clip(max(np.median(high - low) / 4, 1e-6))  # a channel that was silent may yet speak
    # Fully stretched, a quiet channel would have weights too small for their own grid.
    widening = np.sqrt((below + above).max() / (below + above))
    if is_padded:  # the padding is zero on the grid, so the origin must be too
        return np.zeros_like(below), widening * np.maximum(below, above) / 127, 128
    return -widening * below, widening * (below + above) / 255, 0


def _weight_grid(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers (O, C, K, K), and what one is worth in each output channel (O,)."""
    level_size = np.abs(weight).max((1, 2, 3)).clip(1e-20) / _LARGEST_WEIGHT
    return (weight / level_size[:, None, None, None]).round(), level_size

"""The one export: trace a run's network, check it in every way that the file may run, and write it with its header."""

import io
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from torch import nn

from ..console import note
from ..errors import require
from ..io.files import PathLike, checksum, write_file
from ..io.outputs import claim_file
from ..policy import Networks
from ..runs.folder import Run
from ..runs.header import make_header
from .int8 import quantise
from .onnx_networks import METADATA_KEY, OnnxNetwork, OpenVinoNetwork, openvino_has_bf16, switch_off_telemetry

OPSET = 17  # opset 11 gives wrong ROI features
_MARK = rb'"runtime": "(openvino|onnxruntime)"'


class Traceable(NamedTuple):
    module: nn.Module  # maps one tensor to tensors by name
    example: np.ndarray
    free_axes: Mapping[int, str]  # the input's dimensions that may vary
    ranges: Sequence[np.ndarray] = ()  # from a `RangeRecorder`; with them the file also gets an 8-bit form


@dataclass(frozen=True)
class Exportable:
    """What a package says of one of its runs."""

    settings: Any  # the dataclass that prediction uses
    networks: Mapping[str, Traceable]
    # Whether networks give the run's results: to rounding if the second argument is true, else as fewer bits allow.
    agrees: Callable[[Networks, bool], bool]
    suits_openvino: bool = True


def export_run(
    run: PathLike, task: str, describe: Callable[[Run], Exportable], out: PathLike, exact: bool, overwrite: bool
) -> Path:
    require(Path(out).suffix.lower() == ".onnx", f"--out must end in .onnx; got {out}")
    path, source = claim_file(out, _MARK, overwrite), Run.open(run, task)
    model = describe(source)
    graphs = {name: _trace(network) for name, network in model.networks.items()}
    require(
        model.agrees({name: OnnxNetwork(graph, path) for name, graph in graphs.items()}, True),
        "the exported model's results differ from the run's, so nothing was written",
    )
    header = make_header(task, asdict(model.settings), source.manifest["training_images"])
    header |= {"date": source.manifest["date"], "weights_checksum": source.weights_checksum}
    runtime = _choose_runtime(graphs, model, exact)
    proto, places = _join(graphs, runtime.int8)
    header |= places | {"bf16_checked": runtime.bf16_checked}
    header["runtime"] = runtime.name  # last, where `claim_file` looks for it
    onnx.helper.set_model_props(proto, {METADATA_KEY: json.dumps(header)})
    write_file(path, proto.SerializeToString())
    return path


def _join(graphs: Mapping[str, bytes], int8: Mapping[str, bytes]) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The first graph, holding the others as tensors of bytes, and where each of those lies in the file.

    Side by side in one graph, every network would run whenever one of them is wanted.
    """
    first, *others = graphs
    proto = onnx.load_from_string(graphs[first])
    held = {name: graphs[name] for name in others} | {f"{name}_int8": graph for name, graph in int8.items()}
    for name, graph in held.items():
        proto.graph.initializer.append(onnx.helper.make_tensor(name, onnx.TensorProto.UINT8, [len(graph)], graph, True))
    content = proto.SerializeToString()  # the header comes after the graph, and moves nothing

    def place(graph: bytes) -> dict[str, Any]:
        start = content.index(graph)
        return {"start": start, "stop": start + len(graph), "sha256": checksum(graph)}

    return proto, {
        "networks": {first: None} | {name: place(graphs[name]) for name in others},
        "int8": {name: place(graph) for name, graph in int8.items()},
    }


class _Runtime(NamedTuple):
    name: str
    bf16_checked: bool
    int8: Mapping[str, bytes]  # the graphs that may run in 8 bits


def _choose_runtime(graphs: Mapping[str, bytes], model: Exportable, exact: bool) -> _Runtime:
    """The file runs only in the ways that were checked here."""
    if exact or not model.suits_openvino:
        return _Runtime("onnxruntime", False, {})
    in_float32 = {name: OpenVinoNetwork(graph, "f32") for name, graph in graphs.items()}
    if not model.agrees(in_float32, True):
        return _Runtime("onnxruntime", False, {})
    int8 = _checked_in_8_bits(graphs, model, in_float32)
    bf16_checked = openvino_has_bf16() and model.agrees(
        {name: OpenVinoNetwork(graph, "bf16") for name, graph in graphs.items()}, False
    )
    if not bf16_checked and len(int8) < len(graphs):
        cause = "This model's results move too much in bf16" if openvino_has_bf16() else "This CPU cannot check bf16"
        note(f"{cause}, so the file will never use it.")
    return _Runtime("openvino", bf16_checked, int8)


def _checked_in_8_bits(graphs: Mapping[str, bytes], model: Exportable, in_float32: Networks) -> dict[str, bytes]:
    checked = {}
    for name, network in model.networks.items():
        if not network.ranges:
            continue
        graph = quantise(graphs[name], network.ranges)
        if graph and model.agrees({**in_float32, name: OpenVinoNetwork(graph, "int8")}, False):
            checked[name] = graph
        else:
            note("This model does not keep its results in 8 bits, so the file will never use them.")
    return checked


def _trace(network: Traceable) -> bytes:
    switch_off_telemetry()  # torch may import ONNX Runtime
    module, example, traced = network.module.eval().cpu(), torch.from_numpy(network.example), io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer warns of every shape that it meets; the export checks itself
        torch.onnx.export(
            module,
            (example,),
            traced,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=list(module(example)),
            dynamic_axes={"image": dict(network.free_axes)},
            opset_version=OPSET,
            dynamo=False,
        )
    return traced.getvalue()

"""The one export: trace a run's network, check it in every way that the file may run, and write it with its header."""

import io
import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from ..console import note
from ..errors import require
from ..io.files import PathLike, write_file
from ..io.outputs import claim_file
from ..policy import Network
from ..runs.folder import Run
from .onnx_networks import METADATA_KEY, OnnxNetwork, OpenVinoNetwork, openvino_has_bf16, switch_off_telemetry

OPSET = 17  # opset 11 gives wrong ROI features
_MARK = rb'"runtime": "(openvino|onnxruntime)"'


@dataclass(frozen=True)
class Exportable:
    """What a package says of one of its runs."""

    module: nn.Module  # maps one tensor to tensors by name
    example: np.ndarray
    free_axes: Mapping[int, str]  # the input's dimensions that may vary
    # Whether a network gives the run's results: to rounding if the second argument is true, else as bf16 allows.
    agrees: Callable[[Network, bool], bool]
    suits_openvino: bool = True


def export_run(
    run: PathLike, task: str, describe: Callable[[Run], Exportable], out: PathLike, exact: bool, overwrite: bool
) -> Path:
    require(Path(out).suffix.lower() == ".onnx", f"--out must end in .onnx; got {out}")
    path, source = claim_file(out, _MARK, overwrite), Run.open(run, task)
    model = describe(source)
    graph = _trace(model)
    require(
        model.agrees(OnnxNetwork(graph, path), True),
        "the exported model's results differ from the run's, so nothing was written",
    )
    header = {key: value for key, value in source.manifest.items() if key not in ("files", "settings")}
    header["weights_checksum"] = source.weights_checksum
    header |= _choose_runtime(graph, model, exact)  # last, where `claim_file` looks for it
    proto = onnx.load_from_string(graph)
    onnx.helper.set_model_props(proto, {METADATA_KEY: json.dumps(header)})
    write_file(path, proto.SerializeToString())
    return path


def _choose_runtime(graph: bytes, model: Exportable, exact: bool) -> dict[str, Any]:
    """The file runs only in the ways that were checked here."""
    if exact or not model.suits_openvino or not model.agrees(OpenVinoNetwork(graph, bf16=False), True):
        return {"bf16_checked": False, "runtime": "onnxruntime"}
    bf16_checked = openvino_has_bf16() and model.agrees(OpenVinoNetwork(graph, bf16=True), False)
    if not bf16_checked:
        cause = "This model's results move too much in bf16" if openvino_has_bf16() else "This CPU cannot check bf16"
        note(f"{cause}, so the file will run in float32 everywhere.")
    return {"bf16_checked": bf16_checked, "runtime": "openvino"}


def _trace(model: Exportable) -> bytes:
    switch_off_telemetry()  # torch may import ONNX Runtime
    module, example, traced = model.module.eval().cpu(), torch.from_numpy(model.example), io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer warns of every shape that it meets; the export checks itself
        torch.onnx.export(
            module,
            (example,),
            traced,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=list(module(example)),
            dynamic_axes={"image": dict(model.free_axes)},
            opset_version=OPSET,
            dynamo=False,
        )
    return traced.getvalue()

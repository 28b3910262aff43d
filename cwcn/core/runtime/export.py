"""Tracing a torch network into one ONNX file that carries its own settings."""

import io
import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from ..errors import require
from ..io.files import PathLike, refuse_existing, write_file
from ..runs.folder import Run
from .onnx_networks import METADATA_KEY

OPSET = 17  # opset 11 gives wrong ROI features


def claim_export(out: PathLike, overwrite: bool) -> Path:
    require(Path(out).suffix.lower() == ".onnx", f"--out must end in .onnx; got {out}")
    refuse_existing([Path(out)], overwrite)
    return Path(out)


def trace(module: nn.Module, example: np.ndarray, axes: Mapping[int, str], outputs: Sequence[str]) -> bytes:
    """`axes` names the input's dimensions that may vary."""
    traced = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer warns of every shape that it meets; the export checks itself
        torch.onnx.export(
            module.eval().cpu(),
            (torch.from_numpy(example),),
            traced,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=list(outputs),
            dynamic_axes={"image": dict(axes)},
            opset_version=OPSET,
            dynamo=False,
        )
    return traced.getvalue()


def write_export(path: Path, graph: bytes, run: Run, fast: bool) -> Path:
    """`fast` lets the file run on OpenVINO; else it runs on ONNX Runtime."""
    model = onnx.load_from_string(graph)
    header = {key: run.manifest[key] for key in ("format", "task", "version", "model", "training_images")}
    header["runtime"] = "openvino" if fast else "onnxruntime"
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(header)})
    write_file(path, model.SerializeToString())
    return path

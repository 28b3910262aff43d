"""Running an exported file. Imports neither torch nor Detectron2."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError, first_line
from ..io.files import read_bytes
from ..runs.folder import check_header

METADATA_KEY = "cwcn"
MAX_MODEL_BYTES = 2 << 30


class OnnxNetwork:
    """ONNX Runtime, in float32: the run's own results to rounding. It uses CUDA if that build is installed."""

    def __init__(self, model: bytes, name: object) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Idle threads that keep spinning would take a core from the decoder.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.on_gpu = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        try:
            providers = ["CUDAExecutionProvider"] * self.on_gpu + ["CPUExecutionProvider"]
            self.session = onnxruntime.InferenceSession(model, options, providers)
        except Exception as error:  # its errors share no base class
            raise UserError(f"{name}: not a usable ONNX file ({first_line(error)[:80]}); export it again") from error
        self._input = self.session.get_inputs()[0].name

    def __call__(self, array: np.ndarray) -> list[np.ndarray]:
        return self.session.run(None, {self._input: array})


class OpenVinoNetwork:
    """OpenVINO, with convolutions in bf16 where the CPU has it: about twice as fast, with slightly moved scores."""

    def __init__(self, model: bytes) -> None:
        # Importing OpenVINO reports to a usage-statistics service, unless this module cannot be found.
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
        import openvino

        core = openvino.Core()
        precision = "bf16" if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"
        graph = core.read_model(model)
        first, *rest = graph.input().get_partial_shape()
        # Where only the batch size varies, a graph for exactly one image is a third faster.
        self._one_by_one = first.is_dynamic and all(side.is_static for side in rest)
        if self._one_by_one:
            graph.reshape([1, *(side.get_length() for side in rest)])
        self._compiled = core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": precision})

    def __call__(self, array: np.ndarray) -> list[np.ndarray]:
        results = [self._compiled(part).to_tuple() for part in (array[:, None] if self._one_by_one else [array])]
        return [np.concatenate(outputs) for outputs in zip(*results, strict=True)]


def open_export(path: Path, task: str) -> tuple[Callable[[np.ndarray], list[np.ndarray]], dict[str, Any]]:
    """The network, and the header that was stored with it."""
    model = read_bytes(path, MAX_MODEL_BYTES)
    exact = OnnxNetwork(model, path)
    try:
        header = json.loads(exact.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "null"))
    except ValueError:
        header = None
    check_header(header, task, path)
    return OpenVinoNetwork(model) if header.get("runtime") == "openvino" and not exact.on_gpu else exact, header

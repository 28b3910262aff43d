"""Running an exported file. Imports neither torch nor Detectron2."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from .errors import UserError, first_line
from .files import read_bytes
from .runs import check_header

METADATA_KEY = "cwcn"
MAX_MODEL_BYTES = 2 << 30


class OnnxNetwork:
    def __init__(self, model: bytes, name: object) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Idle threads that keep spinning would take a core from the decoder.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        local = ("CUDAExecutionProvider", "CPUExecutionProvider")
        try:
            self.session = onnxruntime.InferenceSession(
                model, options, [provider for provider in local if provider in onnxruntime.get_available_providers()]
            )
        except Exception as error:  # its errors share no base class
            raise UserError(f"{name}: not a usable ONNX file ({first_line(error)[:80]}); export it again") from error
        self._input = self.session.get_inputs()[0].name

    def __call__(self, array: np.ndarray) -> list[np.ndarray]:
        return self.session.run(None, {self._input: array})


def open_export(path: Path, task: str) -> tuple[OnnxNetwork, dict[str, Any]]:
    """The network, and the header that was stored with it."""
    network = OnnxNetwork(read_bytes(path, MAX_MODEL_BYTES), path)
    try:
        header = json.loads(network.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "null"))
    except ValueError:
        header = None
    check_header(header, task, path)
    return network, header

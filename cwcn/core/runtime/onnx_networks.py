"""Running an exported file, from any number of threads. Imports neither torch nor Detectron2."""

import json
import os
import platform
import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..errors import UserError, first_line, require
from ..io.files import checksum, read_bytes
from ..policy import Network, Networks, Outputs
from ..runs.header import Header, read_header

METADATA_KEY = "cwcn"
MAX_MODEL_BYTES = 2 << 30
IN_FLIGHT = min(4, os.cpu_count() or 1)  # images at once: one small image cannot keep every core busy
_CUDA = "CUDAExecutionProvider"
_KERNELS_KEPT = 200  # OpenVINO compiles some for each image size, and by default keeps 5,000


def switch_off_telemetry() -> None:
    """Both runtimes report to their makers from the moment that they are imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # OpenVINO then uses a stub


@contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the runtimes' errors share no base class
        cause = first_line(error)[:120]
        raise UserError(f"the exported model failed on this image ({cause}); export it again") from error


class OnnxNetwork:
    """ONNX Runtime, in float32: the run's own results to rounding. It uses CUDA if that build is installed."""

    def __init__(self, model: bytes, name: object) -> None:
        switch_off_telemetry()
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # Windows builds do not read the variable
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # it would keep a plan for each image size
        # Idle threads that keep spinning would take a core from the decoder.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[Any] = ["CPUExecutionProvider"]
        if _CUDA in onnxruntime.get_available_providers():
            providers.insert(0, (_CUDA, {"use_tf32": 0}))  # by default it rounds float32 products to 10 bits
        try:
            self.session = onnxruntime.InferenceSession(model, options, providers)
        except Exception as error:
            raise UserError(f"{name}: not a usable ONNX file ({first_line(error)[:80]}); export it again") from error
        self.on_gpu = _CUDA in self.session.get_providers()  # a build may list it on a machine where it cannot start
        self._input = self.session.get_inputs()[0].name
        self._outputs = [output.name for output in self.session.get_outputs()]

    def __call__(self, array: np.ndarray) -> Outputs:
        with _running():
            return dict(zip(self._outputs, self.session.run(None, {self._input: array}), strict=True))


def _openvino() -> Any:
    switch_off_telemetry()
    import openvino

    return openvino


def openvino_has_bf16() -> bool:
    return "BF16" in _openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def gains_from_int8() -> bool:
    """OpenVINO claims INT8 on every CPU, but the gain is known only on x86."""
    return platform.machine().lower() in ("x86_64", "amd64")


class OpenVinoNetwork:
    """OpenVINO. With convolutions in bf16 or 8 bits it is about twice as fast, and moves the scores slightly.

    The precision "int8" is for a graph that `quantise` made. The rest of that graph runs in float32.
    """

    def __init__(self, model: bytes, precision: Literal["f32", "bf16", "int8"]) -> None:
        self._core = _openvino().Core()
        self._graph = graph = self._core.read_model(model)
        first, *rest = graph.input().get_partial_shape()
        # Where only the batch size varies, a graph for exactly one image is a third faster.
        self._one_by_one = first.is_dynamic and all(side.is_static for side in rest)
        if self._one_by_one:
            graph.reshape([1, *(side.get_length() for side in rest)])
        self._outputs = [output.get_node().get_friendly_name().partition("/")[0] for output in graph.outputs]
        self.precision = precision
        self._alone = self._compile(streams=1).create_infer_request()
        self._side_by_side: queue.Queue[Any] | None = None
        self._callers, self._lock = 0, threading.Lock()

    def _compile(self, streams: int) -> Any:
        floats = "bf16" if self.precision == "bf16" else "f32"
        options = {"INFERENCE_PRECISION_HINT": floats, "CPU_RUNTIME_CACHE_CAPACITY": _KERNELS_KEPT}
        return self._core.compile_model(self._graph, "CPU", options | {"NUM_STREAMS": streams})

    def _requests_side_by_side(self) -> queue.Queue[Any]:
        if self._side_by_side is None:
            compiled, requests = self._compile(streams=IN_FLIGHT), queue.Queue[Any]()
            for _ in range(IN_FLIGHT):
                requests.put(compiled.create_infer_request())
            self._side_by_side = requests
        return self._side_by_side

    @contextmanager
    def _request(self) -> Iterator[Any]:
        """A request holds one image and its results. A lone caller gets every core, and several share them out."""
        with self._lock:
            shared = self._requests_side_by_side() if self._callers else None
            self._callers += 1
        request = None
        try:
            request = shared.get() if shared else self._alone
            yield request
        finally:
            if shared and request:
                shared.put(request)
            with self._lock:
                self._callers -= 1

    def __call__(self, array: np.ndarray) -> Outputs:
        with _running(), self._request() as request:
            parts = array[:, None] if self._one_by_one else [array]
            results = [request.infer(part).to_tuple() for part in parts]
        return dict(zip(self._outputs, map(np.concatenate, zip(*results, strict=True)), strict=True))


def open_export(path: Path, task: str) -> tuple[Networks, Header]:
    """The networks, and the header that was stored with them.

    The first network is the file's own graph. Each further one, and each 8-bit form, lies in it as a tensor of bytes.
    """
    model = read_bytes(path, MAX_MODEL_BYTES)
    first = OnnxNetwork(model, path)
    try:
        stored = json.loads(first.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "null"))
    except ValueError:
        stored = None
    header = read_header(stored, task, path)
    header["weights_checksum"] = header.get("weights_checksum") or checksum(model)
    is_exact = header.get("runtime") != "openvino" or first.on_gpu
    bf16 = not is_exact and bool(header.get("bf16_checked")) and openvino_has_bf16()
    in_8_bits = header.get("int8", {}) if gains_from_int8() else {}

    def graph_at(place: dict[str, Any] | None) -> bytes:
        graph = model[place["start"] : place["stop"]] if place else model
        require(not place or checksum(graph) == place["sha256"], f"{path} is damaged or was changed; copy it again")
        return graph

    networks: dict[str, Network] = {}
    for name, place in header["networks"].items():
        if is_exact:
            networks[name] = OnnxNetwork(graph_at(place), path) if place else first
        elif name in in_8_bits:
            networks[name] = OpenVinoNetwork(graph_at(in_8_bits[name]), "int8")
        else:
            networks[name] = OpenVinoNetwork(graph_at(place), "bf16" if bf16 else "f32")
    return networks, header

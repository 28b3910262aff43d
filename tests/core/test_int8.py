"""The 8-bit form of an exported network."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import cwcn
from cwcn.core.errors import UserError
from cwcn.core.runtime.export import Traceable, _trace
from cwcn.core.runtime.int8 import RangeRecorder, quantise
from cwcn.core.runtime.onnx_networks import OnnxNetwork, OpenVinoNetwork, gains_from_int8

on_x86 = pytest.mark.skipif(not gains_from_int8(), reason="8 bits are used on x86 only")


class Layers(nn.Sequential):
    def __init__(self):
        torch.manual_seed(0)
        wide = [nn.Conv2d(16, 32, 1), nn.GELU(), nn.Conv2d(32, 16, 3, padding=1, bias=False), nn.Conv2d(16, 24, 2, 2)]
        super().__init__(*wide, nn.Conv2d(24, 24, 3, groups=24), nn.Conv2d(24, 4, 1))

    def forward(self, x):
        return {"y": super().forward(x)}


def uneven_input(seed):
    """Its channels lie off centre and differ a hundredfold in size, and the first is silent."""
    sizes = np.append(0, np.geomspace(0.1, 10, 15))[:, None, None]
    return ((np.random.default_rng(seed).uniform(-1, 1, (1, 16, 24, 24)) + 0.7) * sizes).astype(np.float32)


@pytest.fixture(scope="module")
def traced():
    with RangeRecorder() as recorder:
        Layers()(torch.from_numpy(uneven_input(0)))
    return _trace(Traceable(Layers(), uneven_input(0), {2: "height", 3: "width"})), recorder.ranges


def test_only_wide_convolutions_are_recorded(traced):
    ranges, seen = traced[1], uneven_input(0)
    assert [each.shape for each in ranges] == [(3, 16), (3, 32), (3, 16)]
    assert ranges[0] == pytest.approx(np.stack([of(seen, (0, 2, 3)) for of in (np.min, np.mean, np.max)]), rel=1e-5)


@pytest.mark.parametrize(
    "open_graph", [lambda graph: OpenVinoNetwork(graph, "int8"), lambda graph: OnnxNetwork(graph, "a graph")]
)
def test_8_bits_give_nearly_the_same_on_other_input_and_at_its_padded_edges(traced, open_graph):
    graph, image = quantise(*traced), uneven_input(1)[..., :12, :20]
    onnx.checker.check_model(graph)
    expected = Layers()(torch.from_numpy(image))["y"].detach().numpy()
    error = np.abs(open_graph(graph)(np.ascontiguousarray(image))["y"] - expected).max()
    assert 1e-5 < error < 0.02 * np.ptp(expected)


@on_x86
def test_openvino_really_computes_in_8_bits(traced):
    compiled = OpenVinoNetwork(quantise(*traced), "int8")._compile(streams=1)
    layers = [layer.get_rt_info() for layer in compiled.get_runtime_model().get_ordered_ops()]
    kinds = [(layer["layerType"].astype(str), layer["runtimePrecision"].astype(str)) for layer in layers]
    assert kinds.count(("Convolution", "u8")) == 3


def test_ranges_of_another_network_are_not_used(traced):
    graph, ranges = traced
    assert quantise(graph, ranges[:2]) is None and quantise(graph, [*ranges[1:], ranges[0]]) is None


@on_x86
def test_an_exported_detector_runs_in_8_bits_and_scores_as_its_run(detector_run, fast_exports, chips):
    assert cwcn.load(fast_exports[cwcn]).network.precision == "int8"
    assert cwcn.evaluate(fast_exports[cwcn], chips / "test.json")["AP50"] == pytest.approx(
        detector_run.metrics["AP50"], abs=2
    )


def test_another_kind_of_cpu_runs_the_same_file_in_floats(fast_exports, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert cwcn.load(fast_exports[cwcn]).network.precision in ("f32", "bf16")


def test_a_run_without_ranges_exports_in_floats(detector_run, tmp_path):
    manifest = shutil.copytree(detector_run.folder, tmp_path / "run") / "run.json"
    stored = json.loads(manifest.read_text())
    del stored["files"]["ranges.safetensors"]
    manifest.write_text(json.dumps(stored))
    assert cwcn.load(cwcn.export(manifest.parent, out=tmp_path / "model.onnx")).network.precision in ("f32", "bf16")


@on_x86
def test_a_damaged_8_bit_form_is_refused(fast_exports, tmp_path):
    content = bytearray(fast_exports[cwcn].read_bytes())
    place = json.loads(onnx.load(fast_exports[cwcn]).metadata_props[0].value)["int8"]["main"]
    content[place["stop"] - 500] ^= 1
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(UserError, match="is damaged"):
        cwcn.load(tmp_path / "model.onnx")

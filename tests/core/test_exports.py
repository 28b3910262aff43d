"""Exported files, for both packages."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import cwcn
from cwcn.core.errors import UserError
from cwcn.core.runtime import loading
from cwcn.core.runtime.onnx_networks import OnnxNetwork, OpenVinoNetwork, openvino_has_bf16
from tests.helpers import read_csv, run_python


@pytest.mark.parametrize(("exact", "tolerance"), [(True, 1e-3), (False, 0.06)])
def test_an_export_predicts_alike_without_torch(trained, exact, tolerance, tmp_path):
    exported = trained.api.export(trained.run.folder, out=tmp_path / "model.onnx", exact=exact)
    assert isinstance(trained.api.load(exported).network, OnnxNetwork if exact else OpenVinoNetwork)
    script = (
        "import sys; sys.modules.update(torch=None, detectron2=None, timm=None);"
        f"from {trained.api.__name__}.cli import main; sys.exit(main())"
    )
    result = run_python("-c", script, "predict", exported, trained.images, "--out", tmp_path / "onnx")
    assert result.returncode == 0, result.stderr
    trained.api.predict(trained.run.folder, trained.images, out=tmp_path / "torch")
    for ours, theirs in zip(*(read_csv(tmp_path / side / trained.table) for side in ("onnx", "torch")), strict=True):
        number = "score" if "score" in ours else "confidence"
        assert (ours["label"], ours["verdict"]) == (theirs["label"], theirs["verdict"])
        assert float(ours[number]) == pytest.approx(float(theirs[number]), abs=tolerance)
    assert b"\x89PNG" not in exported.read_bytes()
    result = run_python("-c", script, "predict", trained.run.folder, trained.images, "--out", tmp_path / "none")
    assert result.returncode == 2 and "Detectron2" in result.stderr and "Traceback" not in result.stderr


def test_an_export_that_differs_is_not_written(trained, tmp_path, monkeypatch):
    call = OnnxNetwork.__call__
    monkeypatch.setattr(
        "cwcn.core.runtime.onnx_networks.OnnxNetwork.__call__", lambda self, array: call(self, array * 0.8)
    )
    with pytest.raises(UserError, match="differ from the run's"):
        trained.api.export(trained.run.folder, out=tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_model_that_moves_in_fewer_bits_never_runs_in_them(trained, tmp_path, monkeypatch):
    call = OpenVinoNetwork.__call__
    monkeypatch.setattr(OpenVinoNetwork, "__call__", lambda self, array: call(self, array * (self.precision == "f32")))
    exported = trained.api.export(trained.run.folder, out=tmp_path / "model.onnx")
    assert trained.api.load(exported).network.precision == "f32"


def test_a_file_runs_in_bf16_only_if_it_was_checked_in_bf16(trained, fast_exports, tmp_path, monkeypatch):
    if not openvino_has_bf16():
        pytest.skip("needs a CPU with bf16")
    monkeypatch.setattr("cwcn.core.runtime.onnx_networks.gains_from_int8", lambda: False)
    assert trained.api.load(fast_exports[trained.api]).network.precision == "bf16"
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("cwcn.core.runtime.export.openvino_has_bf16", lambda: False)
        exported = trained.api.export(trained.run.folder, out=tmp_path / "model.onnx")
    image = next(trained.images.iterdir())
    ours, theirs = (trained.api.load(model).predict(image) for model in (exported, trained.run.folder))
    number = "score" if trained.api is cwcn else "confidence"
    assert trained.api.load(exported).network.precision == "f32"
    assert getattr(ours, number) == pytest.approx(getattr(theirs, number), abs=1e-4)


@pytest.mark.parametrize("exported", [True, False])
def test_threads_that_share_a_model_each_get_their_own_images_result(trained, fast_exports, exported):
    model = trained.api.load(fast_exports[trained.api] if exported else trained.run.folder)
    images = [np.asarray(Image.open(path)) for path in sorted(trained.images.iterdir())[::4]]
    expected = list(map(model.predict, images))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.predict, images * 20)) == expected * 20


def test_prediction_opens_no_connection_and_both_runtimes_telemetry_is_off(trained, fast_exports, tmp_path):
    script = f"""
import os, sys
def audit(event, arguments):
    if event.startswith("socket.") or event == "subprocess.Popen" and "python" in str(arguments[0]):
        os._exit(3)
    if event == "import" and arguments[0].startswith("onnxruntime") and os.environ["ORT_DISABLE_TELEMETRY"] != "1":
        os._exit(4)
def sockets():
    return {{name for name in os.listdir("/proc/self/fd") if "socket" in os.path.realpath("/proc/self/fd/" + name)}}
inherited = sockets()
sys.addaudithook(audit)
from {trained.api.__name__}.cli import main
status = main()
assert sockets() <= inherited and sys.modules["openvino_telemetry"] is None and "onnxruntime" in sys.modules
sys.exit(status)
"""
    home = tmp_path / "home"  # either runtime's reporter would keep an id for this machine there
    home.mkdir()
    arguments = ["predict", fast_exports[trained.api], trained.images, "--out", tmp_path / "out"]
    result = run_python("-c", script, *arguments, env=os.environ | {"ORT_DISABLE_TELEMETRY": "0", "HOME": str(home)})
    assert result.returncode == 0, result.stderr
    assert not list(home.iterdir())


def test_new_image_sizes_do_not_make_a_model_grow(fast_exports):
    script = """
import itertools, sys, numpy, cwcn
detector = cwcn.load(sys.argv[1]).network
def megabytes_after(sizes):
    for height, width in sizes:
        detector(numpy.zeros((32 * height, 32 * width, 3), numpy.float32))
    return int(open("/proc/self/statm").read().split()[1]) / 256
sizes = sorted(itertools.product(range(2, 16), repeat=2), key=numpy.prod, reverse=True)
print(-megabytes_after(sizes[:60]) + megabytes_after(sizes[60:]))
"""
    assert float(run_python("-c", script, fast_exports[cwcn]).stdout) < 30


def test_a_folder_is_judged_side_by_side_in_order_and_as_single_images_are(
    trained, fast_exports, tmp_path, monkeypatch
):
    exported, streams, compile_graph = fast_exports[trained.api], [], OpenVinoNetwork._compile
    monkeypatch.setattr(loading, "IN_FLIGHT", 3)
    monkeypatch.setattr(OpenVinoNetwork, "_compile", lambda self, **k: streams.append(k) or compile_graph(self, **k))
    model, paths = trained.api.load(exported), sorted(trained.images.iterdir())
    expected = list(map(model.predict, paths))
    assert len(streams) == 1, "a lone caller pays for no second graph"
    together = threading.Barrier(3, timeout=60)  # breaks unless three images are in flight

    def predict(path):
        if path in paths[:3]:
            together.wait()
        return model.predict(path)

    assert list(model.in_flight(predict, paths)) == list(zip(paths, expected, strict=True))
    trained.api.predict(exported, trained.images, out=tmp_path)
    rows = [(row["file"], row["verdict"]) for row in read_csv(tmp_path / trained.table)]
    assert rows == [(str(path), result.verdict) for path, result in zip(paths, expected, strict=True)]

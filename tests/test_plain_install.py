"""A line PC's work, through every dependency. It needs no torch and no fixture, so `make installs` can run it too."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import httpx
import numpy as np
import pytest
import tifffile
from PIL import Image

import cwcn
import tpl_quality
from cwcn.core.runtime import onnx_networks

STORED = Path(__file__).parent / "stored/format2"
DETECTOR, PICTURE = STORED / "detection/model.onnx", STORED / "detection/synthetic.png"


def test_pictures_of_each_kind_get_the_same_verdict(tmp_path):
    picture = Image.open(PICTURE)
    picture.save(tmp_path / "a.webp", lossless=True)
    tifffile.imwrite(tmp_path / "b.tif", np.asarray(picture), compression="lzw")
    with av.open(str(tmp_path / "c.mkv"), "w") as video:
        video.metadata["title"] = "cafe"
        stream = video.add_stream("ffv1", 5, width=picture.width, height=picture.height, pix_fmt="bgr0")
        video.mux([*stream.encode(av.VideoFrame.from_image(picture)), *stream.encode()])
    in_latin_1 = (tmp_path / "c.mkv").read_bytes().replace(b"cafe", b"caf\xe9")  # as cameras write titles
    (tmp_path / "c.mkv").write_bytes(in_latin_1)
    cwcn.predict(DETECTOR, [PICTURE, *sorted(tmp_path.iterdir())], out=tmp_path / "out", overlays=True)
    with (tmp_path / "out/verdicts.csv").open(encoding="utf-8-sig") as table:
        rows = [(row["verdict"], row["score"]) for row in csv.DictReader(table)]
    assert rows == [("NG", rows[0][1])] * 4


def test_labels_are_read_and_scored(tmp_path):
    shutil.copy(PICTURE, tmp_path / "part.png")
    found = cwcn.load(DETECTOR).predict(PICTURE).defects[0]
    sides = zip(("xmin", "ymin", "xmax", "ymax"), map(round, found.box), strict=True)
    box = "".join(f"<{side}>{place}</{side}>" for side, place in sides)
    label = f"<annotation><object><name>{found.label}</name><bndbox>{box}</bndbox></object></annotation>"
    (tmp_path / "part.xml").write_text(label)
    assert cwcn.evaluate(DETECTOR, tmp_path, out=tmp_path / "out")["AP50"] == 100
    assert "data:image" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("api", "name"), [(cwcn, "detection"), (tpl_quality, "quality")])
def test_openvino_gives_the_stored_result(api, name, monkeypatch):
    read_header = onnx_networks.read_header  # the stored files ask for ONNX Runtime
    monkeypatch.setattr(onnx_networks, "read_header", lambda *given: read_header(*given) | {"runtime": "openvino"})
    expected = json.loads((STORED / name / "expected.json").read_text())
    model = api.load(STORED / name / "model.onnx")
    assert isinstance(model.network, onnx_networks.OpenVinoNetwork)
    result = model.predict(STORED / name / "synthetic.png")
    score = result.candidates[0].score if api is cwcn else result.confidence
    assert (result.verdict, score) == (expected["verdict"], pytest.approx(expected["score"], abs=1e-3))


def test_a_station_answers_and_keeps_its_record(tmp_path):
    command = [sys.executable, "-m", "cwcn", "serve", DETECTOR, "--out", tmp_path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as station:
        try:
            address = next(found[0] for line in station.stdout if (found := re.search(r"http://\S+:\d+", line)))
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                answer = client.post("/v1/inspect", files={"images": PICTURE.read_bytes()}).json()
                assert answer["verdict"] == "NG" and client.get(f"/v1/results/{answer['id']}").json() == answer
                assert all(client.get(page).is_success for page in ("/", "/metrics", "/openapi.json", "/v1/health"))
        finally:
            station.kill()

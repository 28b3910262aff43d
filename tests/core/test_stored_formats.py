"""What earlier releases stored opens, whole, in this one."""

import json
import shutil

import pytest

import cwcn
import tpl_quality
from cwcn.core.runtime.onnx_networks import gains_from_int8
from tests.helpers import ROOT, TOY, TOY_STEPS


@pytest.mark.parametrize("stored", ["format1", "format2"])
@pytest.mark.parametrize("model", ["run", "model.onnx"])
@pytest.mark.parametrize(("api", "name"), [(cwcn, "detection"), (tpl_quality, "quality")])
def test_stored_models_open_and_predict_as_they_did(api, name, model, stored):
    folder = ROOT / "tests/stored" / stored / name
    expected = json.loads((folder / "expected.json").read_text())
    result = api.load(folder / model).predict(folder / "synthetic.png")
    best = result.candidates[0] if api is cwcn else result
    assert (best.label, result.verdict) == (expected["label"], expected["verdict"])
    assert (best.score if api is cwcn else best.confidence) == pytest.approx(expected["score"], abs=1e-3)


@pytest.mark.parametrize("model", ["run", "model.onnx"])
def test_a_stored_model_keeps_its_good_parts_and_its_rules(model):
    folder = ROOT / "tests/stored/format2/detection"
    expected = json.loads((folder / "expected.json").read_text())
    result = cwcn.load(folder / model).predict(folder / "synthetic.png")
    assert result.heat.max() == 1
    assert result.score == pytest.approx(expected["image_score"], abs=1e-3)
    assert result.defects[0].size_mm == pytest.approx(expected["size_mm"], abs=1e-2)


@pytest.mark.parametrize("model", ["run", "model.onnx", "exported again"])
def test_a_stored_detector_keeps_its_8_bit_form(model, tmp_path):
    folder = ROOT / "tests/stored/format2/detection_int8"
    expected = json.loads((folder / "expected.json").read_text())
    path = cwcn.export(folder / "run", out=tmp_path / "model.onnx") if model == "exported again" else folder / model
    detector = cwcn.load(path)
    result = detector.predict(folder.with_name("detection") / "synthetic.png")
    assert (result.candidates[0].label, result.verdict) == (expected["label"], expected["verdict"])
    assert result.score == pytest.approx(expected["score"], abs=0.01)
    assert model == "run" or (detector.network.precision == "int8") == gains_from_int8()


def test_a_stored_model_keeps_the_identity_that_records_know_it_by():
    assert cwcn.load(ROOT / "tests/stored/format2/detection/model.onnx").identity == "26bccae777f240e8"


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_stored_runs_can_be_built_on(name, chips, line, parts, tmp_path):
    stored, good = ROOT / "tests/stored" / name, line / "good"
    start = stored / "detection/run"
    tuned = cwcn.train(chips / "train.json", good=good, start_from=start, out=tmp_path / "a", overrides=TOY)
    assert tuned.classes == ["blotch", "disconnection", "scratch"]
    assert 0 < tpl_quality.check_batches(stored / "quality/run", parts / "new")[0]["p_value"] <= 1
    added = tpl_quality.add_class(stored / "quality/run", parts / "new", out=tmp_path / "b", overrides=TOY_STEPS)
    assert added.classes == ["good", "minor_damaged", "damaged"]
    for grade in ("good", "minor_damaged"):
        shutil.copytree(parts / "cube/train" / grade, tmp_path / "shots" / grade)
    adapted = tpl_quality.adapt(stored / "quality/run", tmp_path / "shots", out=tmp_path / "c", overrides=TOY_STEPS)
    assert tpl_quality.load(adapted.folder).predict(stored / "quality/synthetic.png").label in adapted.classes

"""What earlier releases stored opens, whole, in this one."""

import json
import shutil

import pytest

import cwcn
import tpl_quality
from tests.helpers import ROOT, TOY, TOY_STEPS


@pytest.mark.parametrize("model", ["run", "model.onnx"])
@pytest.mark.parametrize(("api", "name"), [(cwcn, "detection"), (tpl_quality, "quality")])
def test_stored_models_of_format_1_open_and_predict_as_they_did(api, name, model):
    folder = ROOT / "tests/stored/format1" / name
    expected = json.loads((folder / "expected.json").read_text())
    result = api.load(folder / model).predict(folder / "synthetic.png")
    best = result.candidates[0] if api is cwcn else result
    assert (best.label, result.verdict) == (expected["label"], expected["verdict"])
    assert (best.score if api is cwcn else best.confidence) == pytest.approx(expected["score"], abs=1e-3)


def test_stored_runs_of_format_1_can_be_built_on(chips, parts, tmp_path):
    stored = ROOT / "tests/stored/format1"
    tuned = cwcn.train(chips / "train.json", start_from=stored / "detection/run", out=tmp_path / "a", overrides=TOY)
    assert tuned.classes == ["blotch", "disconnection", "scratch"]
    assert 0 < tpl_quality.check_batches(stored / "quality/run", parts / "new")[0]["p_value"] <= 1
    added = tpl_quality.add_class(stored / "quality/run", parts / "new", out=tmp_path / "b", overrides=TOY_STEPS)
    assert added.classes == ["good", "minor_damaged", "damaged"]
    for name in ("good", "minor_damaged"):
        shutil.copytree(parts / "cube/train" / name, tmp_path / "shots" / name)
    adapted = tpl_quality.adapt(stored / "quality/run", tmp_path / "shots", out=tmp_path / "c", overrides=TOY_STEPS)
    assert tpl_quality.load(adapted.folder).predict(stored / "quality/synthetic.png").label in adapted.classes

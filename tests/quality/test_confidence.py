"""The grader claims no accuracy and no calibration that its held-out images do not show."""

import json

import tpl_quality
from tests.helpers import TOY_QUALITY, interrupt, main_of, words
from tpl_quality.data.synthetic import write_parts


def test_held_out_images_of_one_class_give_no_accuracy_and_no_calibration(tmp_path, capsys):
    data = write_parts(tmp_path / "data", "cube", {"good": 110, "damaged": 5}, 0, 64)
    assert main_of(tpl_quality)(["train", str(data), "--out", str(tmp_path / "run"), *words(TOY_QUALITY)]) == 0
    said = capsys.readouterr().out
    assert "Balanced accuracy" not in said and "hold no damaged" in said and "uncalibrated" in said
    assert json.loads((tmp_path / "run/metrics.json").read_text())["balanced_accuracy"] is None
    assert not tpl_quality.load(tmp_path / "run").settings.calibrated


def test_held_out_images_that_are_graded_by_chance_calibrate_nothing(tmp_path):
    for seed, name in enumerate(("good", "twin")):
        (write_parts(tmp_path / "drawn", "cube", {"good": 65}, seed, 64) / "good").rename(tmp_path / name)
    (tmp_path / "drawn").rmdir()
    run = tpl_quality.train(tmp_path, out=tmp_path / ".run", overrides=TOY_QUALITY)
    settings = tpl_quality.load(run.folder).settings
    assert (settings.calibrated, settings.temperature) == (False, 1.0)
    assert any("too often wrong" in remark for remark in run.metrics["remarks"])


def test_that_no_class_is_good_is_said_before_training(jobs, tmp_path, capsys):
    interrupt(jobs["grade"], tmp_path, 0, overrides={"QUALITY.GOOD_CLASSES": ["fine"]})
    assert "no verdict will be OK" in capsys.readouterr().err

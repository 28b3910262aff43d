"""A setting out of range stops a command before any work, and never changes a verdict."""

import json
import shutil

import numpy as np
import pytest

import cwcn
import tpl_quality
from cwcn.config import DETECTION_LIMITS, detection_request
from cwcn.core.engine.config import default_config, flatten
from cwcn.core.errors import UserError
from cwcn.data.reading import read_dataset
from cwcn.training.job import DetectorJob
from tests.helpers import TOY, TOY_QUALITY, TOY_RCNN, main_of, words
from tpl_quality.config import QUALITY_LIMITS


@pytest.mark.parametrize(
    ("api", "setting"),
    [
        (cwcn, "TEST.DETECTIONS_PER_IMAGE 0"),
        (cwcn, "MODEL.DEVICE mps"),
        (cwcn, "MODEL.DEVICE cuda:77"),
        (cwcn, "MODEL.PROSL.BETAS 0.1"),
        (cwcn, "MODEL.PROSL.TEMPERATURE 0"),
        (cwcn, "INPUT.AUGMENT.ZOOM -2"),
        (cwcn, "INPUT.CROP_SIZE 32000"),
        (cwcn, "MODEL.ROI_HEADS.SCORE_THRESH_TEST 50"),
        (cwcn, "SOLVER.BASE_LR 1e999"),
        (cwcn, "SOLVER.ITER_RANGE 9,1"),
        (cwcn, "SOLVER.SELF_LABEL.AT 40,70"),
        (tpl_quality, "QUALITY.REVIEW_BELOW 60"),
        (tpl_quality, "QUALITY.AUGMENT.ZOOM -1"),
        (tpl_quality, "QUALITY.NETWORK.DROPOUT 30"),
        (tpl_quality, "QUALITY.NETWORK.SPP_LEVELS 0"),
        (tpl_quality, "MODEL.DEVICE mps"),
    ],
)
def test_a_setting_out_of_range_is_named_before_any_work(api, setting, chips, parts, tmp_path, capsys):
    data, toy = (chips / "train.json", TOY) if api is cwcn else (parts / "cube/train", TOY_QUALITY)
    assert main_of(api)(["train", str(data), "--out", str(tmp_path / "run"), *words(toy), *setting.split()]) == 2
    assert capsys.readouterr().err.startswith(f"error: {setting.split()[0]} is ")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("add_keys", "limits"), [(cwcn.add_cwcn_config, DETECTION_LIMITS), (tpl_quality.add_quality_config, QUALITY_LIMITS)]
)
def test_every_number_that_we_add_has_a_limit(add_keys, limits):
    stock = dict(flatten(default_config(lambda cfg: None)))
    ours = {key: value for key, value in flatten(default_config(add_keys)) if key not in stock}
    numbers = {key for key, value in ours.items() if type(np.ravel(value or 0).tolist()[0]) in (int, float)}
    empty = {key for key, value in ours.items() if value in ("", ()) or value is False}
    assert len(numbers) > 20 and numbers - empty <= limits.keys()


@pytest.mark.parametrize("recipe", ["default", "two_stage"])
def test_a_high_floor_for_listing_boxes_changes_no_verdict(recipe, chips, tmp_path):
    results = []
    for floor in (0.005, 0.95):
        settings = TOY_RCNN | {"MODEL.ROI_HEADS.SCORE_THRESH_TEST": floor}
        run = cwcn.train(chips / "train.json", out=tmp_path / str(floor), recipe=recipe, overrides=settings)
        calibrated = cwcn.calibrate(run.folder, chips / "test.json", out=tmp_path / f"calibrated{floor}")
        predictions = map(cwcn.load(calibrated.folder).predict, sorted((chips / "test").iterdir()))
        results.append([(each.verdict, each.score, each.defects) for each in predictions])
    assert results[0] == results[1] and any(defects for _, _, defects in results[0])


def edited_copy(run, folder, **changes):
    shutil.copytree(run.folder, folder)
    manifest = json.loads((folder / "run.json").read_text())
    manifest["model"] |= changes
    (folder / "run.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize("value", [25, float("nan"), -1, "0.3", None])
def test_stored_thresholds_out_of_range_are_refused(trained, value, tmp_path):
    names = ["review_threshold", "ng_threshold"] if trained.api is cwcn else ["review_below"]
    with pytest.raises(UserError, match="|".join(names)):
        trained.api.load(edited_copy(trained.run, tmp_path / "run", **dict.fromkeys(names, value)))


def test_an_edited_model_no_longer_says_that_it_is_calibrated(detector_run, chips, tmp_path):
    run = cwcn.calibrate(detector_run.folder, chips / "test.json", out=tmp_path / "calibrated")
    edited = edited_copy(run, tmp_path / "edited", ng_threshold=0.99)
    assert cwcn.load(run.folder).settings.calibrated
    for model in (edited, cwcn.export(edited, out=tmp_path / "model.onnx", exact=True)):
        assert (cwcn.load(model).settings.calibrated, cwcn.load(model).settings.ng_threshold) == (False, 0.99)


def test_a_job_cannot_change_its_settings(chips, tmp_path):
    request = detection_request("default", TOY | {"OUTPUT_DIR": tmp_path, "SOLVER.MAX_ITER": 0})
    job = DetectorJob(request, read_dataset(chips / "train.json"), None)
    assert (request.cfg.SOLVER.MAX_ITER, job.cfg.SOLVER.MAX_ITER) == (0, 500)
    with pytest.raises(AttributeError, match="immutable"):
        job.cfg.SOLVER.MAX_ITER = 1

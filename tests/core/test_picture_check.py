"""A frame that shows no product is never OK, whichever model judges it."""

import cv2
import numpy as np
import pytest

import cwcn
import tpl_quality
from cwcn.core.io.images import read_image
from cwcn.core.runtime.picture_check import Picture, fit_limits, measure, without_accidents
from cwcn.data.synthetic import SCENES, draw_chip, write_chips
from tests.helpers import ROOT, save_image

RNG = np.random.default_rng(0)


def noisy(pixels, deviation):
    return (pixels + RNG.normal(0, deviation, (*pixels.shape[:2], 1))).clip(0, 255).astype(np.uint8)


HOPELESS = {  # for these, no stored data is needed
    "black": lambda chip: noisy(chip * 0.0 + 3, 1),
    "flat": lambda chip: noisy(chip * 0.0 + 120, 1),
    "overexposed": lambda chip: noisy(chip * 4.0, 0),
    "cut off": lambda chip: np.concatenate([chip[:90], np.full_like(chip[90:], 128)]),
    "blurred": lambda chip: cv2.GaussianBlur(chip, (0, 0), 4),
}
SPOILT = HOPELESS | {
    "empty": lambda chip: noisy(chip * 0.0 + np.linspace(150, 210, chip.shape[1])[:, None], 5),
    "blurred under noise": lambda chip: noisy(cv2.GaussianBlur(chip, (0, 0), 4), 3),
    "magnified": lambda chip: cv2.resize(chip[64:128, 85:171], chip.shape[1::-1]),
    "enlarged": lambda chip: cv2.resize(chip, None, fx=3, fy=3),
    "shrunk": lambda chip: cv2.resize(chip, None, fx=0.33, fy=0.33, interpolation=cv2.INTER_AREA),
    "foreign": lambda chip: noisy(cv2.resize(RNG.uniform(0, 255, (24, 32, 3)), chip.shape[1::-1]), 3),
}


def chip(scene="normal"):
    return draw_chip([], scene, RNG)[0]


@pytest.fixture(scope="module")
def blind_detector(tmp_path_factory):
    """It finds nothing and has met no good part, so only the picture check can stop a frame."""
    folder = tmp_path_factory.mktemp("blind")
    data = write_chips(folder / "train.json", [["scratch"]] * 9, seed=0)
    return cwcn.train(data, out=folder / "run", overrides={"SOLVER.MAX_ITER": 1, "SOLVER.SELF_LABEL.AT": []})


@pytest.mark.parametrize("fault", SPOILT)
def test_a_spoilt_frame_is_never_ok(blind_detector, fault):
    result = cwcn.load(blind_detector.folder).predict(SPOILT[fault](chip()))
    assert result.verdict == "REVIEW" and result.reason.startswith("the picture is")


def test_true_pictures_pass_in_every_light(blind_detector):
    detector = cwcn.load(blind_detector.folder)
    pictures = [noisy(chip(scene) * exposure, 0) for scene in SCENES for exposure in (0.6, 0.8, 1, 1.05)]
    assert [detector.predict(picture).reason for picture in pictures] == [""] * 12


@pytest.mark.parametrize("fault", HOPELESS)
@pytest.mark.parametrize(("api", "name"), [(cwcn, "detection"), (tpl_quality, "quality")])
def test_a_format_1_export_stops_what_needs_no_stored_data(api, name, fault):
    model = api.load(ROOT / "tests/stored/format1" / name / "model.onnx")
    spoilt = HOPELESS[fault](chip()[64:128, 64:128] if api is tpl_quality and fault == "blurred" else chip())
    assert model.predict(spoilt).verdict != "OK" and model.predict(spoilt).reason.startswith("the picture is")


def test_the_grader_checks_its_pictures_too(quality_run, parts):
    grader, picture = tpl_quality.load(quality_run.folder), read_image(next((parts / "hemisphere/test/good").iterdir()))
    assert "blurred" in grader.predict(cv2.GaussianBlur(picture, (0, 0), 3)).reason
    assert "too dark" in grader.predict(picture // 12).reason


def test_a_black_frame_among_the_training_pictures_does_not_make_black_normal():
    pictures = [Picture(measure(each, 255, 1.0)) for each in [*(chip() for _ in range(9)), HOPELESS["black"](chip())]]
    limits = fit_limits([each.measures for each in without_accidents(pictures)])
    assert [bool(limits.fault(each)) for each in pictures] == [False] * 9 + [True]


def test_calibration_teaches_the_check_a_new_set_up(blind_detector, tmp_path):
    for number in range(6):
        save_image(tmp_path / f"good/{number}.png", SPOILT["shrunk"](chip()))
    save_image(tmp_path / "good/accident.png", HOPELESS["black"](chip()))
    calibrated = cwcn.calibrate(blind_detector.folder, good=tmp_path / "good", out=tmp_path / "run")
    detector = cwcn.load(calibrated.folder)
    assert not detector.predict(tmp_path / "good/0.png").picture_fault and not detector.predict(chip()).picture_fault
    assert detector.predict(HOPELESS["black"](chip())).picture_fault

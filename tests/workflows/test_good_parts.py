"""Learning from good parts, alone and beside the detector."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import cwcn
from cwcn.core.errors import UserError
from cwcn.data.reading import read_dataset
from cwcn.deploy.boxes import iou
from cwcn.deploy.evidence import Evidence, Usual
from cwcn.modeling.good_parts_fitting import deal_folds, group_photographs
from cwcn.workflows.launching import run_config
from tests.helpers import ROOT, TOY, interrupt, main_of, read_csv, run_python, save_image, weights_of, words


@pytest.fixture(params=["good_only_run", "line_run"])
def run(request):
    return request.getfixturevalue(request.param)


def test_no_kind_of_defect_passes_and_good_parts_do(run, line):
    metrics = cwcn.evaluate(run.folder, line / "test.json")
    assert metrics["image_AUROC"] == metrics["image_AUROC_by_kind"]["unseen"] == 100
    assert (metrics["escapes"]["all"]["count"], metrics["escapes"]["unseen"]["of"]) == (0, 6 if run.classes else 18)
    assert metrics["good_images_stopped"]["rate"] <= run.metrics["good_parts"]["expected_stopped"]["high"] < 0.5
    assert (metrics["AP"] is None) == (not run.classes)


def test_what_the_detector_does_not_know_is_an_unknown_box_on_the_defect(run, line):
    detector = cwcn.load(run.folder)
    pixels = read_dataset(line / "test.json").records[-1].pixels().copy()
    pixels[40:70, 100:130:2] = 0
    result = detector.predict(pixels)
    assert (result.verdict, result.defects[0].label) == ("NG", "unknown") and "unlike the good parts" in result.reason
    assert iou(np.array([result.defects[0].box]), np.array([[100, 40, 130, 70]]))[0, 0] > 0.25
    assert all(box.label != "unknown" for box in result.candidates), "mAP stays the detector's own"
    assert result.heat[3, 7] == 1 and np.median(result.heat) < 0.2


def test_a_known_defect_gets_its_class_and_no_second_box(line_run, line):
    detector = cwcn.load(line_run.folder)
    for record in read_dataset(line / "test.json").records[:12:3]:
        labels = [box.label for box in detector.predict(record.path).defects]
        assert labels[0] == record.labels[0] and "unknown" not in labels


def test_the_score_ranks_images_as_the_verdicts_do(run, line, tmp_path):
    save_image(tmp_path / "in/black.png", np.zeros((128, 160), np.uint8))
    cwcn.predict(run.folder, [line / "test", tmp_path / "in"], out=tmp_path / "out", overlays=True)
    rows = sorted(read_csv(tmp_path / "out/verdicts.csv"), key=lambda row: float(row["score"]))
    verdicts = [row["verdict"] for row in rows]
    assert verdicts == sorted(verdicts, key=["OK", "REVIEW", "NG"].index) and {"OK", "NG"} <= set(verdicts)
    assert all(bool(row["reason"]) == (row["verdict"] != "OK") for row in rows)
    for row in (rows[0], rows[-1]):
        picture = Image.open(next((tmp_path / "out/overlays").rglob(f"{Path(row['file']).name}.jpg")))
        red, green, _ = picture.getpixel((1, picture.height - 2))
        assert (red > green) == (row["verdict"] == "NG")


@pytest.mark.parametrize("exact", [True, False])
def test_one_exported_file_holds_all_the_evidence_and_needs_no_torch(run, exact, line, tmp_path):
    exported = cwcn.export(run.folder, out=tmp_path / "model.onnx", exact=exact)
    script = "import sys; sys.modules.update(torch=None, onnx=None); from cwcn.cli import main; sys.exit(main())"
    result = run_python("-c", script, "predict", exported, line / "test", "--out", tmp_path / "onnx")
    assert result.returncode == 0, result.stderr
    cwcn.predict(run.folder, line / "test", out=tmp_path / "torch")
    for ours, theirs in zip(*(read_csv(tmp_path / side / "verdicts.csv") for side in ("onnx", "torch")), strict=True):
        assert float(ours["score"]) == pytest.approx(float(theirs["score"]), abs=2e-3 if exact else 0.06)
        assert ours["model"] == theirs["model"]
    assert b"\x89PNG" not in exported.read_bytes()


def test_a_frame_far_larger_than_the_good_parts_is_judged_at_their_scale(good_only_run, line):
    frame = np.tile(read_dataset(line / "test.json").records[-1].pixels(), (6, 7, 1))
    frame[600:630, 1000:1030:2] = 0
    x0, y0, x1, y1 = cwcn.load(good_only_run.folder).predict(frame).defects[0].box
    assert x0 <= 1015 <= x1 <= x0 + 64 and y0 <= 615 <= y1 <= y0 + 64


def test_large_good_frames_are_cut_into_windows(tmp_path):
    rng = np.random.default_rng(0)
    frames = [rng.normal(130, 4, (700, 900)).astype(np.uint8) for _ in range(11)]
    for number, frame in enumerate(frames[:10]):
        save_image(tmp_path / f"good/{number}.png", frame)
    run = cwcn.train(good=tmp_path / "good", out=tmp_path / "run", overrides=TOY | {"MODEL.GOOD_PARTS.PATCHES": 700})
    detector = cwcn.load(run.folder)
    assert len(detector.settings.patch_grid.places(detector.settings.patch_grid.grid)) == 4
    frames[10][340:360, 440:460] = 20  # where all four meet
    (found,) = [box for box in detector.predict(frames[10]).defects if box.score > 0.9]
    assert iou(np.array([found.box]), np.array([[440, 340, 460, 360]]))[0, 0] > 0.15


def test_a_bad_part_among_the_good_ones_is_pointed_out_and_hides_nothing(line, tmp_path, capsys):
    shutil.copytree(line / "good", tmp_path / "good")
    slipped = shutil.copy(line / "test/synthetic_012.png", tmp_path / "good/slipped.png")
    assert main_of(cwcn)(["train", "--good", str(tmp_path / "good"), "--out", str(tmp_path / "run"), *words(TOY)]) == 0
    assert "really good: slipped.png" in capsys.readouterr().out
    assert "slipped.png" in (tmp_path / "run/report.html").read_text()
    assert [cwcn.load(tmp_path / "run").predict(p).verdict for p in (slipped, line / "test/synthetic_015.png")] == [
        "NG"
    ] * 2


def test_photographs_of_one_part_share_a_fold():
    generator = torch.Generator().manual_seed(0)
    layouts = torch.randn(12, 500, generator=generator).repeat_interleave(3, 0)
    layouts += 0.3 * torch.randn(layouts.shape, generator=generator)
    stated = [str(index) for index in range(36)]
    stated[35] = stated[0]
    parts = group_photographs(layouts, stated)
    folds = deal_folds(parts).reshape(12, 3)
    assert len(set(parts)) == 11 and (folds == folds[:, :1]).all() and folds[0, 0] == folds[11, 0]
    assert np.bincount(folds.ravel()).min() >= 6 and set(deal_folds(np.zeros(10, int))) == set(range(5))


def test_too_few_good_parts_are_said_and_none_are_forgotten(line_run, line, tmp_path):
    for path in sorted((line / "good").iterdir())[:9]:
        save_image(tmp_path / "nine" / path.name, np.asarray(Image.open(path)))
    with pytest.raises(UserError, match=r"takes 10 different good images.*there are 9"):
        cwcn.train(good=tmp_path / "nine", out=tmp_path / "a", overrides=TOY)
    with pytest.raises(UserError, match="would forget the good parts"):
        cwcn.train(line / "few.json", start_from=line_run.folder, out=tmp_path / "b", overrides=TOY)


def test_defects_can_be_added_to_a_model_of_good_parts_by_train_net(good_only_run, line, tmp_path):
    settings = TOY | {"DATASETS.TRAIN": line / "few.json", "DATASETS.GOOD": line / "good", "OUTPUT_DIR": tmp_path}
    settings |= {"MODEL.WEIGHTS": good_only_run.folder}
    run_config(ROOT / "configs/detection/default.yaml", settings, eval_only=False, resume=False, overwrite=False)
    assert cwcn.load(tmp_path).settings.labels == ["blotch", "disconnection", "unknown"]


def test_false_alarms_are_shown_more_often_and_a_resumed_run_is_the_same(line, tmp_path):
    def train(out, overrides=(), **options):
        settings = TOY | {"SOLVER.MAX_ITER": 9, "SOLVER.CHECKPOINT_PERIOD": 2} | dict(overrides)
        return cwcn.train(line / "few.json", good=line / "good", out=out, overrides=settings, **options)

    unbroken = train(tmp_path / "unbroken")
    interrupt(train, tmp_path / "broken", 5)
    assert train(tmp_path / "broken", resume=True).weights_checksum == unbroken.weights_checksum
    plain = train(tmp_path / "plain", {"SOLVER.FALSE_ALARM_REPEATS": 1})
    assert weights_of(plain.folder) != weights_of(unbroken.folder)


def test_calibration_refines_the_whole_verdict(run, line, tmp_path):
    calibrated = cwcn.calibrate(run.folder, line / "test.json", out=tmp_path)
    metrics = cwcn.evaluate(calibrated.folder, line / "test.json")
    assert (
        metrics["calibrated"] and metrics["parts"]["miss"]["count"] == metrics["parts"]["good_not_passed"]["count"] == 0
    )


def test_one_bad_part_among_few_held_out_ones_does_not_deafen_the_detector():
    usual = Usual.of([Evidence(1.0, 1.0, None, box) for box in (0.05, 0.9)])
    assert usual.of_box(0.9) > 2

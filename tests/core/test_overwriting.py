"""--overwrite replaces only what cwcn wrote, and only once the new results are whole."""

import errno
import json
import os
from pathlib import Path

import pytest

import cwcn
from cwcn.core.engine.trainer import PairTrainer
from cwcn.core.errors import UserError
from cwcn.deploy.overlay import overlay
from tests.helpers import files_in, interrupt, main_of, read_csv, save_text, weights_of, write_easy_parts


def test_the_old_run_stays_whole_until_the_new_one_has_finished(train, tmp_path):
    train(tmp_path / "run")
    before = files_in(tmp_path / "run")
    interrupt(train, tmp_path / "run", 5, seed=1, overwrite=True)
    assert before.items() <= files_in(tmp_path / "run").items()
    resumed = train(tmp_path / "run", seed=1, resume=True)
    assert weights_of(resumed.folder) == weights_of(train(tmp_path / "unbroken", seed=1).folder)
    assert files_in(tmp_path / "run").keys() == before.keys()


def test_a_mistyped_setting_costs_no_run(train, tmp_path):
    train(tmp_path)
    before = files_in(tmp_path)
    with pytest.raises(UserError, match=r"SOLVER.OPTIMIZER"):
        train(tmp_path, {"SOLVER.OPTIMIZER": "adam"}, overwrite=True)
    assert files_in(tmp_path) == before


def refuse_to_replace(monkeypatch, name):
    """As Windows does while a program has the file open."""
    replace = os.replace

    def guarded_replace(source, target):
        if Path(target).name == name and Path(target).exists():
            raise PermissionError(errno.EACCES, "Permission denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", guarded_replace)


def test_a_run_that_cannot_move_into_place_is_not_lost(train, tmp_path, monkeypatch):
    train(tmp_path / "run")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="--resume"):
        refuse_to_replace(patch, "report.html")
        train(tmp_path / "run", seed=1, overwrite=True)
    expected = weights_of(train(tmp_path / "unbroken", seed=1).folder)
    monkeypatch.setattr(PairTrainer, "fit", None)
    assert weights_of(train(tmp_path / "run", seed=1, resume=True).folder) == expected


@pytest.mark.parametrize("name", ["log.txt", "config.yaml", "report.html", "model.safetensors"])
def test_training_replaces_no_file_of_the_users(train, name, tmp_path):
    mine = save_text(tmp_path / name, "mine")
    with pytest.raises(UserError, match=f"{name}.*move it away"):
        train(tmp_path, overwrite=True)
    assert files_in(tmp_path) == {mine: b"mine"}


def test_the_recipe_that_was_just_read_is_not_replaced(jobs, tmp_path):
    jobs["detect"](tmp_path / "run")
    before, recipe = files_in(tmp_path / "run"), save_text(tmp_path / "mine.yaml", "_BASE_: run/config.yaml")
    with pytest.raises(UserError, match=r"config.yaml is an input"):
        jobs["detect"](tmp_path / "run", recipe=recipe, seed=1, overwrite=True)
    assert files_in(tmp_path / "run") == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("split {data}/train.json --shots 1 --out {out}", "test.json"),
        ("convert {data}/train.json --out {out}/all.json", "all.json"),
        ("check {data}/train.json --out {out}", "crops.jpg"),
        ("export {run} --exact --out {out}/model.onnx", "model.onnx"),
        ("evaluate {run} {data}/test.json --out {out}", "metrics.json"),
        ("evaluate {run} {data}/test.json --out {out}", "coco_results.json"),
        ("predict {run} {data}/test --out {out}", "verdicts.csv"),
        ("predict {run} {data}/test --out {out}", "predictions.json"),
        ("calibrate {run} {data}/test.json --out {out}", "metrics.json"),
    ],
)
def test_each_command_replaces_its_own_files_and_no_others(command, name, detector_run, chips, tmp_path, capsys):
    def run(out):
        return main_of(cwcn)([*command.format(data=chips, run=detector_run.folder, out=out).split(), "--overwrite"])

    theirs = save_text(tmp_path / "theirs" / name, (chips / "test.json").read_text())
    assert run(theirs.parent) == 2 and "move it away" in capsys.readouterr().err
    assert files_in(theirs.parent) == {theirs: (chips / "test.json").read_bytes()}
    assert run(tmp_path / "ours") == run(tmp_path / "ours") == 0


def test_a_table_that_is_open_in_excel_costs_no_results(trained, tmp_path, monkeypatch):
    images = sorted(trained.images.iterdir())
    trained.api.predict(trained.run.folder, images[:1], out=tmp_path)
    refuse_to_replace(monkeypatch, trained.table)
    with pytest.raises(UserError, match=r"open in another program.*2\.csv"):
        trained.api.predict(trained.run.folder, images[:3], out=tmp_path, overwrite=True)
    assert [len(read_csv(path)) for path in sorted(tmp_path.glob("*.csv"))] == [1, 3]
    if trained.api is cwcn:
        assert len(json.loads((tmp_path / "predictions.json").read_text())["images"]) == 3


def test_a_stopped_calibration_is_simply_run_again(detector_run, chips, tmp_path, monkeypatch, capsys):
    def stop(*_):
        raise KeyboardInterrupt

    command = ["calibrate", str(detector_run.folder), str(chips / "test.json"), "--out", str(tmp_path)]
    with monkeypatch.context() as patch:
        patch.setattr("cwcn.evaluation.assessment.Assessment.report", stop)
        assert main_of(cwcn)(command) == 130
    assert "--resume" not in capsys.readouterr().err
    assert main_of(cwcn)(command) == 0
    assert main_of(cwcn)(command) == 2 and "--resume" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["detect", "grade"])
def test_resuming_a_finished_run_scores_the_data_that_is_asked_for_now(jobs, name, chips, parts, tmp_path):
    first, second = (parts / "cube/test", parts / "hemisphere/test")
    if name == "detect":
        first, second = chips / "test.json", write_easy_parts(tmp_path / "other.json", [["scratch"]] * 5, 3)
    stored = jobs[name](tmp_path / "run", val=first).metrics
    before = files_in(tmp_path / "run")
    again = jobs[name](tmp_path / "run", val=second, resume=True).metrics
    assert (stored["images"], again["images"]) == ((24, 5) if name == "detect" else (45, 60))
    assert files_in(tmp_path / "run") == before


def test_another_programs_checkpoints_stay(train, tmp_path):
    theirs = [save_text(tmp_path / "checkpoints" / name, "mine") for name in ("step_1000.pth", "step_5.pt")]
    train(tmp_path)
    assert all(path.read_text() == "mine" for path in theirs)


def test_an_interrupted_prediction_keeps_its_rows_and_can_be_repeated(exported_detector, chips, tmp_path, monkeypatch):
    draws = iter([overlay])
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr("cwcn.workflows.predict.overlay", lambda *given: next(draws)(*given))
        cwcn.predict(exported_detector, chips / "test", out=tmp_path, overlays=True)
    assert len(read_csv(tmp_path / "verdicts.csv.partial")) == 1
    assert cwcn.predict(exported_detector, chips / "test", out=tmp_path, overlays=True, overwrite=True).total() == 24

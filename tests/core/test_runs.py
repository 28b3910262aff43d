"""The promises about run folders, for both packages."""

import errno
import json
import os
import shutil
import signal

import pytest
import torch
from filelock import FileLock

import cwcn
import tpl_quality
from cwcn import UserError
from cwcn.core.engine.trainer import PairTrainer
from tests.helpers import (
    TOY,
    TOY_QUALITY,
    interrupt,
    main_of,
    read_csv,
    start_command,
    wait_for,
    weights_of,
    words,
)


@pytest.mark.parametrize("name", ["detect", "rcnn", "grade", "add", "adapt"])
def test_a_resumed_run_ends_with_the_same_weights(jobs, name, tmp_path):
    unbroken = jobs[name](tmp_path / "unbroken")
    for step in (1, 3, 7):
        interrupt(jobs[name], tmp_path / "broken", step, resume=True)
    assert weights_of(jobs[name](tmp_path / "broken", resume=True).folder) == weights_of(unbroken.folder)
    assert not (tmp_path / "broken/checkpoints").exists()


def test_a_run_that_is_stopped_while_it_is_being_saved_resumes(train, tmp_path, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("cwcn.core.runs.writer.checksum", stop)
        train(tmp_path / "a")
    assert weights_of(train(tmp_path / "a", resume=True).folder) == weights_of(train(tmp_path / "b").folder)


def test_another_seed_gives_other_weights(train, tmp_path):
    assert weights_of(train(tmp_path / "a", seed=0).folder) != weights_of(train(tmp_path / "b", seed=1).folder)


@pytest.mark.parametrize(
    ("api", "stop"), [(cwcn, signal.SIGKILL), (tpl_quality, signal.SIGKILL), (cwcn, signal.SIGINT)]
)
def test_a_killed_process_resumes_to_the_same_weights(api, stop, chips, parts, tmp_path):
    data, toy = (chips / "train.json", TOY) if api is cwcn else (parts / "cube/train", TOY_QUALITY)
    settings, out = toy | {"SOLVER.MAX_ITER": 30, "SOLVER.CHECKPOINT_PERIOD": 1}, tmp_path / "killed"
    with start_command(api, "train", data, "--out", out, *words(settings)) as process:
        wait_for(lambda: process.poll() is not None or len(list(out.glob("checkpoints/step_*"))) >= 2)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    with pytest.raises(UserError, match="unfinished"):
        api.load(out)
    api.train(data, out=out, resume=True, overrides=settings)
    assert weights_of(out) == weights_of(api.train(data, out=tmp_path / "unbroken", overrides=settings).folder)


def test_a_run_is_never_overwritten_unasked(train, tmp_path):
    first = weights_of(train(tmp_path).folder)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="already holds a run"):
        train(tmp_path, seed=1)
    assert weights_of(train(tmp_path, resume=True).folder) == first
    with pytest.raises(UserError, match="do not fit together"):  # a wrong command must not cost the old run
        train(tmp_path, {"MODEL.META_ARCHITECTURE": "Nothing"}, overwrite=True)
    assert weights_of(tmp_path) == first
    assert weights_of(train(tmp_path, seed=1, overwrite=True).folder) != first
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_two_processes_cannot_write_one_run(train, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(UserError, match="another process"):
        train(tmp_path, resume=True)


def test_changed_settings_and_a_damaged_checkpoint_stop_a_resume(train, tmp_path):
    interrupt(train, tmp_path / "run", 5)
    with pytest.raises(UserError, match=r"SOLVER.BASE_LR was .*, is 0.5"):
        train(tmp_path / "run", {"SOLVER.BASE_LR": 0.5}, resume=True)
    newest = tmp_path / "run/checkpoints/step_00000004.pt"
    content = bytearray(newest.read_bytes())
    middle = len(content) // 2
    content[middle : middle + 300] = bytes(byte ^ 1 for byte in content[middle : middle + 300])
    newest.write_bytes(content)
    with pytest.raises(UserError, match=r"step_00000004.pt is damaged.*step_00000002.pt"):
        train(tmp_path / "run", resume=True)
    newest.unlink()
    assert weights_of(train(tmp_path / "run", resume=True).folder) == weights_of(train(tmp_path / "unbroken").folder)


def test_changed_data_stops_a_resume(chips, tmp_path):
    cwcn.train(chips / "train.json", out=tmp_path, overrides=TOY)
    with pytest.raises(UserError, match="the data was"):
        cwcn.train(chips / "test.json", out=tmp_path, overrides=TOY, resume=True)


def test_a_full_disk_keeps_the_last_checkpoint(train, tmp_path, monkeypatch):
    interrupt(train, tmp_path, 3)
    before = {path: path.read_bytes() for path in tmp_path.glob("checkpoints/*")}

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr(os, "fsync", full)
        train(tmp_path, resume=True)
    assert {path: path.read_bytes() for path in tmp_path.glob("checkpoints/*")} == before
    assert train(tmp_path, resume=True).metrics["steps"] == 9


def test_a_nan_loss_is_an_error_and_spoils_no_checkpoint(train, tmp_path, monkeypatch):
    step = PairTrainer.run_step

    def run_step(trainer):
        if trainer.iter == 3:
            next(trainer.model.parameters()).data.fill_(torch.nan)
        step(trainer)

    monkeypatch.setattr(PairTrainer, "run_step", run_step)
    with pytest.raises(UserError, match="NaN or infinite at step 4"):
        train(tmp_path)
    (saved,) = tmp_path.glob("checkpoints/step_*")
    assert all(value.isfinite().all() for value in torch.load(saved)["model"].values())


def test_a_moved_run_works_and_a_damaged_or_newer_one_is_refused(trained, tmp_path):
    moved, image = shutil.copytree(trained.run.folder, tmp_path / "elsewhere"), next(trained.images.iterdir())
    assert trained.api.load(moved).predict(image) == trained.api.load(trained.run.folder).predict(image)
    with pytest.raises(UserError, match="use the `"):
        (cwcn if trained.api is tpl_quality else tpl_quality).load(moved)
    (moved / "model.safetensors").write_bytes(weights_of(moved)[:-4] + b"abcd")
    with pytest.raises(UserError, match="damaged"):
        trained.api.load(moved)
    (moved / "run.json").write_text(json.dumps(trained.run.manifest | {"format": 99}))
    with pytest.raises(UserError, match="upgrade cwcn"):
        trained.api.load(moved)


def test_predict_gives_error_rows_and_keeps_namesakes_apart(trained, tmp_path, capsys):
    first, second = sorted(trained.images.iterdir())[:2]
    inputs = {
        "day/a.png": first.read_bytes(),
        "day/cut.png": first.read_bytes()[:200],
        "night/a.png": second.read_bytes(),
    }
    for name, content in inputs.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    main = main_of(trained.api)
    pictures = "overlays" if trained.api is cwcn else "heatmaps"
    command = [
        "predict",
        str(trained.run.folder),
        str(tmp_path / "in"),
        "gone.png",
        "--out",
        str(tmp_path / "out"),
        f"--{pictures}",
    ]
    assert main(command) == 1
    rows = read_csv(tmp_path / "out" / trained.table)
    assert [row["file"] for row in rows] == [*(str(tmp_path / "in" / name) for name in inputs), "gone.png"]
    assert [row["verdict"] == "ERROR" for row in rows] == [False, True, False, True]
    assert len(list((tmp_path / "out" / pictures).rglob("a.png.jpg"))) == 2
    assert main(command) == 2 and "already exists" in capsys.readouterr().err
    assert main([*command[:3], *command[4:], "--overwrite"]) == 1


def test_names_stay_text_in_csv(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", '划痕, "é".png']
    for name in names:
        shutil.copy(next(trained.images.iterdir()), name)
    trained.api.predict(trained.run.folder, names, out="out")
    assert [row["file"] for row in read_csv(tmp_path / "out" / trained.table)] == ["'=1+1.png", names[1]]

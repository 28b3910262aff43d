import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import tpl_quality
from cwcn import UserError
from tests.helpers import ROOT, TOY_QUALITY, TOY_STEPS, run_python, save_image, save_text, weights_of, words
from tpl_quality.cli import main
from tpl_quality.data.folders import read_class_folders
from tpl_quality.data.sample import unpack
from tpl_quality.data.synthetic import write_parts
from tpl_quality.workflows.launching import run_config


@pytest.fixture(scope="module")
def extended(quality_run, parts, tmp_path_factory):
    options = {
        "val": parts / "hemisphere/test",
        "overrides": {"SOLVER.MAX_ITER": 60},
    }
    return tpl_quality.add_class(quality_run.folder, parts / "new", out=tmp_path_factory.mktemp("extended"), **options)


def test_a_tiny_classifier_learns_and_then_learns_a_class(extended):
    assert extended.classes == ["good", "minor_damaged", "damaged"], "old indices stay"
    change = extended.metrics["recall_change"]
    assert (
        change["damaged"]["before"] is None and min(change["good"]["before"], change["minor_damaged"]["before"]) >= 85
    )
    assert min(recall["after"] for recall in change.values()) >= 75


def test_classes_can_be_added_again_and_calibration_images_are_never_trained_on(extended, quality_run, parts, tmp_path):
    shutil.copytree(parts / "cube/test/good", tmp_path / "new/方块")
    shutil.copytree(parts / "known/good", tmp_path / "new/good")  # holds the calibration images again
    again = tpl_quality.add_class(extended.folder, tmp_path / "new", out=tmp_path / "run", overrides=TOY_STEPS)
    assert again.classes == [*extended.classes, "方块"]
    held = {example.facts.digest for example in unpack(quality_run.file("calibration.zip"))}
    assert len(held) == 12 and not held & {example.facts.digest for example in unpack(again.file("rehearsal.zip"))}
    with pytest.raises(UserError, match="already knows"):
        tpl_quality.add_class(extended.folder, parts / "new", out=tmp_path / "never")


def test_the_first_stage_changes_only_the_head(quality_run, parts, tmp_path):
    settings = TOY_STEPS | {"QUALITY.ADD_CLASS.HEAD_SHARE": 1.0}
    run = tpl_quality.add_class(quality_run.folder, parts / "new", out=tmp_path, recipe="paper", overrides=settings)
    before, after = (load_file(each.folder / "model.safetensors") for each in (quality_run, run))
    assert {name for name in before if not torch.equal(before[name], after[name])} == {
        "head.weight",
        "head.bias",
        "offsets",
        "readout",
        "head_share",
        "centres",
        "spread",
    }


def test_the_second_stage_trains_everything_at_its_own_rate(quality_run, parts, tmp_path):
    settings = TOY_STEPS | {"QUALITY.ADD_CLASS.HEAD_SHARE": 0.75}  # so its one step is the first of a new Adam
    run = tpl_quality.add_class(quality_run.folder, parts / "new", out=tmp_path, recipe="paper", overrides=settings)
    before, after = (load_file(each.folder / "model.safetensors") for each in (quality_run, run))
    for name in ("backbone.network.layer4.0.conv1.weight", "processor.1.weight"):
        assert (after[name] - before[name]).abs().max().item() == pytest.approx(5e-5, rel=0.05)


def test_the_papers_two_stages_learn_a_class_by_gradients_alone(quality_run, parts, tmp_path):
    options = {"recipe": "paper", "val": parts / "hemisphere/test", "overrides": {"SOLVER.BASE_LR": 0.01}}
    run = tpl_quality.add_class(quality_run.folder, parts / "new", out=tmp_path, **options)
    weights = load_file(run.folder / "model.safetensors")
    assert not weights["readout"].any() and not weights["offsets"].any()
    assert min(run.metrics["recall"].values()) >= 70


def test_the_papers_novelty_test_is_fitted_on_every_training_image(parts, tmp_path):
    run = tpl_quality.train(parts / "known", out=tmp_path, overrides=TOY_QUALITY | {"QUALITY.SAMPLE.REHEARSAL": 10})
    assert len(load_file(run.file("novelty.safetensors"))["z"]) == 120 - len(unpack(run.file("calibration.zip")))


def test_adapting_helps_the_target_and_keeps_the_source(extended, parts, tmp_path):
    run = tpl_quality.adapt(
        extended.folder, parts / "cube/train", val=parts / "cube/test", out=tmp_path, overrides={"SOLVER.MAX_ITER": 80}
    )
    before = np.mean([recall["before"] for recall in run.metrics["recall_change"].values()])
    assert run.metrics["balanced_accuracy"] >= before + 15
    assert tpl_quality.evaluate(run.folder, parts / "hemisphere/test")["balanced_accuracy"] >= 70


def test_each_way_of_adapting_gives_its_own_model(extended, parts, tmp_path, capsys):
    command = ["adapt", str(extended.folder), str(parts / "cube/train"), *words(TOY_STEPS)]
    assert main([*command, "--out", str(tmp_path / "a"), "--val", str(parts / "cube/test"), "--baselines"]) == 0
    assert "Control: lambda = 0" in capsys.readouterr().out
    assert main([*command, "--out", str(tmp_path / "b"), "--unlabelled", str(parts / "cube/test")]) == 0
    assert main([*command, "--out", str(tmp_path / "c"), "--source", str(parts / "hemisphere/train")]) == 0
    heads = [load_file(path)["head.weight"] for path in tmp_path.rglob("model.safetensors")]
    assert len({head.numpy().tobytes() for head in heads}) == 7
    assert (
        sum(torch.equal(head, load_file(extended.folder / "model.safetensors")["head.weight"]) for head in heads) == 1
    )


def test_adapting_again_holds_out_nothing_that_was_trained_on(extended, parts, tmp_path):
    first = tpl_quality.adapt(extended.folder, parts / "cube/test", out=tmp_path / "a", overrides=TOY_STEPS)
    second = tpl_quality.adapt(first.folder, parts / "cube/test", out=tmp_path / "b", seed=1, overrides=TOY_STEPS)
    for name in ("calibration.zip", "rehearsal.zip"):
        before, after = (sorted(e.facts.digest for e in unpack(run.file(name))) for run in (first, second))
        assert before == after


def test_16_bit_copies_train_like_the_8_bit_images(quality_run, parts, tmp_path):
    for path in (parts / "new/damaged").iterdir():
        save_image(tmp_path / "deep/damaged" / path.name, np.asarray(Image.open(path)).astype(np.uint16) * 257)
    # Adam would take a full step either way on a gradient near zero, so the last bit of a pixel could decide.
    settings = TOY_STEPS | {"SOLVER.OPTIMIZER": "sgd", "SOLVER.BASE_LR": 0.02, "SOLVER.PRECISION": "float32"}
    runs = [
        tpl_quality.add_class(quality_run.folder, data, out=tmp_path / f"run_{data.name}", overrides=settings)
        for data in (parts / "new", tmp_path / "deep")
    ]
    torch.testing.assert_close(
        *(load_file(run.folder / "model.safetensors")["head.weight"] for run in runs), atol=2e-3, rtol=0
    )


def test_novelty_flags_another_geometry_and_prints_only_json(quality_run, parts, tmp_path, capsys):
    single = tmp_path / "one"
    single.mkdir()
    shutil.copy(next((parts / "hemisphere/test/good").iterdir()), single)
    batches = [str(path) for path in (parts / "cube/test/good", parts / "hemisphere/test/good", single)]
    assert main(["novelty", str(quality_run.folder), *batches, "--json", "--out", str(tmp_path / "out")]) == 0
    results = json.loads(capsys.readouterr().out)
    assert [(r["batch"], r["is_new"], len(r["scores"])) for r in results] == list(
        zip(batches, [True, False, False], [15, 20, 1], strict=True)
    )
    checker = tpl_quality.load_novelty(quality_run.folder)
    images = [Image.open(path) for path in (parts / "hemisphere/test/good").iterdir()]
    assert checker.check([*images, np.zeros((64, 64), np.uint8)])["most_unusual"][0] == "20"
    assert checker.check(np.asarray(images[0].convert("RGB")))["images"] == 1
    assert tpl_quality.check_batches(quality_run.folder, batches[1], method="paper")[0]["vote_threshold"] == 3


def test_verdicts_and_heat_maps(quality_run, parts):
    grader = tpl_quality.load(quality_run.folder)
    verdicts = {
        name: [grader.predict(p).verdict for p in (parts / "hemisphere/test" / name).iterdir()]
        for name in quality_run.classes
    }
    assert verdicts["good"].count("OK") >= 16 and verdicts["minor_damaged"].count("NG") >= 16
    negative = 255 - np.asarray(Image.open(parts / "hemisphere/test/good/synthetic_hemisphere_000.png"))
    assert (grader.predict(negative).verdict, grader.predict(negative).reason) == ("REVIEW", "unusual")
    assert grader.judge(np.array([0.01, 0]), 0.0).reason == "low confidence"
    pitted = np.array(Image.open(parts / "hemisphere/test/good/synthetic_hemisphere_000.png"))
    pitted[20:26, 20:26] = 50
    heat = grader.heat_map(pitted, "minor_damaged")
    assert heat[:32, :32].mean() > 2 * heat[32:, 32:].mean()


def test_classes_are_matched_by_name(extended, parts, tmp_path):
    shutil.copytree(parts / "hemisphere/test/minor_damaged", tmp_path / "minor_damaged")
    expected = {"minor_damaged": extended.metrics["recall"]["minor_damaged"]}
    assert tpl_quality.evaluate(extended.folder, tmp_path)["recall"] == expected
    save_image(tmp_path / "bent/a.png")
    with pytest.raises(UserError, match=r"has the class\(es\) bent"):
        tpl_quality.evaluate(extended.folder, tmp_path)


def test_stray_files_are_passed_over_and_real_faults_are_named(tmp_path):
    for name in ("a/1.png", "a/lot2/1.PNG", "b/1.png", ".thumbnails/1.png", "loose.png"):
        save_image(tmp_path / name)
    for name in ("a/Thumbs.db", "a/._1.png", "notes.txt"):
        save_text(tmp_path / name, "junk")
    assert [example.label for example in read_class_folders(tmp_path)] == ["a", "a", "b"]
    (tmp_path / "empty").mkdir()
    shutil.copy(tmp_path / "a/1.png", tmp_path / "b/copy.png")
    save_text(tmp_path / "b/broken.png", "junk")
    with pytest.raises(UserError, match=r"(?s)empty holds no images.*broken.png.*copy.png are the same image"):
        read_class_folders(tmp_path)


def test_an_image_in_both_train_and_test_is_an_error(quality_run, parts, tmp_path):
    with pytest.raises(UserError, match="training and the test data"):
        tpl_quality.evaluate(quality_run.folder, parts / "known")
    with pytest.raises(UserError, match="training and the test data"):
        tpl_quality.train(parts / "known", val=parts / "known", out=tmp_path, overrides=TOY_QUALITY)


def test_one_image_a_class_trains_and_is_marked_uncalibrated(tmp_path):
    data = write_parts(tmp_path / "data", "cube", {"good": 1, "damaged": 1}, 0, 64)
    run = tpl_quality.train(data, out=tmp_path / "run", overrides=TOY_QUALITY)
    assert not run.manifest["model"]["calibrated"]
    result = tpl_quality.check_batches(run.folder, write_parts(tmp_path / "other", "cube", {"good": 20}, 1, 64))[0]
    assert (result["answer"], result["is_new"], result["rate_promised"]) == ("cannot tell", False, False)
    assert "1 of good where it takes" in result["caveat"]


def test_the_papers_network_trains_and_exports(parts, tmp_path):
    run = tpl_quality.train(
        parts / "cube/train",
        out=tmp_path / "run",
        recipe="paper",
        overrides=TOY_STEPS | {"QUALITY.NETWORK.PRETRAINED": "", "SOLVER.MAX_ITER": 1},
    )
    assert load_file(run.folder / "model.safetensors")["processor.1.weight"].shape == (512, 21 * 512)
    assert tpl_quality.export(run.folder, out=tmp_path / "model.onnx").exists()


def test_every_workflow_runs_from_a_config_file(quality_run, parts, tmp_path, capsys):
    recipes = ROOT / "configs/quality"
    settings = words(
        TOY_QUALITY
        | {"DATASETS.TRAIN": parts / "cube/train", "DATASETS.TEST": parts / "cube/test", "OUTPUT_DIR": tmp_path / "a"}
    )
    result = run_python(ROOT / "tools/train_net.py", "--config-file", recipes / "default.yaml", *settings)
    assert "Balanced accuracy" in result.stdout, result.stderr
    assert weights_of(tmp_path / "a") == weights_of(
        tpl_quality.train(parts / "cube/train", out=tmp_path / "b", overrides=TOY_QUALITY).folder
    )
    for recipe, data, test, expected in (
        ("add_class", "new", "hemisphere/test", "Recall: good"),
        ("adapt", "cube/train/good", None, "The run is in"),
        ("novelty", None, "cube/test/good", "NEW"),
    ):
        given = {"MODEL.WEIGHTS": quality_run.folder, "OUTPUT_DIR": tmp_path / recipe}
        given |= {key: parts / name for key, name in (("DATASETS.TRAIN", data), ("DATASETS.TEST", test)) if name}
        run_config(recipes / f"{recipe}.yaml", TOY_STEPS | given, eval_only=False, resume=False, overwrite=False)
        assert expected in capsys.readouterr().out


def test_benchmark_makes_every_table_and_figure_and_repeats_nothing(parts, tmp_path):
    options = {
        "out": tmp_path,
        "target": parts / "cube",
        "held_out": ["damaged"],
        "seeds": [0],
        "shots": [5],
        "overrides": TOY_QUALITY,
    }
    tables = tpl_quality.benchmark(parts / "hemisphere", adapt_shots=[1], **options)
    assert all(title in tables for title in ("Table 2", "Adding a class", "baseline", "Table 3", "Baseline 3"))
    page = (tmp_path / "report.html").read_text()
    assert all(
        title in page for title in ("LDA projection", "Vote calibration", "t-SNE after DANN", "Accuracy against shots")
    )
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("model.safetensors")}
    tpl_quality.benchmark(parts / "hemisphere", adapt_shots=[1, 2], parts=["adapt"], **options)
    assert len(stamps) == 8 and all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())

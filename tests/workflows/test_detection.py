import json
import shutil

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.torch import load_file

import cwcn
from cwcn import UserError
from cwcn.cli import main
from cwcn.data.catalog import read_named
from cwcn.data.reading import read_dataset
from cwcn.networks import load_model
from tests.helpers import ROOT, TOY, TOY_RCNN, read_csv, run_python, save_text, weights_of, words, write_easy_parts


def test_a_tiny_model_really_learns(detector_run):
    assert detector_run.metrics["AP50"] > 70
    assert set(detector_run.metrics["AP_by_scene"]) == {"normal", "dim", "night-vision"}


def test_classes_that_were_learnt_apart_are_found_together(detector_run, tmp_path):
    detector = cwcn.load(detector_run.folder)
    plan = [[name] for name in detector_run.classes for _ in range(3)]
    images = [record.pixels() for record in read_dataset(write_easy_parts(tmp_path / "a.json", plan, 7)).records[::3]]
    together = detector.predict(np.hstack(images)).candidates
    for name, image in zip(detector_run.classes, images, strict=True):
        assert max(box.score for box in together if box.label == name) > 0.8 * detector.predict(image).score


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("paper", TOY_RCNN),
        ("two_stage", TOY_RCNN | {"MODEL.EXCHANGE.MODE": "style", "MODEL.PROSL.LOSS": "cosine"}),
        ("r50_fpn", TOY_RCNN | {"MODEL.TIMM_RESNET.NAME": "test_resnet", "MODEL.TIMM_RESNET.PRETRAINED": False}),
    ],
)
def test_other_recipes_train_and_load(recipe, settings, chips, tmp_path):
    run = cwcn.train(chips / "train.json", out=tmp_path, recipe=recipe, overrides=settings)
    assert cwcn.load(run.folder).predict(chips / "test/synthetic_000.png").candidates


def test_each_option_of_the_method_changes_the_training(chips, tmp_path):
    options = [
        {},
        {"MODEL.EXCHANGE.STAGES": [3]},
        {"INPUT.PARTIAL_LABELS": "no"},
        {"SOLVER.SELF_LABEL.LEAST_SCORE": 0.0},
    ]
    options += [{"MODEL.EXCHANGE.MODE": mode} for mode in ("none", "direct", "style")]
    options += [{"MODEL.PROSL.LOSS": loss} for loss in ("none", "cosine")]
    runs = [
        cwcn.train(chips / "train.json", out=tmp_path / str(n), overrides=TOY | each) for n, each in enumerate(options)
    ]
    results = {load_file(run.folder / "model.safetensors")["classifier.weight"].numpy().tobytes() for run in runs}
    assert len(results) == len(options)


def test_evaluate_agrees_with_pycocotools_in_the_datas_own_ids(detector_run, chips, tmp_path):
    content = json.loads((chips / "test.json").read_text())
    for item in content["images"] + content["categories"]:
        item["id"] = 50 - item["id"]
    for annotation in content["annotations"]:
        annotation["image_id"], annotation["category_id"] = 50 - annotation["image_id"], 50 - annotation["category_id"]
    content["categories"].reverse()
    data = save_text(tmp_path / "renumbered.json", content)
    assert (
        main(["evaluate", str(detector_run.folder), str(data), "--images", str(chips), "--out", str(tmp_path / "out")])
        == 0
    )
    truth = COCO(data)
    reference = COCOeval(truth, truth.loadRes(str(tmp_path / "out/coco_results.json")), "bbox")
    for step in (reference.evaluate, reference.accumulate, reference.summarize):
        step()
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert [metrics["AP"], metrics["AP50"]] == pytest.approx(100 * reference.stats[:2], abs=0.01)
    assert metrics["AP"] == pytest.approx(detector_run.metrics["AP"], abs=0.01)


def test_the_same_image_in_training_and_test_is_an_error(detector_run, exported_detector, chips, tmp_path):
    with pytest.raises(UserError, match="training and the test data"):
        cwcn.train(chips / "train.json", val=chips / "train.json", out=tmp_path / "run", overrides=TOY)
    for model in (detector_run.folder, exported_detector):
        with pytest.raises(UserError, match="synthetic_000"):
            cwcn.evaluate(model, chips / "train.json")


def test_paths_arrays_and_pil_images_predict_alike(detector_run, chips):
    detector, path = cwcn.load(detector_run.folder), chips / "test/synthetic_000.png"
    expected = detector.predict(path)
    assert expected.verdict == "NG" and expected.defects[0].label == "blotch"
    for image in (Image.open(path), np.asarray(Image.open(path))):
        assert detector.predict(image) == expected
    deep = detector.predict(np.asarray(Image.open(path)).astype(np.uint16) * 257)
    assert deep.score == pytest.approx(expected.score, abs=2e-3)


def test_the_model_also_runs_the_detectron2_way_whatever_its_batch(detector_run):
    model, torch_rng = load_model(detector_run)[1], torch.Generator().manual_seed(0)
    first, second = ({"image": torch.rand(3, *size, generator=torch_rng) * 255} for size in ((96, 96), (150, 120)))
    with torch.no_grad():
        alone, together = model([first])[0]["instances"], model([first, second])[0]["instances"]
    assert len(alone) and torch.equal(alone.pred_boxes.tensor, together.pred_boxes.tensor)


@pytest.mark.parametrize("form", ["labelme", "coco"])
def test_predictions_are_coco_and_can_be_fed_back(form, exported_detector, chips, tmp_path):
    counts = cwcn.predict(exported_detector, chips / "test", out=tmp_path, labels=form, label_count=20)
    assert counts.total() == len(COCO(tmp_path / "predictions.json").imgs) == 24
    with pytest.raises(UserError, match="holds predictions"):
        read_dataset(tmp_path / "predictions.json")
    settings, rows = cwcn.load(exported_detector).settings, read_csv(tmp_path / "verdicts.csv")
    rows.sort(key=lambda row: abs(float(row["score"]) - (settings.review_threshold + settings.ng_threshold) / 2))
    with pytest.raises(UserError, match="nobody has checked"):
        read_dataset(tmp_path / "to_label")
    for file in (tmp_path / "to_label").glob("*.json"):
        file.write_text(file.read_text().replace('"checked": false', '"checked": true'))
    records = read_dataset(tmp_path / "to_label").records
    by_name = {row["file"][-17:]: row for row in rows}
    chosen = [by_name.pop(record.path.name[6:]) for record in records]
    assert [row["score"] for row in chosen] == [row["score"] for row in rows[:20]]  # equal scores come in any order
    assert [len(record.boxes) for record in records] == [int(row["defects"]) for row in chosen]


def test_calibration_sets_thresholds_and_says_what_it_cannot_know(detector_run, chips, tmp_path, capsys):
    run, test = str(detector_run.folder), str(chips / "test.json")
    assert main(["calibrate", run, test, "--miss-rate", "2%", "--out", str(tmp_path / "both")]) == 0
    assert "there are 18, and it takes 183" in capsys.readouterr().out
    metrics = cwcn.evaluate(tmp_path / "both", test)
    assert metrics["calibrated"] and not detector_run.metrics["calibrated"]
    assert metrics["parts"]["miss"]["count"] == 0
    assert weights_of(tmp_path / "both") == weights_of(run)
    good = write_easy_parts(tmp_path / "good.json", [[]] * 5, 9)
    for data in (good, good.with_suffix("")):  # as an export, and as a bare folder
        extra = ["--good", str(data)] if data.is_dir() else [str(data)]
        assert main(["calibrate", run, *extra, "--out", str(tmp_path / "good_only"), "--overwrite"]) == 0
        assert "unknown, since the data holds no bad parts" in capsys.readouterr().out
    with pytest.raises(UserError, match="is the run that this step reads"):
        cwcn.calibrate(run, test, out=run, overwrite=True)


def test_fine_tuning_adds_a_class_and_reports_on_the_old_ones(detector_run, chips, tmp_path):
    content = json.loads(write_easy_parts(tmp_path / "new.json", [["scratch"]] * 3, 7).read_text())
    content["categories"][0]["name"] = "abrasion"
    new = save_text(tmp_path / "new.json", content)
    options = {
        "start_from": detector_run.folder,
        "out": tmp_path / "run",
        "overrides": {"SOLVER.MAX_ITER": 2, "SOLVER.BASE_LR": 1e-6},
    }
    with pytest.raises(UserError, match="would forget"):
        cwcn.train(new, **options)
    run = cwcn.train(new, also=chips / "train.json", val=chips / "test.json", **options)
    assert run.classes == [*detector_run.classes, "abrasion"]
    for name, ap in run.metrics["old_classes"].items():
        assert ap["before"] == pytest.approx(detector_run.metrics["AP_by_class"][name], abs=0.01)
        assert ap["after"] > ap["before"] / 2


@pytest.mark.parametrize("base", ["base_training", "paper_coco_base"])
def test_base_training_then_each_form_of_fine_tuning(base, chips, tmp_path):
    settings = TOY_RCNN | {"DATASETS.EXCLUDE_CLASSES": ["scratch"]}
    first = cwcn.train(chips / "train.json", out=tmp_path / "base", recipe=base, overrides=settings)
    assert first.classes == ["blotch", "disconnection"]
    before = load_file(first.folder / "model.safetensors")
    for recipe in ("finetune", "finetune_frozen", "finetune_cosine"):
        run = cwcn.train(
            chips / "test.json", start_from=first.folder, out=tmp_path / recipe, recipe=recipe, overrides=TOY_RCNN
        )
        after = load_file(run.folder / "model.safetensors")
        same = all(torch.equal(value, after[name]) for name, value in before.items() if name.startswith("backbone."))
        assert len(cwcn.load(run.folder).settings.classes) == 3 and same == (recipe != "finetune")


def test_unlabelled_images_are_labelled_by_the_model_and_learnt_from(detector_run, chips, tmp_path):
    options = {"start_from": detector_run.folder, "overrides": {"SOLVER.MAX_ITER": 10, "INPUT.PARTIAL_LABELS": "no"}}
    plain = cwcn.train(chips / "train.json", out=tmp_path / "plain", **options)
    run = cwcn.train(chips / "train.json", unlabelled=chips / "test", out=tmp_path / "self", **options)
    assert plain.metrics["model_labelled_boxes"] == 0 and 9 <= run.metrics["model_labelled_boxes"] <= 30
    assert weights_of(run.folder) != weights_of(plain.folder)
    with pytest.raises(UserError, match="training and the test data"):
        cwcn.evaluate(run.folder, chips / "test.json")


def test_benchmark_makes_its_tables_and_repeats_nothing(chips, tmp_path):
    options = {
        "out": tmp_path,
        "recipes": ["default MODEL.PROSL.LOSS none"],
        "shots": [1],
        "single_scene": "dim",
        "overrides": TOY,
    }
    cwcn.benchmark(chips / "train.json", chips / "test.json", seeds=[0], **options)
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("model.safetensors")}
    assert "±" in cwcn.benchmark(chips / "train.json", chips / "test.json", seeds=[0, 1], **options)
    assert len(stamps) == 2 and all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())
    (row,) = json.loads((tmp_path / "benchmark.json").read_text())
    assert row["Gap_AP"][1] == row["single_scene_AP"][1] - row["runs"][1]["AP"]
    assert "t-SNE" in (tmp_path / "report.html").read_text()


def test_benchmark_gives_self_training_a_row_of_its_own_paired_with_the_first(chips, tmp_path):
    shutil.copytree(chips / "train", tmp_path / "no labels")
    options = {"out": tmp_path / "out", "shots": [1], "seeds": [0], "unlabelled": tmp_path / "no labels"}
    cwcn.benchmark(chips / "train.json", chips / "test.json", overrides=TOY, **options)
    plain, taught = json.loads((tmp_path / "out/benchmark.json").read_text())
    assert (plain["recipe"], taught["recipe"]) == ("default", "default + unlabelled")
    seen = sorted(len(json.loads(path.read_text())["training_images"]) for path in tmp_path.rglob("run.json"))
    assert seen == [3, len(list((chips / "train").rglob("*.png")))]
    paired = (tmp_path / "out/table.md").read_text().split("paired by seed")[1].split("\n\n")[1]
    change = float(paired.splitlines()[-1].split("|")[3])
    assert change == pytest.approx(taught["runs"][0]["AP"] - plain["runs"][0]["AP"], abs=0.051)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipes": ["default", "defualt"]}, "choose from"),
        ({"recipes": ["default", " "]}, "choose from"),
        ({"recipes": ["default", "default MODEL.PROSL.LOS none"]}, "did you mean MODEL.PROSL.LOSS"),
        ({"single_scene": "dusk"}, "no scene named dusk"),
        ({"shots": [1, 99]}, "not 99"),
    ],
)
def test_benchmark_names_a_slip_before_it_trains_anything(chips, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        cwcn.benchmark(
            chips / "train.json", chips / "test.json", out=tmp_path, overrides=TOY, **{"shots": [1]} | options
        )
    assert not (tmp_path / "runs").exists()


def test_gap_ap_compares_equal_draws_where_a_scene_is_short_of_images(chips, tmp_path):
    options = {"out": tmp_path, "shots": [4], "seeds": [0], "single_scene": "dim", "overrides": TOY}
    cwcn.benchmark(chips / "train.json", chips / "test.json", **options)  # the scene has 3 images a class
    trained = sorted(len(json.loads(path.read_text())["training_images"]) for path in tmp_path.rglob("run.json"))
    assert trained == [9, 9, 12]


def test_train_net_trains_and_evaluates_registered_data_through_the_same_code(chips, tmp_path, monkeypatch):
    for split, name in (("train", "9_shot"), ("test", "test")):
        shutil.copytree(chips / split, tmp_path / "CHIPS" / split)
        save_text(
            tmp_path / f"CHIPS/annotations/{name}.json", (chips / f"{split}.json").read_text().replace(f"{split}/", "")
        )
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    script = [ROOT / "tools/train_net.py", "--config-file", ROOT / "configs/detection/default.yaml"]
    settings = words(
        TOY | {"DATASETS.TRAIN": "('CHIPS_9_shot',)", "DATASETS.TEST": "CHIPS_test", "OUTPUT_DIR": tmp_path / "run"}
    )
    for flags in (["--num-gpus", "1"], ["--eval-only"]):
        result = run_python(*script, *flags, *settings)
        assert result.returncode == 0 and "mAP" in result.stdout, result.stderr
    assert (tmp_path / "run/inference/CHIPS_test/coco_results.json").exists()
    assert weights_of(tmp_path / "run") == weights_of(
        cwcn.train(chips / "train.json", out=tmp_path / "cli", overrides=TOY).folder
    )


def test_a_data_set_registered_as_dicts_is_checked_like_any_other(chips):
    annotation = {"bbox": [5, 6, 10, 10], "bbox_mode": BoxMode.XYWH_ABS, "category_id": 1}
    DatasetCatalog.register(
        "by_hand", lambda: [{"file_name": str(chips / "test/synthetic_000.png"), "annotations": [annotation]}]
    )
    MetadataCatalog.get("by_hand").thing_classes = ["a", "b"]
    assert read_named("by_hand", "train").records[0].boxes[0][:5] == ("b", 5, 6, 15, 16)
    annotation["category_id"] = 2
    with pytest.raises(UserError, match="not an index"):
        read_named("by_hand", "train")


def test_two_processes_keep_equal_weights_and_prototypes(chips, tmp_path, monkeypatch):
    script = f"""
import runpy, os
from cwcn.core.engine.trainer import PairTrainer
from cwcn.core.runs.weights import serialise
fit = PairTrainer.fit
def fit_and_save(trainer):
    result = fit(trainer)
    open(r"{tmp_path}/rank" + os.environ["RANK"], "wb").write(serialise(trainer.model.state_dict()))
    return result
PairTrainer.fit = fit_and_save
runpy.run_path(r"{ROOT}/tools/train_net.py", run_name="__main__")
"""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    any_free_port = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", *any_free_port]
    settings = words(
        TOY
        | {"DATASETS.TRAIN": chips / "train.json", "DATASETS.TEST": chips / "test.json", "OUTPUT_DIR": tmp_path / "run"}
    )
    config = ["--config-file", ROOT / "configs/detection/default.yaml"]
    result = run_python(*torchrun, save_text(tmp_path / "script.py", script), *config, *settings, timeout=600)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "rank0").read_bytes() == (tmp_path / "rank1").read_bytes() == weights_of(tmp_path / "run")
    assert load_file(tmp_path / "rank1")["loss.alignment.prototypes"].any()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_on_cuda_with_mixed_precision(chips, tmp_path):
    settings = TOY | {"MODEL.DEVICE": "cuda", "SOLVER.MAX_ITER": 150, "SOLVER.IMS_PER_BATCH": 8}
    assert (
        cwcn.train(chips / "train.json", val=chips / "test.json", out=tmp_path, overrides=settings).metrics["AP50"] > 50
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing.json --out {out}", "no such file"),
        ("train {data} --out {out} --epochs 3", "unrecognized arguments"),
        ("train {data} --out {out} --recipe fast", "choose from"),
        ("train {data} --out {out} MODEL.EXCHANGE.MODE swap", "one of 3level"),
        ("train {data} --out {out} MODEL.WTCONVNEXT.PRETRAINED gone.pth", "no such weights file"),
        ("train {data} --out {out} MODEL.WTCONVNEXT.PRETRAINED= x", "unknown setting"),
        ("evaluate {out} {data} --out {out}", "not a run folder"),
        ("predict {data}.onnx {data} --out {out}", "No such file"),
        ("trian", "invalid choice"),
    ],
)
def test_mistakes_get_one_line(arguments, message, chips, tmp_path, capsys):
    assert main(arguments.format(data=chips / "train.json", out=tmp_path / "out").split()) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert not (tmp_path / "out").exists()

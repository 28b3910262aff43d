"""The default grader, which judges frozen patches."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import tpl_quality
from cwcn import UserError
from cwcn.core.engine.patch_features import PatchFeatures
from tests.helpers import ROOT, TOY_PATCHES, TOY_STEPS, interrupt, main_of, save_text, weights_of
from tpl_quality.data.synthetic import write_parts
from tpl_quality.deploy.grader import Grader, GraderSettings
from tpl_quality.modeling import patch_memory
from tpl_quality.networks import load_model
from tpl_quality.recipes import quality_request
from tpl_quality.training.patch_fitting import even_offsets


@pytest.fixture(scope="module")
def run(parts, tmp_path_factory):
    return tpl_quality.train(parts / "known", out=tmp_path_factory.mktemp("patches"), overrides=TOY_PATCHES)


@pytest.fixture(scope="module")
def extended(run, parts, tmp_path_factory):
    out = tmp_path_factory.mktemp("extended")
    return tpl_quality.add_class(run.folder, parts / "new", val=parts / "hemisphere/test", out=out)


def test_it_learns_and_then_learns_a_class_with_its_features_frozen(run, extended):
    change = extended.metrics["recall_change"]
    assert min(change["good"]["before"], change["minor_damaged"]["before"]) >= 90
    assert min(recall["after"] for recall in change.values()) >= 85
    before, after = (load_file(each.folder / "model.safetensors") for each in (run, extended))
    assert all(torch.equal(before[name], after[name]) for name in before if name.startswith("backbone."))
    assert not (run.folder / "frozen.safetensors").exists()


def test_adapting_helps_the_target_and_keeps_the_source(extended, parts, tmp_path):
    run = tpl_quality.adapt(extended.folder, parts / "cube/train", val=parts / "cube/test", out=tmp_path)
    before = np.mean([recall["before"] for recall in run.metrics["recall_change"].values()])
    assert run.metrics["balanced_accuracy"] >= before + 15
    assert tpl_quality.evaluate(run.folder, parts / "hemisphere/test")["balanced_accuracy"] >= 85


@pytest.mark.parametrize("method", ["joint", "finetune", "zero_shot", "target_only"])
def test_the_baselines_read_out_the_shots_alone(run, parts, tmp_path, method):
    for name in run.classes:
        shutil.copytree(parts / "cube/train" / name, tmp_path / "shots" / name)
    adapted = tpl_quality.adapt(run.folder, tmp_path / "shots", method=method, out=tmp_path / "a", overrides=TOY_STEPS)
    offsets = load_file(adapted.folder / "model.safetensors")["offsets"]
    assert offsets.any() and len(offsets.unique(dim=0)) == (2 if method == "joint" else 1)


def test_an_image_teaches_every_head_but_its_own(run):
    model = load_model(run)[1].train()
    batch = [{"image": 255 * torch.rand(112, 112, 3), "label": 1, "key": 8 + 3}]
    model(batch)["loss_cls"].backward()
    for layer in (model.hidden, model.scorer, model.head):
        assert layer.weight.grad.reshape(8, -1).any(1).tolist() == [head != 3 for head in range(8)]


def test_offsets_undo_a_bias_against_a_small_class():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [400, 20, 400])
    logits = 2 * np.eye(3)[labels] + rng.normal(0, 0.5, (820, 3)) - [0, 2, 0]
    recalls = [((logits + b).argmax(1) == 1)[labels == 1].mean() for b in (0, even_offsets(logits, labels))]
    assert recalls[0] < 0.6 and recalls[1] >= 0.95


def test_an_export_gives_the_runs_heat_maps(run, parts, tmp_path):
    exported = tpl_quality.export(run.folder, out=tmp_path / "model.onnx", exact=True)
    pitted = np.array(Image.open(parts / "hemisphere/test/good/synthetic_hemisphere_000.png"))
    pitted[20:26, 20:26] = 50
    ours, theirs = (tpl_quality.load(model).heat_map(pitted, "minor_damaged") for model in (run.folder, exported))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    assert all(16 <= place < 30 for place in np.unravel_index(theirs.argmax(), theirs.shape))
    tpl_quality.predict(exported, parts / "new", out=tmp_path / "grades", heatmaps=True)
    assert len(list((tmp_path / "grades").rglob("*.jpg"))) == 20


def test_novelty_needs_no_second_network(run, parts):
    results = tpl_quality.check_batches(run.folder, [parts / "cube/test/good", parts / "hemisphere/test/good"])
    assert [result["answer"] for result in results] == ["new", "known"]


def test_each_image_passes_the_transformer_once_and_a_full_memory_changes_nothing(parts, tmp_path, monkeypatch):
    passes, forward = [], PatchFeatures.forward
    monkeypatch.setattr(
        PatchFeatures, "forward", lambda self, images: passes.append(len(images)) or forward(self, images)
    )

    def train(out, **options):
        overrides = TOY_PATCHES | {"SOLVER.MAX_ITER": 6, "SOLVER.CHECKPOINT_PERIOD": 2, "QUALITY.AUGMENT.FLIP": False}
        return tpl_quality.train(parts / "cube/train", out=out, overrides=overrides, **options)

    train(tmp_path / "a")
    assert sum(passes) == 15
    monkeypatch.setattr(patch_memory, "MEMORY_BYTES", 0)
    interrupt(train, tmp_path / "b", 3)
    train(tmp_path / "b", resume=True)
    assert weights_of(tmp_path / "a") == weights_of(tmp_path / "b")


def test_one_image_a_class_is_enough_to_train(tmp_path):
    data = write_parts(tmp_path / "data", "cube", {"good": 1, "damaged": 1}, 0, 64)
    run = tpl_quality.train(data, out=tmp_path / "run", overrides=TOY_PATCHES | {"SOLVER.MAX_ITER": 40})
    assert tpl_quality.evaluate(run.folder, data, allow_training_images=True)["accuracy"] == 100


def test_doubt_between_two_bad_classes_is_no_reason_for_review():
    def verdicts(review_by):
        grader = Grader({}, GraderSettings(["good", "minor", "major"], 64, 0, ["good"], 0.6, review_by))
        cases = [[0.1, 0.45, 0.45], [0.38, 0.31, 0.31], [0.45, 0.5, 0.05], [0.7, 0.2, 0.1]]
        return [grader.judge(np.log(probabilities), 0.0).verdict for probabilities in cases]

    assert verdicts("verdict") == ["NG", "REVIEW", "REVIEW", "OK"]
    assert verdicts("class") == ["REVIEW", "REVIEW", "REVIEW", "OK"]


def test_a_convolutional_network_gets_the_fast_recipe(quality_run, tmp_path):
    def recipe_of(*arguments):
        return quality_request(*arguments).files[-1].name

    assert recipe_of("default", {"QUALITY.NETWORK.SIZE": 256}) == "default.yaml"
    assert recipe_of("default", {"QUALITY.NETWORK.BACKBONE": "resnet18.tv_in1k"}) == "fast.yaml"
    assert recipe_of("default", {"MODEL.WEIGHTS": quality_run.folder}, "adapt") == "adapt_fast.yaml"
    own = f"_BASE_: {ROOT / 'configs/quality/default.yaml'}\nQUALITY: {{NETWORK: {{WIDTH: 64}}}}"
    with pytest.raises(UserError, match=r"WIDTH is a setting of convolutional networks.*fast\.yaml"):
        quality_request(save_text(tmp_path / "own.yaml", own))


def test_the_good_classes_change_with_no_training_and_later_steps_keep_them(run, parts, tmp_path, capsys):
    main, pitted = main_of(tpl_quality), next((parts / "hemisphere/test/minor_damaged").iterdir())
    assert main(["mark-good", str(run.folder), "good", "Minor_Damaged", "--out", str(tmp_path / "a")]) == 0
    assert weights_of(tmp_path / "a") == weights_of(run.folder)
    assert [tpl_quality.load(model).predict(pitted).verdict for model in (run.folder, tmp_path / "a")] == ["NG", "OK"]
    later = tpl_quality.add_class(tmp_path / "a", parts / "new", out=tmp_path / "b", overrides=TOY_STEPS)
    assert tpl_quality.load(later.folder).settings.good_classes == ["good", "minor_damaged"]
    assert main(["mark-good", str(run.folder), "fine", "--out", str(tmp_path / "c")]) != 0
    assert "minor_damaged" in capsys.readouterr().err and not (tmp_path / "c").exists()

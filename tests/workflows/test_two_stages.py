"""What the Faster R-CNN recipes must do as the default one does."""

import numpy as np
import pytest
import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from PIL import Image
from safetensors.torch import load_file

import cwcn
from cwcn.core.engine.pairs import IGNORED
from cwcn.core.errors import UserError
from cwcn.networks import load_model
from tests.helpers import TOY_RCNN


@pytest.fixture(scope="module")
def two_stage_run(chips, tmp_path_factory):
    longer = {
        "SOLVER.BASE_LR": 0.005,
        "SOLVER.MAX_ITER": 150,
        "SOLVER.IMS_PER_BATCH": 8,
        "SOLVER.BACKBONE_LR_FACTOR": 1.0,
    }
    out = tmp_path_factory.mktemp("two_stage") / "run"
    return cwcn.train(
        chips / "train.json", val=chips / "test.json", out=out, recipe="two_stage", overrides=TOY_RCNN | longer
    )


def test_it_really_learns_and_its_export_takes_images_of_any_size(two_stage_run, chips, tmp_path):
    assert two_stage_run.metrics["AP50"] > 40
    assert load_file(two_stage_run.folder / "model.safetensors")["roi_heads.alignment.prototypes"].any(1).all()
    exported = cwcn.export(two_stage_run.folder, out=tmp_path / "model.onnx")
    assert cwcn.evaluate(exported, chips / "test.json")["AP"] == pytest.approx(two_stage_run.metrics["AP"], abs=0.2)
    picture = np.asarray(Image.open(chips / "test/synthetic_000.png"))
    for image in (picture[:8, :8], picture[:40, :40], np.tile(picture, (4, 5, 1))):  # from a few proposals to many
        ours, theirs = (cwcn.load(model).predict(image) for model in (exported, two_stage_run.folder))
        assert ours.score == pytest.approx(theirs.score, abs=1e-3)


def test_a_region_to_ignore_is_neither_background_nor_a_defect(two_stage_run, chips):
    model = load_model(two_stage_run)[1].train()
    image = torch.from_numpy(np.asarray(Image.open(chips / "test/synthetic_000.png"), np.float32)).permute(2, 0, 1)

    def losses(*classes):
        boxes = Boxes(torch.tensor([[0.0, 0, 96, 96]] * len(classes)).reshape(-1, 4))
        truth = Instances((96, 96), gt_boxes=boxes, gt_classes=torch.tensor(classes, dtype=torch.long))
        with EventStorage(), torch.no_grad():
            return model([{"image": image[:, :96, :96], "instances": truth}] * 2)

    as_background, ignored = losses(), losses(IGNORED)
    assert as_background["loss_cls"] > 0.05 and ignored["loss_cls"] == ignored["loss_rpn_loc"] == 0
    assert ignored["loss_rpn_cls"] < as_background["loss_rpn_cls"] / 2


def test_unlabelled_images_are_learnt_from(two_stage_run, chips, tmp_path):
    options = {"recipe": "two_stage", "start_from": two_stage_run.folder, "unlabelled": chips / "test"}
    run = cwcn.train(chips / "train.json", out=tmp_path / "a", overrides=TOY_RCNN, **options)
    assert run.metrics["model_labelled_boxes"] >= 5
    with pytest.raises(UserError, match=r"--unlabelled needs"):
        cwcn.train(chips / "train.json", out=tmp_path / "b", overrides={"SOLVER.SELF_LABEL.AT": []}, **options)


@pytest.mark.parametrize("recipe", ["default", "two_stage"])
def test_a_cosine_classifier_stays_one_in_the_next_run(recipe, chips, tmp_path):
    settings, image = TOY_RCNN | {"MODEL.ROI_HEADS.COSINE_SCALE": 20.0}, chips / "test/synthetic_000.png"
    first = cwcn.train(chips / "train.json", out=tmp_path / "a", recipe=recipe, overrides=settings)
    options = {"start_from": first.folder, "recipe": recipe}
    still = TOY_RCNN | {"SOLVER.BASE_LR": 1e-9, "MODEL.LAST_LAYERS_ONLY": True}
    second = cwcn.train(chips / "train.json", out=tmp_path / "b", overrides=still, **options)
    before, after = (cwcn.load(run.folder).predict(image).candidates[0].score for run in (first, second))
    assert after == pytest.approx(before, abs=1e-3)
    with pytest.raises(UserError, match="kind of classifier"):
        cwcn.train(chips / "train.json", out=tmp_path / "c", overrides={"MODEL.ROI_HEADS.COSINE_SCALE": 0.0}, **options)

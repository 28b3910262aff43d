import os

import pytest
import torch

from cwcn import UserError
from cwcn.config import detection_request
from cwcn.core.engine.backbones import published_weights
from cwcn.core.engine.solver import build_schedule
from cwcn.core.runs.weights import load_whole, read_weights
from tests.helpers import ROOT, save_text
from tpl_quality.recipes import quality_request


def detection(recipe="default", overrides=None):
    return detection_request(recipe, overrides).cfg


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*/[a-z]*.yaml")), ids=lambda path: path.name)
def test_every_recipe_loads(path):
    cfg = (detection_request if path.parent.name == "detection" else quality_request)(path).cfg
    assert cfg.MODEL.DEVICE == "auto"


def test_the_papers_schedule():
    cfg = detection("paper", ["SOLVER.MAX_ITER", "100"])
    rates = [cfg.SOLVER.BASE_LR * build_schedule(cfg)(step / 100) for step in range(100)]
    assert rates == pytest.approx([1e-5] * 10 + [2e-3] * 55 + [2e-4] * 30 + [2e-5] * 5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["SOLVER.MAXITER", "5"], "did you mean SOLVER.MAX_ITER"),
        (["SOLVER.MAX_ITER", "many"], "takes a value of type int"),
        (["SOLVER.MAX_ITER"], "KEY VALUE pairs"),
    ],
)
def test_wrong_overrides_say_what_to_do(overrides, message):
    with pytest.raises(UserError, match=message):
        detection(overrides=overrides)


def test_overrides_are_taken_as_people_type_them():
    cfg = detection(
        overrides=["DATASETS.TRAIN", "a/b.json", "SOLVER.BASE_LR", "1", "TEST.FLIPS", "true", "OUTPUT_DIR", "7"]
    )
    assert (cfg.DATASETS.TRAIN, cfg.SOLVER.BASE_LR, cfg.TEST.FLIPS, cfg.OUTPUT_DIR) == (("a/b.json",), 1.0, True, "7")


def test_a_strangers_config_runs_no_code(tmp_path):
    path = save_text(tmp_path / "a.yaml", f"SEED: !!python/object/apply:os.mkdir ['{tmp_path}/ran']")
    with pytest.raises(UserError, match="not plain YAML"):
        detection(path)
    assert not (tmp_path / "ran").exists()


def test_a_config_that_unfolds_without_end_is_refused(tmp_path):
    lines = ["a0: &a0 [1, 1, 1, 1]"] + [f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]" for n in range(1, 40)]
    with pytest.raises(UserError, match="limit"):
        detection(save_text(tmp_path / "a.yaml", "\n".join(lines)))
    with pytest.raises(UserError, match="include each other"):
        detection(save_text(tmp_path / "b.yaml", "_BASE_: b.yaml"))


def test_a_strangers_weights_run_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Payload()}, tmp_path / "a.pth")
    with pytest.raises(UserError, match="more than tensors"):
        read_weights(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("bias", [{}, {"bias": torch.zeros(3)}, {"bias": torch.full((2,), torch.nan)}])
def test_weights_that_do_not_fit_change_nothing(bias):
    model = torch.nn.Linear(2, 2)
    with pytest.raises(UserError, match="bias"):
        load_whole(model, {"weight": torch.zeros(2, 2), **bias}, "a file")
    assert model.weight.all()


def test_weights_that_cannot_be_downloaded_give_one_line(monkeypatch):
    def offline(*_):
        raise ConnectionError("no route\nand a long story")

    monkeypatch.setattr("cwcn.core.engine.backbones._hub_file", offline)
    with pytest.raises(UserError, match=r"^cannot get .*no route.*set THE.KEY to a weights file$"):
        published_weights("convnext_atto.d2_in1k", "THE.KEY")

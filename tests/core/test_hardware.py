"""The choices that depend on a GPU, with the GPU mocked."""

from functools import partial

import pytest
import torch
import yaml
from safetensors.torch import load_file

from cwcn.core.engine import compat
from cwcn.core.runtime import hardware


@pytest.mark.parametrize(("native_bf16", "precision"), [(True, "bfloat16"), (False, "float16")])
def test_a_card_without_bf16_trains_in_fp16(native_bf16, precision, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: native_bf16 or including_emulation)
    assert hardware.choose_precision("auto", "cuda") == precision


@pytest.mark.parametrize(("enabled", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_detectron2s_switch_for_mixed_precision_is_obeyed(jobs, enabled, precision, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: True)
    jobs["grade"](tmp_path, {"SOLVER.AMP.ENABLED": enabled, "SOLVER.MAX_ITER": 1})
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["SOLVER"]["PRECISION"] == precision


def test_an_overflow_in_fp16_lowers_the_scale_and_spoils_no_weight(jobs, tmp_path, monkeypatch):
    scaler = torch.GradScaler("cpu", init_scale=2.0**60, backoff_factor=2.0**-26)
    monkeypatch.setattr(torch, "GradScaler", lambda device, enabled: scaler if enabled else None)
    jobs["grade"](tmp_path, {"SOLVER.PRECISION": "float16", "SOLVER.MAX_ITER": 3})
    assert scaler.get_scale() == 2.0**8
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "model.safetensors").values())


def test_tf32_is_switched_off_and_back_as_the_host_program_had_it(request):
    products = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, products, "fp32_precision", products.fp32_precision))
    products.fp32_precision = "tf32"
    with hardware.without_tf32(torch.device("cuda")):
        assert products.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert products.fp32_precision == "tf32"


@pytest.mark.parametrize(("device", "on_gpus"), [("cpu", False), ("auto", True)])
def test_torchrun_uses_the_gpus_only_where_the_model_does(device, on_gpus, monkeypatch):
    joined = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(compat, "_join_process_group", lambda on_gpus: joined.append(on_gpus))
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: None)
    compat.launch(lambda options: None, None, device)
    assert joined == [on_gpus]

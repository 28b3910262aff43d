"""The detector's own trainer hook."""

from collections.abc import Iterable
from typing import Any

import torch
from detectron2.engine import HookBase

from ..core.runtime.hardware import autocast
from .prosl import ProSL
from .wtconvnext import WTConvNeXt


class FirstPrototypes(HookBase):
    """Before the first step, sets ProSL's prototypes from one uncrossed pass over `batches`."""

    def __init__(self, batches: Iterable[list[dict[str, Any]]]) -> None:
        self.batches = batches

    @torch.no_grad()
    def before_train(self) -> None:
        model, cfg = self.trainer.model, self.trainer.cfg
        prosl = next((module for module in model.modules() if isinstance(module, ProSL)), None)
        if prosl is None or self.trainer.start_iter:
            return
        for module in model.modules():
            if isinstance(module, WTConvNeXt):
                module.eval()  # one pipeline; the heads stay in training mode, to label their samples
        with prosl.collecting(), autocast(cfg.MODEL.DEVICE, cfg.SOLVER.PRECISION):
            for batch in self.batches:
                model(batch)
        model.train()

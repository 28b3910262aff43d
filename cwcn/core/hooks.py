"""Trainer hooks that both packages use."""

from pathlib import Path
from typing import Any

import torch
from detectron2.engine import HookBase
from torch import nn

from .checkpoints import save_checkpoint
from .console import progress_bar


class WeightAverage(HookBase):
    """Keeps an exponential average of the weights over about `steps` steps, and ends the run with it."""

    def __init__(self, model: nn.Module, steps: float) -> None:
        self.live = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.average = [parameter.detach().clone() for parameter in self.live]
        self.steps = max(steps, 1)

    @torch.no_grad()
    def after_step(self) -> None:
        done = self.trainer.iter + 1
        # Early on the window is short, so that the starting weights are soon forgotten.
        torch._foreach_lerp_(self.average, list(self.live), 1 / min(self.steps, 1 + done / 4))
        if done == self.trainer.max_iter:
            torch._foreach_copy_(list(self.live), self.average)

    def state_dict(self) -> dict[str, Any]:
        return {"average": self.average}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for mine, saved in zip(self.average, state["average"], strict=True):
            mine.copy_(saved)


class Checkpoint(HookBase):
    def __init__(self, folder: Path, period: int) -> None:
        self.folder, self.period = folder, period

    def after_step(self) -> None:
        done = self.trainer.iter + 1
        if done == self.trainer.max_iter or (self.period > 0 and done % self.period == 0):
            save_checkpoint(self.folder, done, self.trainer.state_dict())


class Progress(HookBase):
    def before_train(self) -> None:
        self.bar = progress_bar(None, "training", total=self.trainer.max_iter, initial=self.trainer.start_iter)

    def after_step(self) -> None:
        self.bar.set_postfix_str(f"loss {self.trainer.storage.history('total_loss').median(20):.2f}", refresh=False)
        self.bar.update()

    def after_train(self) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

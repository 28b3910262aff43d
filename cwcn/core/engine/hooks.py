"""Trainer hooks that both packages use."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

from detectron2.engine import HookBase

from ..console import progress_bar
from .checkpoints import save_checkpoint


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


class LogScores(HookBase):
    """Every `period` steps, logs what `score` says of the model. The finished model is scored by its job."""

    def __init__(self, period: int, score: Callable[[], Mapping[str, float]]) -> None:
        self.period, self.score = period, score

    def after_step(self) -> None:
        done = self.trainer.iter + 1
        if done % self.period == 0 and done < self.trainer.max_iter:
            self.trainer.model.eval()
            scores = self.score()
            self.trainer.model.train()
            self.trainer.storage.put_scalars(**scores, smoothing_hint=False)
            logging.getLogger("cwcn").info("step %d: %s", done, dict(scores))

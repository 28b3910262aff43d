"""The two stages of learning a new class, as a trainer hook."""

from detectron2.engine import HookBase

from .grading import GradingModel


class TwoStages(HookBase):
    """First only the new head learns. From step `boundary` everything does, at `second_rate`, with a new optimiser."""

    def __init__(self, model: GradingModel, boundary: int, second_rate: float) -> None:
        self.model, self.boundary, self.second_rate = model, boundary, second_rate

    def before_step(self) -> None:
        step, optimizer = self.trainer.iter, self.trainer.optimizer
        self.model.features_frozen = step < self.boundary
        self.model.train()
        if step == self.boundary:
            optimizer.state.clear()
        if step >= self.boundary:
            for group in optimizer.param_groups:
                group["lr"] = self.second_rate

    def after_train(self) -> None:
        self.model.features_frozen = False

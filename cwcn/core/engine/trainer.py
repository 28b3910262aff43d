"""The one training loop, on Detectron2's trainer and hooks."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase, LRScheduler, PeriodicWriter, TrainerBase
from detectron2.utils import comm
from detectron2.utils.events import CommonMetricPrinter
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ..errors import UserError
from ..runs.weights import load_whole
from ..runtime.hardware import autocast, keep_freed_memory, repeatable
from .checkpoints import load_newest_checkpoint
from .compat import write_metrics
from .hooks import Checkpoint, LogScores, Progress
from .pairs import PairLoader, Sample
from .solver import build_optimizer, build_schedule


class TrainingResult(NamedTuple):
    steps: int
    training_seconds: float  # in the steps themselves, over all sittings


class PairTrainer(TrainerBase):
    """Trains a model that maps a batch from a PairLoader to a dict of losses.

    Args:
        checkpoints: where checkpoints go. If one is there, training goes on from it.
        hooks: the method's own hooks. Their state is checkpointed.
        score: run every TEST.EVAL_PERIOD steps, for the log.
    """

    def __init__(
        self,
        cfg: CfgNode,
        model: nn.Module,
        loader: PairLoader,
        checkpoints: Path,
        hooks: Sequence[HookBase] = (),
        score: Callable[[], Mapping[str, float]] | None = None,
    ) -> None:
        super().__init__()
        self.cfg, self.model, self.loader, self.checkpoints = cfg, model, loader, checkpoints
        self.optimizer = build_optimizer(cfg, model)
        self.scaler = torch.GradScaler(torch.device(cfg.MODEL.DEVICE).type, enabled=cfg.SOLVER.PRECISION == "float16")
        self._forward: nn.Module = model
        if comm.get_world_size() > 1:
            devices = None if cfg.MODEL.DEVICE == "cpu" else [comm.get_local_rank()]
            self._forward = DistributedDataParallel(
                model, devices, broadcast_buffers=False, find_unused_parameters=True
            )
        self._batches: Iterator[list[Sample]] | None = None
        self.seconds = 0.0
        self._stateful = list(hooks)
        self.register_hooks([LRScheduler(self.optimizer, build_schedule(cfg)), *self._stateful])
        if comm.is_main_process():
            log = PeriodicWriter([CommonMetricPrinter(cfg.SOLVER.MAX_ITER)])
            self.register_hooks([Checkpoint(checkpoints, cfg.SOLVER.CHECKPOINT_PERIOD), Progress(), log])
            if score and cfg.TEST.EVAL_PERIOD:
                self.register_hooks([LogScores(cfg.TEST.EVAL_PERIOD, score)])

    def fit(self) -> TrainingResult:
        keep_freed_memory()
        saved = load_newest_checkpoint(self.checkpoints)
        if saved:
            self.load_state_dict(saved)
        self.model.train()
        try:
            with repeatable(self.cfg.MODEL.DEVICE):
                self.seed_step(-1)
                self.train(saved["step"] if saved else 0, self.cfg.SOLVER.MAX_ITER)
        except FloatingPointError as error:
            raise UserError(
                f"training diverged: the loss or its gradient became NaN or infinite at step {self.iter + 1}; "
                "earlier checkpoints are kept; train again with a lower SOLVER.BASE_LR"
            ) from error
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "allocate memory" not in str(error):
                raise
            raise UserError("out of memory; lower SOLVER.IMS_PER_BATCH or the size of the images") from error
        self.model.eval()
        return TrainingResult(self.cfg.SOLVER.MAX_ITER, round(self.seconds, 1))

    def seed_step(self, step: int) -> None:
        """Seeding each step afresh means that a checkpoint needs no generator state."""
        torch.manual_seed(int(np.random.SeedSequence([self.cfg.SEED, step + 1, comm.get_rank()]).generate_state(1)[0]))

    def use_loader(self, loader: PairLoader) -> None:
        """Take the next batch from `loader`. A hook that calls this must do so again when its state is loaded."""
        self.loader, self._batches = loader, None

    def before_step(self) -> None:
        self._step_began = time.perf_counter()
        super().before_step()

    def run_step(self) -> None:
        start = time.perf_counter()
        if self._batches is None:
            # On the CPU, workers would only take cores from the model.
            workers = 0 if self.cfg.MODEL.DEVICE == "cpu" else self.cfg.DATALOADER.NUM_WORKERS
            self._batches = self.loader.batches(self.iter, self.max_iter, workers)
        batch = next(self._batches)
        data_time = time.perf_counter() - start
        self.seed_step(self.iter)
        with autocast(self.cfg.MODEL.DEVICE, self.cfg.SOLVER.PRECISION):
            losses = self._forward(batch)
        self.optimizer.zero_grad()
        self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        self.scaler.unscale_(self.optimizer)
        limit = self.cfg.SOLVER.MAX_GRADIENT_NORM or float("inf")
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), limit, foreach=True)
        *values, norm = torch.stack([*losses.values(), norm]).detach().cpu()  # the step's one wait for a GPU
        write_metrics(dict(zip(losses, values, strict=True)), data_time, self.iter)
        if norm.isfinite():
            self.optimizer.step()
        elif not self.scaler.is_enabled():  # in float16 an overflow only says that the scale is too high
            raise FloatingPointError
        self.scaler.update()
        if comm.get_world_size() > 1:
            _average_statistics(self.model)
        self.seconds += time.perf_counter() - self._step_began

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.iter + 1,
            "seconds": self.seconds,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "hooks": [hook.state_dict() for hook in self._stateful],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_whole(self.model, state["model"], self.checkpoints)
        self.seconds = state["seconds"]
        self.optimizer.load_state_dict(state["optimizer"])
        self.scaler.load_state_dict(state.get("scaler", {}))
        for hook, saved in zip(self._stateful, state["hooks"], strict=True):
            if saved:
                hook.load_state_dict(saved)


def _average_statistics(model: nn.Module) -> None:
    """DDP averages gradients, but each process's BatchNorm would keep running statistics of its own."""
    for name, buffer in model.named_buffers():
        if name.endswith(("running_mean", "running_var")):
            torch.distributed.all_reduce(buffer)
            buffer /= comm.get_world_size()

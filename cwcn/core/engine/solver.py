"""Optimisers and learning-rate schedules."""

from bisect import bisect_right
from collections.abc import Sequence

import torch
from detectron2.config import CfgNode
from detectron2.solver import WarmupParamScheduler
from fvcore.common.param_scheduler import CosineParamScheduler, ParamScheduler
from torch import nn

from .backbones import pretrained_backbones
from .muon import MuonAdamW, suits_muon

PAPER_WARMUP_RATE = 1e-5


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    """The pretrained part of `model` learns at BACKBONE_LR_FACTOR times the rate.

    Under a backbone that states no such part, that is all of it.
    """
    solver = cfg.SOLVER
    pretrained = [backbone.network for backbone in pretrained_backbones(model)] or [model]
    slow = {parameter for part in pretrained for parameter in part.parameters()}
    groups: dict[tuple[float, float, bool], list[nn.Parameter]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            rate = solver.BASE_LR * (solver.BACKBONE_LR_FACTOR if parameter in slow else 1)
            decay = solver.WEIGHT_DECAY if parameter.squeeze().ndim > 1 else 0.0  # not biases, norms and scales
            muon = solver.OPTIMIZER == "muon" and parameter not in slow and suits_muon(parameter)
            groups.setdefault((rate, decay, muon), []).append(parameter)
    settings = [
        {"params": group, "lr": key[0], "weight_decay": key[1], "muon": key[2]} for key, group in groups.items()
    ]
    if solver.OPTIMIZER == "sgd":
        return torch.optim.SGD(settings, momentum=solver.MOMENTUM, nesterov=solver.NESTEROV)
    return MuonAdamW(settings, getattr(torch, solver.PRECISION))


class Stairs(ParamScheduler):
    """Constant between `edges`. Unlike fvcore's, it takes edges at or past the end of the run."""

    def __init__(self, edges: list[float], values: list[float]) -> None:
        self.edges, self.values = edges, values

    def __call__(self, where: float) -> float:
        return self.values[bisect_right(self.edges, where)]


class Rounds(ParamScheduler):
    """The whole of `schedule` once between each two of `restarts`."""

    def __init__(self, schedule: ParamScheduler, restarts: Sequence[float]) -> None:
        self.schedule, self.starts = schedule, sorted({0.0, *restarts})

    def __call__(self, where: float) -> float:
        number = bisect_right(self.starts, where) - 1
        start, end = [*self.starts, 1.0][number : number + 2]
        return self.schedule((where - start) / (end - start))


def build_schedule(cfg: CfgNode) -> ParamScheduler:
    """The factor on each group's rate, as a function of the share of the run that is done."""
    solver = cfg.SOLVER
    name = solver.LR_SCHEDULER_NAME
    if name == "PaperLR":
        return Stairs([0.10, 0.65, 0.95], [PAPER_WARMUP_RATE / solver.BASE_LR, 1.0, 0.1, 0.01])
    schedule: ParamScheduler = CosineParamScheduler(1, 0)
    if name == "WarmupMultiStepLR":
        edges = sorted(step / solver.MAX_ITER for step in solver.STEPS)
        schedule = Stairs(edges, [solver.GAMMA**drops for drops in range(len(edges) + 1)])
    if 0 < solver.WARMUP_ITERS < solver.MAX_ITER:
        schedule = WarmupParamScheduler(schedule, solver.WARMUP_FACTOR, solver.WARMUP_ITERS / solver.MAX_ITER)
    return Rounds(schedule, solver.RESTARTS) if solver.RESTARTS else schedule

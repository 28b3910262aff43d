"""The config keys that both packages share, their limits, and those that are derived from the machine and the data."""

import re

from detectron2.config import CfgNode
from detectron2.utils import comm

from ..errors import require
from ..io.images import WHITE_LEVEL_LIMIT
from ..limits import SHARE, Limit, above, below, list_of, number, one_of, whole
from ..runtime.hardware import choose_device, choose_precision
from .pairs import draws_a_step


def add_trainer_config(cfg: CfgNode) -> None:
    # Train on batches of pairs, first half A and second half B. Everything that mixes the halves follows this key.
    cfg.DATALOADER.PAIRS = False
    # The value that means white in 16-bit images, or (black, white), which float and signed images need.
    # None or 0: from the training images. Only a default of None lets a key take values of two types.
    cfg.INPUT.WHITE_LEVEL = None
    cfg.SOLVER.OPTIMIZER = "adamw"  # adamw, sgd, or muon: AdamW with orthogonalised updates for the new kernels
    cfg.SOLVER.BACKBONE_LR_FACTOR = 1.0
    # With MAX_ITER 0 the run is EPOCHS passes over the data, kept within ITER_RANGE.
    cfg.SOLVER.EPOCHS = 40.0
    cfg.SOLVER.ITER_RANGE = (1, 1_000_000)
    cfg.SOLVER.RESTARTS = ()  # the shares of the run at which the schedule has ended and begins again
    cfg.SOLVER.MAX_GRADIENT_NORM = 0.0  # 0: no clipping
    # "auto" is bfloat16 where the hardware has it, else float16 on a GPU. With SOLVER.AMP.ENABLED off, it is float32.
    cfg.SOLVER.PRECISION = "auto"


_DEVICE = Limit(lambda name: bool(re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", name)), "auto, cpu, cuda or cuda:N")

TRAINER_LIMITS = {
    "SEED": whole(-1, 2**63 - 1),
    "MODEL.DEVICE": _DEVICE,
    "MODEL.PIXEL_MEAN": list_of(number(0, 255), 3, 3),
    "MODEL.PIXEL_STD": list_of(above(0, 255), 3, 3),
    "INPUT.WHITE_LEVEL": WHITE_LEVEL_LIMIT,
    "DATALOADER.NUM_WORKERS": whole(0, 256),
    "SOLVER.OPTIMIZER": one_of("adamw", "muon", "sgd"),
    "SOLVER.LR_SCHEDULER_NAME": one_of("WarmupCosineLR", "WarmupMultiStepLR", "PaperLR"),
    "SOLVER.PRECISION": one_of("auto", "bfloat16", "float16", "float32"),
    "SOLVER.IMS_PER_BATCH": whole(1, 4096),
    "SOLVER.BASE_LR": above(0, 10),
    "SOLVER.BACKBONE_LR_FACTOR": number(0, 100),
    "SOLVER.MOMENTUM": below(1),
    "SOLVER.WEIGHT_DECAY": SHARE,
    "SOLVER.MAX_GRADIENT_NORM": number(0),
    "SOLVER.MAX_ITER": whole(0),
    "SOLVER.EPOCHS": above(0, 1e6),
    "SOLVER.ITER_RANGE": list_of(whole(1), 2, 2),
    "SOLVER.WARMUP_ITERS": whole(-1),
    "SOLVER.WARMUP_FACTOR": SHARE,
    "SOLVER.STEPS": list_of(whole(0)),
    "SOLVER.RESTARTS": list_of(below(1)),
    "SOLVER.GAMMA": above(0, 1),
    "SOLVER.CHECKPOINT_PERIOD": whole(0),
    "TEST.EVAL_PERIOD": whole(0),
}


def derive_trainer_settings(cfg: CfgNode, epoch_size: int) -> None:
    """Fill in the device, the precision and the length of the run. `epoch_size` counts A-side samples."""
    solver = cfg.SOLVER
    cfg.MODEL.DEVICE = choose_device(cfg.MODEL.DEVICE)
    if solver.PRECISION == "auto" and not solver.AMP.ENABLED:
        solver.PRECISION = "float32"
    solver.PRECISION = choose_precision(solver.PRECISION, cfg.MODEL.DEVICE)
    cfg.SEED = max(cfg.SEED, 0)
    require(solver.MOMENTUM or not solver.NESTEROV, "SOLVER.NESTEROV needs a SOLVER.MOMENTUM above 0")
    steps = steps_for(cfg, epoch_size)  # it checks its settings even where MAX_ITER is given
    solver.MAX_ITER = solver.MAX_ITER or steps
    if solver.WARMUP_ITERS < 0:
        solver.WARMUP_ITERS = solver.MAX_ITER // 10


def steps_for(cfg: CfgNode, epoch_size: int) -> int:
    solver = cfg.SOLVER
    fewest, most = solver.ITER_RANGE
    require(fewest <= most, f"SOLVER.ITER_RANGE is {solver.ITER_RANGE}, and must give the smaller number first")
    per_step = draws_a_step(solver.IMS_PER_BATCH, cfg.DATALOADER.PAIRS) * comm.get_world_size()
    return min(max(round(solver.EPOCHS * epoch_size / per_step), fewest), most)

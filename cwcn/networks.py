"""A run's torch models, and the predictor that is made of them."""

from collections.abc import Mapping

import numpy as np
from detectron2.config import CfgNode
from torch import nn

from .config import add_cwcn_config
from .core.engine.models import load_run_config, load_run_model, seeded
from .core.policy import MAIN
from .core.runs.folder import Run
from .core.runs.weights import load_whole, read_weights
from .core.runtime.loading import Origin
from .core.runtime.torch_network import TorchNetwork
from .deploy.detector import Detector
from .deploy.patch_grid import GOOD_PARTS, PatchGrid
from .deploy.settings import DetectorSettings
from .modeling.good_parts import GoodParts
from .modeling.inference import CandidateNetwork
from .modeling.wavelet import skip_idle_branches

GOOD_PARTS_WEIGHTS = "good_parts.safetensors"
RANGES = "ranges.safetensors"


def load_model(run: Run) -> tuple[CfgNode, nn.Module]:
    return load_run_model(run, add_cwcn_config)


def load_modules(run: Run, settings: DetectorSettings) -> dict[str, nn.Module]:
    """For inference only, by the names of their networks."""
    modules: dict[str, nn.Module] = {}
    if settings.classes:
        modules[MAIN] = CandidateNetwork(skip_idle_branches(load_model(run)[1]), settings.score_floor)
    if settings.patch_grid:
        cfg = load_run_config(run, add_cwcn_config)
        good_parts = build_good_parts(cfg, settings.patch_grid, with_probes=bool(settings.classes))
        load_whole(good_parts, read_weights(run.file(GOOD_PARTS_WEIGHTS)), run.folder)
        modules[GOOD_PARTS] = good_parts
    return modules


def load_ranges(run: Run) -> list[np.ndarray]:
    """Of the detector's activations; none if the run did not record them."""
    ranges = read_weights(run.file(RANGES)) if RANGES in run.manifest["files"] else {}
    return [ranges[number].numpy() for number in sorted(ranges, key=int)]


def build_good_parts(cfg: CfgNode, grid: PatchGrid, with_probes: bool) -> GoodParts:
    with seeded(cfg.SEED):
        return GoodParts.from_config(cfg, grid.window, with_probes).to(cfg.MODEL.DEVICE).eval()


def as_detector(modules: Mapping[str, nn.Module], settings: DetectorSettings, origin: Origin | None = None) -> Detector:
    return Detector({name: TorchNetwork(module) for name, module in modules.items()}, settings, origin)


def build_detector(model: nn.Module, settings: DetectorSettings) -> Detector:
    """Of the detector alone, as it stands in training."""
    return as_detector({MAIN: CandidateNetwork(model, settings.score_floor)}, settings)

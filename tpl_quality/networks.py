"""A torch model as a predictor."""

from functools import partial
from typing import cast

import numpy as np
import torch
from detectron2.config import CfgNode

from cwcn.core.engine.models import load_run_model
from cwcn.core.policy import MAIN
from cwcn.core.runs.folder import Run
from cwcn.core.runtime.loading import Origin
from cwcn.core.runtime.torch_network import TorchNetwork

from .config import add_quality_config
from .deploy.grader import Grader, GraderSettings
from .modeling.classifier import QualityClassifier
from .modeling.grading import GradingModel, GradingNetwork


def load_model(run: Run) -> tuple[CfgNode, GradingModel]:
    cfg, model = load_run_model(run, add_quality_config)
    return cfg, cast(GradingModel, model)


def build_grader(model: GradingModel, settings: GraderSettings, origin: Origin | None = None) -> Grader:
    explain = partial(_heat_map, model) if isinstance(model, QualityClassifier) else None
    return Grader({MAIN: TorchNetwork(GradingNetwork(model))}, settings, origin, explain)


def _heat_map(model: QualityClassifier, image: np.ndarray, label: int) -> np.ndarray:
    return model.heat_map(torch.from_numpy(image), label).cpu().numpy()

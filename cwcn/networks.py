"""A torch model as a predictor."""

from detectron2.config import CfgNode
from torch import nn

from .config import add_cwcn_config
from .core.engine.models import load_run_model
from .core.runs.folder import Run
from .core.runtime.loading import Origin
from .core.runtime.torch_network import TorchNetwork
from .deploy.detector import Detector
from .deploy.settings import DetectorSettings
from .modeling.inference import CandidateNetwork


def load_model(run: Run) -> tuple[CfgNode, nn.Module]:
    return load_run_model(run, add_cwcn_config)


def build_detector(model: nn.Module, settings: DetectorSettings, origin: Origin | None = None) -> Detector:
    return Detector(TorchNetwork(CandidateNetwork(model, settings.score_floor)), settings, origin)

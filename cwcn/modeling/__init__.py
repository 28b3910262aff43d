"""The networks. Importing this package registers them with Detectron2."""

from ..core.engine import compat  # noqa: F401  # first, for its clear error when Detectron2 is missing

# isort: split
from .backbone import WTConvNeXtBackbone, build_wtconvnext_backbone, build_wtconvnext_fpn_backbone
from .dense_head import OneStageDetector
from .exchange import Exchange
from .ignored_regions import IgnoringRPN
from .prosl import PairCosineLoss, ProSL
from .roi_heads import ProSLROIHeads
from .wavelet import WTConv2d
from .wtconvnext import WTConvNeXt

__all__ = [
    "Exchange",
    "IgnoringRPN",
    "OneStageDetector",
    "PairCosineLoss",
    "ProSL",
    "ProSLROIHeads",
    "WTConv2d",
    "WTConvNeXt",
    "WTConvNeXtBackbone",
    "build_wtconvnext_backbone",
    "build_wtconvnext_fpn_backbone",
]

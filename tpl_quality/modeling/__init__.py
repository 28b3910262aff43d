"""The networks. Importing this package registers them with Detectron2."""

from cwcn.core.engine import compat  # noqa: F401  # first, for its clear error when Detectron2 is missing

# isort: split
from .backbone import build_patch_backbone, build_timm_stages_backbone
from .classifier import QualityClassifier
from .dann import DomainAdversary, reverse_gradient
from .patch_classifier import PatchClassifier

__all__ = [
    "DomainAdversary",
    "PatchClassifier",
    "QualityClassifier",
    "build_patch_backbone",
    "build_timm_stages_backbone",
    "reverse_gradient",
]

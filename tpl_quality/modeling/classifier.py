"""The convolutional grading network: backbone, spatial pyramid pooling, feature processor and linear classifier."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, Backbone, build_backbone
from torch import Tensor, nn
from torch.nn import functional as F

from cwcn.core.errors import require, require_choice
from cwcn.core.runtime.hardware import full_precision

from .backbone import Normalise
from .grading import Batch, GradingModel, column

_POOLS: dict[str, Callable[..., Tensor]] = {"avg": F.adaptive_avg_pool2d, "max": F.adaptive_max_pool2d}


def pyramid_pool(features: Tensor, levels: Sequence[int], kinds: Sequence[str] = ("avg",)) -> Tensor:
    """(N, C, H, W) to (N, C * kinds * sum of level^2): each level pools over level x level bins."""
    return torch.cat([_POOLS[kind](features, level).flatten(1) for kind in kinds for level in levels], 1)


def consistency_loss(first: Tensor, second: Tensor) -> Tensor:
    """The element-wise mean of (z1 / |z1| - z2 / |z2|)^2, for two views (N, D)."""
    return F.mse_loss(F.normalize(first, dim=1), F.normalize(second, dim=1))


@META_ARCH_REGISTRY.register()
class QualityClassifier(GradingModel):
    """It trains on batches [views; other views], and has a centre for each class."""

    # Prediction adds a linear read-out of the pooled features to the head's logits. These are set after training.
    head_share: Tensor
    readout: Tensor  # (G * K, P): a class scores by the geometry in which it fits best
    offsets: Tensor  # (G * K,)

    @configurable
    def __init__(
        self,
        *,
        backbone: Backbone,
        normalise: Normalise,
        classes: int,
        geometries: int,
        levels: Sequence[int],
        pooling: Sequence[str],
        width: int,
        dropout: float,
        consistency_weight: float,
        label_smoothing: float,
    ) -> None:
        channels = sum(shape.channels for shape in backbone.output_shape().values())
        pooled = channels * len(pooling) * sum(level**2 for level in levels)
        super().__init__(classes, pooled, label_smoothing)
        self.backbone, self.normalise, self.levels, self.pooling = backbone, normalise, levels, pooling
        self.consistency_weight, self.z_width = consistency_weight, width or pooled
        # Stages and poolings differ widely in scale, so a mix of them is standardised first.
        mixed = len(pooling) * len(backbone.output_shape()) > 1
        self.processor = nn.Sequential(nn.BatchNorm1d(pooled) if mixed else nn.Identity())
        if width:
            self.processor.extend([nn.Linear(pooled, width), nn.ReLU(), nn.Dropout(dropout), nn.BatchNorm1d(width)])
        self.head = nn.Linear(self.z_width, classes)
        self.readout_shape = (geometries, classes)
        self.register_buffer("head_share", torch.ones(()))
        self.register_buffer("readout", torch.zeros(geometries * classes, pooled))
        self.register_buffer("offsets", torch.zeros(geometries * classes))

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        quality, network, backbone = cfg.QUALITY, cfg.QUALITY.NETWORK, build_backbone(cfg)
        for kind in network.POOLING:
            require_choice("QUALITY.NETWORK.POOLING", kind, _POOLS)
        unit = max(shape.stride for shape in backbone.output_shape().values()) * max(network.SPP_LEVELS)
        require(network.SIZE % unit == 0, f"QUALITY.NETWORK.SIZE must be a multiple of {unit}, for even pooling bins")
        return {
            "backbone": backbone,
            "normalise": Normalise(cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD),
            "classes": quality.NUM_CLASSES,
            "geometries": quality.NUM_GEOMETRIES,
            "levels": network.SPP_LEVELS,
            "pooling": network.POOLING,
            "width": network.WIDTH,
            "dropout": network.DROPOUT,
            "consistency_weight": quality.CONSISTENCY_WEIGHT if cfg.DATALOADER.PAIRS else 0.0,
            "label_smoothing": quality.LABEL_SMOOTHING,
        }

    def train(self, mode: bool = True) -> "QualityClassifier":
        super().train(mode)
        if self.features_frozen:  # BatchNorm statistics too
            self.backbone.eval()
            self.processor.eval()
        return self

    def pool(self, maps: Sequence[Tensor]) -> Tensor:
        return torch.cat([pyramid_pool(each.float(), self.levels, self.pooling) for each in maps], 1)

    def embed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.features_frozen):
            pooled = self.pool(list(self.backbone(self.normalise(images)).values()))
            with full_precision(pooled):
                return pooled, self.processor(pooled)

    def class_loss(self, z: Tensor, batch: Batch) -> Tensor:
        return self.cross_entropy(self.head(z), column(batch, "label", z))

    def logits(self, pooled: Tensor, z: Tensor) -> Tensor:
        by_geometry = F.linear(pooled, self.readout, self.offsets).view(-1, *self.readout_shape)
        return self.head_share * self.head(z) + by_geometry.amax(1)

    def grade(self, images: Tensor) -> dict[str, Tensor]:
        pooled, z = self.embed(images)
        return {"logits": self.logits(pooled, z), "distances": self.centre_distances(pooled).min(1).values}

    def losses(self, z: Tensor, batch: Batch) -> dict[str, Tensor]:
        losses = super().losses(z, batch)
        if self.consistency_weight:
            losses["loss_consistency"] = self.consistency_weight * consistency_loss(*z.chunk(2))
        return losses

    def heat_map(self, image: Tensor, label: int) -> Tensor:
        """(H, W) in 0-1: how much each place raised `label` above the other classes (gradient times activation)."""
        with torch.no_grad():
            maps = list(self.backbone(self.normalise(image[None])).values())
        with torch.enable_grad():
            pooled = self.pool([each.requires_grad_() for each in maps])
            logits = self.logits(pooled, self.processor(pooled))[0]
            gradients = torch.autograd.grad(logits[label] - logits.mean(), maps)
        heat = torch.zeros(1, 1, *image.shape[:2], device=logits.device)
        for each, gradient in zip(maps, gradients, strict=True):
            evidence = (gradient * (each - each.mean((2, 3), keepdim=True))).sum(1, keepdim=True).detach()
            heat += F.interpolate(evidence, image.shape[:2], mode="bilinear")
        heat = heat[0, 0].relu()
        return heat / heat.max().clamp(min=1e-12)

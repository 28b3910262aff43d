"""The default grading network. It judges frozen patches first and pools afterwards, so a small crack is not drowned."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, build_backbone
from torch import Tensor, nn

from cwcn.core.engine.pairs import IGNORED
from cwcn.core.engine.patch_features import PatchFeatures
from cwcn.core.runtime.hardware import full_precision

from .grading import Batch, GradingModel, column
from .patch_memory import patches_of


def judges_patches(cfg: CfgNode) -> bool:
    return PatchClassifier.__name__ == cfg.MODEL.META_ARCHITECTURE


def mean_and_maximum(patches: Tensor) -> Tensor:
    """(N, patches, D) to (N, 2, D)."""
    return torch.stack([patches.mean(1, dtype=torch.float32), patches.amax(1).float()], 1)


class ParallelLinear(nn.Module):
    """A linear layer for each of E heads: (..., E, inputs) to (..., E, outputs)."""

    def __init__(self, heads: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(heads, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(heads * outputs))  # flat, as weight decay tells a bias by its shape

    def forward(self, x: Tensor) -> Tensor:
        return torch.einsum("...ei,eio->...eo", x, self.weight) + self.bias.view(len(self.weight), -1)


@META_ARCH_REGISTRY.register()
class PatchClassifier(GradingModel):
    """E small heads each give every patch S scores, and read the class from the means of the highest.

    Each image is kept from one head, chosen by its pixels and so the same in every later step. That head's logits
    are those of an unseen image, and set the offsets and the temperature with no image lost to training.
    It has a centre for each class in each geometry.
    """

    origin: Tensor  # (D,) the mean patch, set before the first training
    offsets: Tensor  # (G, K) on the logits of an image whose nearest centre is of that geometry

    @configurable
    def __init__(
        self,
        *,
        backbone: PatchFeatures,
        classes: int,
        geometries: int,
        heads: int,
        width: int,
        scores: int,
        top_shares: Sequence[float],
        label_smoothing: float,
    ) -> None:
        super().__init__(geometries * classes, 2 * backbone.width, label_smoothing)
        self.backbone, self.heads, self.z_width = backbone, heads, heads * len(top_shares) * scores
        self.top_counts = [max(1, round(share * math.prod(backbone.grid))) for share in top_shares]
        self.hidden = nn.Linear(backbone.width, heads * width)
        self.scorer = ParallelLinear(heads, width, scores)
        self.head = ParallelLinear(heads, len(top_shares) * scores, classes)
        self.register_buffer("origin", torch.zeros(backbone.width))
        self.register_buffer("offsets", torch.zeros(geometries, classes))

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        quality, patches = cfg.QUALITY, cfg.QUALITY.PATCHES
        return {
            "backbone": build_backbone(cfg),
            "classes": quality.NUM_CLASSES,
            "geometries": quality.NUM_GEOMETRIES,
            "heads": patches.HEADS,
            "width": patches.WIDTH,
            "scores": patches.SCORES,
            "top_shares": patches.TOP_SHARES,
            "label_smoothing": quality.LABEL_SMOOTHING,
        }

    def patch_scores(self, patches: Tensor) -> Tensor:
        """(N, patches, D) to (N, patches, E, S)."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.features_frozen):
            hidden = self.hidden(patches - self.origin.to(patches.dtype)).relu()
            with full_precision(hidden):
                return self.scorer(hidden.float().view(-1, patches.shape[1], *self.scorer.weight.shape[:2]))

    def pool_scores(self, scores: Tensor) -> Tensor:
        """(N, patches, E, S) to z."""
        highest = scores.permute(0, 2, 3, 1).topk(max(self.top_counts)).values
        return torch.cat([highest[..., :count].mean(3) for count in self.top_counts], 2).flatten(1)

    def logits_by_head(self, z: Tensor) -> Tensor:
        """(N, E, K), without the offsets."""
        with full_precision(z):
            return self.head(z.view(-1, *self.head.weight.shape[:2]))

    def embed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        patches = patches_of(self.backbone, images)
        return mean_and_maximum(patches).flatten(1), self.pool_scores(self.patch_scores(patches))

    def embed_batch(self, batch: Batch) -> Tensor:
        return self.pool_scores(self.patch_scores(patches_of(self.backbone, [sample["image"] for sample in batch])))

    def class_loss(self, z: Tensor, batch: Batch) -> Tensor:
        is_kept_from = column(batch, "key", z)[:, None] % self.heads == torch.arange(self.heads, device=z.device)
        labels = column(batch, "label", z)[:, None].masked_fill(is_kept_from, IGNORED)  # (N, E)
        return self.cross_entropy(self.logits_by_head(z).flatten(0, 1), labels.flatten())

    def grade(self, images: Tensor) -> dict[str, Tensor]:
        """Also "heat" (N, K, rows, columns): what each patch's scores say for each class."""
        patches = patches_of(self.backbone, images)
        scores = self.patch_scores(patches)
        distances, nearest = self.centre_distances(mean_and_maximum(patches).flatten(1)).min(1)
        offsets_by_centre = self.offsets.repeat_interleave(self.offsets.shape[1], 0)
        logits = self.logits_by_head(self.pool_scores(scores)).mean(1) + offsets_by_centre[nearest]
        weights = self.head.weight.view(self.heads, len(self.top_counts), scores.shape[3], -1).sum(1)  # (E, S, K)
        with full_precision(scores):
            heat = (scores.flatten(2) @ weights.flatten(0, 1)).transpose(1, 2)
        return {"logits": logits, "distances": distances, "heat": heat.reshape(-1, heat.shape[1], *self.backbone.grid)}


class PooledPatches(nn.Module):
    """What the novelty test looks at: "features" (N, 2, D), each channel's mean and maximum, which never train."""

    def __init__(self, backbone: PatchFeatures) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {"features": mean_and_maximum(patches_of(self.backbone, images))}

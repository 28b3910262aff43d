"""What the two grading networks share, and the views of them that prediction and training use."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cwcn.core.engine.pairs import IGNORED

Batch = list[dict[str, Any]]


class GradingModel(nn.Module, ABC):
    """In training mode it maps a batch to losses, and otherwise to logits (N, K). Images are (N, H, W, 3) in 0-255."""

    z_width: int
    features_frozen = False  # if set, only `head` learns
    # These are set after training.
    centres: Tensor  # (C, P) the known images' mean pooled features
    spread: Tensor  # (P,) their deviation about those

    def __init__(self, centres: int, pooled_width: int, label_smoothing: float) -> None:
        super().__init__()
        self.label_smoothing = label_smoothing
        self.register_buffer("centres", torch.zeros(centres, pooled_width))
        self.register_buffer("spread", torch.ones(pooled_width))

    @abstractmethod
    def embed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The pooled features (N, P), and z (N, z_width), which the head reads."""

    @abstractmethod
    def grade(self, images: Tensor) -> dict[str, Tensor]:
        """At least "logits" (N, K), and "distances" (N,) from the nearest centre."""

    @abstractmethod
    def class_loss(self, z: Tensor, batch: Batch) -> Tensor:
        """The mean over the labelled samples; 0 where there is none."""

    def embed_batch(self, batch: Batch) -> Tensor:
        """z."""
        return self.embed(_images_of(batch))[1]

    def losses(self, z: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"loss_cls": self.class_loss(z, batch)}

    def forward(self, batch: Batch) -> Any:
        return self.losses(self.embed_batch(batch), batch) if self.training else self.grade(_images_of(batch))["logits"]

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        options: dict[str, Any] = {"ignore_index": IGNORED, "reduction": "sum", "label_smoothing": self.label_smoothing}
        return F.cross_entropy(logits.float(), labels, **options) / (labels != IGNORED).sum().clamp(min=1)

    def centre_distances(self, pooled: Tensor) -> Tensor:
        """(N, C), in mean squared deviations."""
        return ((pooled[:, None] - self.centres) / self.spread).square().mean(2)


def _images_of(batch: Batch) -> Tensor:
    return torch.stack([sample["image"] for sample in batch])


def column(batch: Batch, key: str, like: Tensor) -> Tensor:
    return torch.tensor([sample[key] for sample in batch], device=like.device)


class GradingNetwork(nn.Module):
    """The interface that prediction and export use."""

    def __init__(self, model: GradingModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.model.grade(images)


class EmbeddingNetwork(GradingNetwork):
    """Images to their "pooled" features (N, P) and "z"."""

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        pooled, z = self.model.embed(images)
        return {"pooled": pooled, "z": z}

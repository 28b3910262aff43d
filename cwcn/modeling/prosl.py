"""The losses that align the two pipelines: ProSL, and the cosine loss that the paper compares it with.

Both take `features` (R, D), their `labels` (R,) in 0..K with K for background, the index (R,) of each one's image,
and the number of images in the batch [A; B].
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import Tensor, nn
from torch.nn import functional as F


def _sum_by(groups: Tensor, features: Tensor, count: int) -> Tensor:
    """(count, D + 1): each group's summed features, then its size."""
    return F.one_hot(groups, count).T.to(features.dtype) @ F.pad(features, (0, 1), value=1)


class ProSL(nn.Module):
    """Cross-entropy of cos(feature, prototype) / temperature: the mean over A plus the mean over B.

    Each step first moves the K + 1 prototypes, without gradient: p <- (1 - beta) p + beta * (the batch's class mean).
    A class that is absent stays, and one that has no prototype yet takes the batch's mean.
    """

    prototypes: Tensor
    steps: Tensor

    def __init__(
        self,
        classes: int,
        width: int,
        temperature: float = 0.1,
        warmup_steps: int = 0,
        betas: tuple[float, float] = (0.1, 0.01),
    ) -> None:
        super().__init__()
        self.temperature, self.warmup_steps, self.betas = temperature, warmup_steps, betas
        self.register_buffer("prototypes", torch.zeros(classes + 1, width))
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))
        self._collected: Tensor | None = None

    def forward(self, features: Tensor, labels: Tensor, images: Tensor, batch_size: int) -> Tensor:
        sums = _sum_by(labels, features.detach(), len(self.prototypes))
        if self._collected is not None:
            self._collected += sums
        else:
            self._move(sums, torch.where(self.steps < self.warmup_steps, *self.betas))
            self.steps += 1
        similarity = F.normalize(features, dim=1) @ F.normalize(self.prototypes, dim=1).T
        losses = F.cross_entropy(similarity / self.temperature, labels, reduction="none")
        halves = _sum_by((2 * images >= batch_size).long(), losses[:, None], 2)
        return (halves[:, 0] / halves[:, 1].clamp(min=1)).sum()

    def _move(self, sums: Tensor, beta: Tensor | float) -> None:
        if comm.get_world_size() > 1:
            torch.distributed.all_reduce(sums)
        counts = sums[:, -1:]
        share = torch.where(self.prototypes.any(1, keepdim=True), beta, 1.0) * (counts > 0)
        self.prototypes.lerp_(sums[:, :-1] / counts.clamp(min=1), share)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Set the prototypes to the class means of all that passes through inside this block."""
        self._collected = F.pad(torch.zeros_like(self.prototypes), (0, 1))
        try:
            yield
            self._move(self._collected, 1.0)
            self.steps.zero_()
        finally:
            self._collected = None


class PairCosineLoss(nn.Module):
    """1 - cos(A's mean foreground feature, B's), averaged over the pairs in which both have foreground."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def forward(self, features: Tensor, labels: Tensor, images: Tensor, batch_size: int) -> Tensor:
        foreground = labels < self.classes
        a, b = _sum_by(images[foreground], features[foreground], batch_size).chunk(2)
        both = (a[:, -1] > 0) & (b[:, -1] > 0)
        return (1 - F.cosine_similarity(a[both, :-1], b[both, :-1])).sum() / both.sum().clamp(min=1)


def build_alignment_loss(cfg: CfgNode, width: int) -> nn.Module | None:
    settings, classes = cfg.MODEL.PROSL, cfg.MODEL.ROI_HEADS.NUM_CLASSES
    if settings.LOSS == "none" or not cfg.DATALOADER.PAIRS:
        return None
    if settings.LOSS == "cosine":
        return PairCosineLoss(classes)
    return ProSL(classes, width, settings.TEMPERATURE, cfg.SOLVER.WARMUP_ITERS, settings.BETAS)

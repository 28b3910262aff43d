"""The one-stage head's targets and losses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from detectron2.modeling.sampling import subsample_labels
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.engine.pairs import IGNORED
from .ignored_regions import split_ignored

SPREAD = 0.2  # of a box's side: the deviation of the bell over its cells
LEAST_CENTRALITY = 0.15
USUAL_MASS = 8.0  # the summed centrality of a middling box
ALARM_CELLS = 3
ALIGNED_CELLS = 32  # sampled from each image for the alignment loss, as a ROI head samples boxes


class DenseOutputs(NamedTuple):
    grid: tuple[int, ...]  # rows and columns, of A cells in all
    boxes: Tensor  # (N, A, 4)
    logits: Tensor  # (N, A, K)
    features: Tensor  # (N, A, D)


def cell_centres(grid: Sequence[int], stride: int, device: torch.device | str) -> Tensor:
    """(A, 2): x and y."""
    rows, columns = (torch.arange(side, device=device) for side in grid)
    return (torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], 2).view(-1, 2) + 0.5) * stride


def assign_cells(centres: Tensor, stride: int, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The positive cells (P,), the index of each one's box, and its centrality: 1 at a box's most central cell.

    Each box takes the cells under a bell of its own shape. The bell is never narrower than half a cell,
    so even a one-pixel scratch has a cell.
    """
    if not len(boxes):
        nothing = boxes.new_zeros(0, dtype=torch.long)
        return nothing, nothing, boxes.new_zeros(0)
    deviation = ((boxes[:, 2:] - boxes[:, :2]) * SPREAD).clamp(min=stride / 2)
    offsets = (centres[:, None] - (boxes[:, :2] + boxes[:, 2:]) / 2) / deviation  # (A, G, 2)
    bell = torch.exp(-0.5 * offsets.square().sum(2).clamp(max=50))
    centrality, owner = (bell / bell.amax(0)).max(1)
    cells = torch.nonzero(centrality > LEAST_CENTRALITY)[:, 0]
    return cells, owner[cells], centrality[cells]


def inside_boxes(centres: Tensor, boxes: Tensor, margin: float = 0.0) -> Tensor:
    """(A, G): whether each cell's centre lies within `margin` of each box."""
    return ((centres[:, None] >= boxes[:, :2] - margin) & (centres[:, None] <= boxes[:, 2:] + margin)).all(2)


def paired_overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of matching rows of two (P, 4) tensors."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high - low).clamp(min=0).unbind(1)
        return width * height

    shared = area(torch.maximum(first[:, :2], second[:, :2]), torch.minimum(first[:, 2:], second[:, 2:]))
    union = area(first[:, :2], first[:, 2:]) + area(second[:, :2], second[:, 2:]) - shared
    hull = area(torch.minimum(first[:, :2], second[:, :2]), torch.maximum(first[:, 2:], second[:, 2:]))
    iou = shared / union
    return iou, iou - (hull - union) / hull


class Positives(NamedTuple):
    """The P cells of a batch that answer for a labelled box."""

    images: Tensor  # (P,)
    cells: Tensor  # (P,)
    classes: Tensor  # (P,)
    boxes: Tensor  # (P, 4)
    centrality: Tensor  # (P,)
    mass: Tensor  # (P,): the summed centrality of all the cells of the same box


class DenseLoss(nn.Module):
    """Quality focal loss on the scores, GIoU on the boxes, and the alignment loss.

    Beside "instances", a sample may hold "unsure_classes": those that may occur in it without a box. Away from the
    labelled boxes, their background counts only `unsure_weight`. In a sample that "is_good", the highest scores cost
    extra, since one of them is enough to stop the part.

    The targets follow from the labels alone, and are made on the CPU: on a GPU, each of their steps would wait for it.
    """

    def __init__(
        self,
        stride: int,
        unsure_weight: float,
        false_alarm_weight: float,
        alignment: nn.Module | None,
        alignment_weight: float,
    ) -> None:
        super().__init__()
        self.stride, self.unsure_weight, self.false_alarm_weight = stride, unsure_weight, false_alarm_weight
        self.alignment, self.alignment_weight = alignment, alignment_weight

    def forward(self, outputs: DenseOutputs, batch: list[dict[str, Any]]) -> dict[str, Tensor]:
        logits, centres = outputs.logits, cell_centres(outputs.grid, self.stride, "cpu")
        weights = torch.stack([self._background_weights(centres, logits.shape[2], sample) for sample in batch])
        by_image = [self._positives(centres, index, sample) for index, sample in enumerate(batch)]
        positives = Positives(*map(torch.cat, zip(*by_image, strict=True)))
        losses = self._detection_losses(outputs, Positives(*_beside(logits, *positives)), *_beside(logits, weights))
        good = [logits[index] for index, sample in enumerate(batch) if sample.get("is_good")]
        if good and self.false_alarm_weight:
            highest = torch.stack(good).flatten(1).topk(ALARM_CELLS).values
            # Not a loss of its own, since every process must report the same ones.
            losses["loss_cls"] += self.false_alarm_weight * F.softplus(highest).mean(1).sum() / len(batch)
        if self.alignment is not None:
            losses["loss_align"] = self.alignment_weight * self._alignment_loss(outputs, positives, weights)
        return losses

    def _background_weights(self, centres: Tensor, classes: int, sample: dict[str, Any]) -> Tensor:
        """(A, K): how much each cell counts as an example of each class's absence."""
        truth, ignored = split_ignored(sample["instances"].to("cpu"))
        weights = torch.ones(len(centres), classes)
        away = ~inside_boxes(centres, truth.gt_boxes.tensor, self.stride).any(1)
        for unsure in sample.get("unsure_classes", ()):
            weights[away, unsure] = self.unsure_weight
        weights[away & inside_boxes(centres, ignored.tensor).any(1)] = 0
        return weights

    def _positives(self, centres: Tensor, image: int, sample: dict[str, Any]) -> Positives:
        truth, _ = split_ignored(sample["instances"].to("cpu"))
        boxes = truth.gt_boxes.tensor
        cells, owners, centrality = assign_cells(centres, self.stride, boxes)
        mass_by_box = centrality.new_zeros(len(boxes)).index_add_(0, owners, centrality)
        images = torch.full_like(cells, image)
        return Positives(images, cells, truth.gt_classes[owners], boxes[owners], centrality, mass_by_box[owners])

    def _detection_losses(self, outputs: DenseOutputs, positives: Positives, weights: Tensor) -> dict[str, Tensor]:
        logits, centrality = outputs.logits, positives.centrality
        places = (positives.images, positives.cells, positives.classes)
        iou, generalised_iou = paired_overlap(outputs.boxes[positives.images, positives.cells], positives.boxes)
        balance = (USUAL_MASS / positives.mass).sqrt()  # a small box has few cells, so each counts for more
        total = (centrality * balance).sum().clamp(min=USUAL_MASS)
        targets = torch.zeros_like(logits).index_put_(places, iou.detach() * centrality**0.25)
        weights = weights.index_put(places, balance)
        entropy = F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="none")
        focus = (logits.sigmoid() - targets).square()  # cells that are already right count for little
        return {
            "loss_cls": (entropy * focus).sum() / total,
            "loss_box_reg": 2 * ((1 - generalised_iou) * centrality * balance).sum() / total,
        }

    def _alignment_loss(self, outputs: DenseOutputs, positives: Positives, weights: Tensor) -> Tensor:
        """On cells that are drawn from each image as a ROI head draws boxes. Doubtful background is never drawn."""
        assert self.alignment is not None
        background = outputs.logits.shape[2]
        labels = torch.where((weights < 1).any(2), IGNORED, background)  # (N, A)
        labels[positives.images, positives.cells] = positives.classes
        drawn = [torch.cat(subsample_labels(row, ALIGNED_CELLS, 0.5, background)) for row in labels]
        images, cells = torch.repeat_interleave(labels.new_tensor(list(map(len, drawn)))), torch.cat(drawn)
        images, cells, drawn_labels = _beside(outputs.features, images, cells, labels[images, cells])
        return self.alignment(outputs.features[images, cells].float(), drawn_labels, images, len(labels))


def _beside(other: Tensor, *tensors: Tensor) -> list[Tensor]:
    return [tensor.to(other.device, non_blocking=True) for tensor in tensors]

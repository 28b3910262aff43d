"""The one-stage head's targets and losses."""

from typing import Any, NamedTuple

import torch
from detectron2.modeling.sampling import subsample_labels
from torch import Tensor, nn
from torch.nn import functional as F

SPREAD = 0.2  # of a box's side: the deviation of the bell over its cells
LEAST_CENTRALITY = 0.15
USUAL_MASS = 8.0  # the summed centrality of a middling box
ALIGNED_CELLS = 32  # sampled from each image for the alignment loss, as a ROI head samples boxes


class DenseOutputs(NamedTuple):
    centres: Tensor  # (A, 2)
    boxes: Tensor  # (N, A, 4)
    logits: Tensor  # (N, A, K)
    features: Tensor  # (N, A, D)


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
        return (high - low).clamp(min=0).prod(1)

    shared = area(torch.maximum(first[:, :2], second[:, :2]), torch.minimum(first[:, 2:], second[:, 2:]))
    union = area(first[:, :2], first[:, 2:]) + area(second[:, :2], second[:, 2:]) - shared
    hull = area(torch.minimum(first[:, :2], second[:, :2]), torch.maximum(first[:, 2:], second[:, 2:]))
    iou = shared / union
    return iou, iou - (hull - union) / hull


class DenseLoss(nn.Module):
    """Quality focal loss on the scores, GIoU on the boxes, and the alignment loss.

    Beside "instances", a sample may hold "ignore_boxes" (G, 4), and "unsure_classes": those that may occur
    in it without a box. Away from the labelled boxes, their background counts only `unsure_weight`.
    """

    def __init__(self, stride: int, unsure_weight: float, alignment: nn.Module | None, alignment_weight: float) -> None:
        super().__init__()
        self.stride, self.unsure_weight = stride, unsure_weight
        self.alignment, self.alignment_weight = alignment, alignment_weight

    def forward(self, outputs: DenseOutputs, batch: list[dict[str, Any]]) -> dict[str, Tensor]:
        centres, boxes, logits = outputs[:3]
        truths = [sample["instances"].to(logits.device) for sample in batch]
        weights, positives = torch.ones_like(logits), []
        for index, (sample, truth) in enumerate(zip(batch, truths, strict=True)):
            labelled = truth.gt_boxes.tensor
            away = ~inside_boxes(centres, labelled, self.stride).any(1)
            for unsure in sample.get("unsure_classes", ()):
                weights[index, away, unsure] = self.unsure_weight
            if "ignore_boxes" in sample:
                weights[index, away & inside_boxes(centres, sample["ignore_boxes"].to(centres)).any(1)] = 0
            cells, owners, centrality = assign_cells(centres, self.stride, labelled)
            mass = centrality.new_zeros(len(labelled)).index_add_(0, owners, centrality)[owners]
            positives.append(
                (torch.full_like(cells, index), cells, truth.gt_classes[owners], labelled[owners], centrality, mass)
            )
        images, cells, classes, true_boxes, centrality, mass = map(torch.cat, zip(*positives, strict=True))
        labels = torch.where((weights < 1).any(2), -1, logits.shape[2]).index_put_((images, cells), classes)

        iou, generalised = paired_overlap(boxes[images, cells], true_boxes)
        balance = (USUAL_MASS / mass).sqrt()  # a small box has few cells, so each counts for more
        targets = torch.zeros_like(logits).index_put_((images, cells, classes), iou.detach() * centrality**0.25)
        weights[images, cells, classes] = balance
        total = (centrality * balance).sum().clamp(min=USUAL_MASS)
        entropy = F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="none")
        losses = {
            "loss_cls": (entropy * (logits.sigmoid() - targets).square()).sum() / total,
            "loss_box_reg": 2 * ((1 - generalised) * centrality * balance).sum() / total,
        }
        if self.alignment is not None:
            drawn = [torch.cat(subsample_labels(row, ALIGNED_CELLS, 0.5, logits.shape[2])) for row in labels]
            images, cells = torch.repeat_interleave(labels.new_tensor(list(map(len, drawn)))), torch.cat(drawn)
            loss = self.alignment(outputs.features[images, cells].float(), labels[images, cells], images, len(batch))
            losses["loss_align"] = self.alignment_weight * loss
        return losses

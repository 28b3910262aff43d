"""Regions that are neither defect nor background. They come among a sample's instances, with the class IGNORED."""

from typing import Any

from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY
from detectron2.modeling.proposal_generator import RPN
from detectron2.structures import Boxes, Instances, pairwise_ioa, pairwise_iou
from torch import Tensor

from ..core.engine.pairs import IGNORED

MOST_COVERED = 0.5  # a box with more of its area in such a region is no example of background
MOST_OVERLAP = 0.3  # nor is one with a higher IoU: it is a box around that region


def split_ignored(truth: Instances) -> tuple[Instances, Boxes]:
    """The real instances, and the regions to ignore."""
    is_ignored = truth.gt_classes == IGNORED
    return truth[~is_ignored], truth.gt_boxes[is_ignored]


def is_doubtful(boxes: Boxes, ignored: Boxes) -> Tensor:
    """(N,): whether each of `boxes` shows too much of an ignored region to count as background."""
    return ((pairwise_ioa(ignored, boxes) > MOST_COVERED) | (pairwise_iou(ignored, boxes) > MOST_OVERLAP)).any(0)


@PROPOSAL_GENERATOR_REGISTRY.register()
class IgnoringRPN(RPN):
    """Detectron2's RPN, whose anchors on an ignored region add nothing to the loss."""

    def label_and_sample_anchors(self, anchors: list[Boxes], truths: list[Instances]) -> tuple[Any, Any]:
        instances, regions = zip(*map(split_ignored, truths), strict=True)
        labels, boxes = super().label_and_sample_anchors(anchors, list(instances))
        for image_labels, ignored in zip(labels, regions, strict=True):
            image_labels[(image_labels == 0) & is_doubtful(Boxes.cat(anchors), ignored)] = -1
        return labels, boxes

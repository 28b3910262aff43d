"""Faster R-CNN's ROI head with the alignment loss."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, StandardROIHeads
from detectron2.structures import Instances
from torch import Tensor, nn

from ..core.runtime.hardware import full_precision
from .ignored_regions import is_doubtful, split_ignored
from .layers import CosineClassifier
from .prosl import build_alignment_loss


@ROI_HEADS_REGISTRY.register()
class ProSLROIHeads(StandardROIHeads):
    """Adds `loss_align` on the average-pooled features of the sampled ROIs."""

    @configurable
    def __init__(self, *, alignment: nn.Module | None, alignment_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alignment, self.alignment_weight = alignment, alignment_weight

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        arguments = super().from_config(cfg, input_shape)
        if cfg.MODEL.ROI_HEADS.COSINE_SCALE:
            linear = arguments["box_predictor"].cls_score
            cosine = CosineClassifier(linear.in_features, linear.out_features, cfg.MODEL.ROI_HEADS.COSINE_SCALE)
            arguments["box_predictor"].cls_score = cosine
        alignment = build_alignment_loss(cfg, input_shape[cfg.MODEL.ROI_HEADS.IN_FEATURES[0]].channels)
        return {**arguments, "alignment": alignment, "alignment_weight": cfg.MODEL.PROSL.WEIGHT}

    def label_and_sample_proposals(self, proposals: list[Instances], targets: list[Instances]) -> list[Instances]:
        """Those on an ignored region are left out, unless they are boxes of a labelled defect."""
        instances, regions = zip(*map(split_ignored, targets), strict=True)
        sampled = super().label_and_sample_proposals(proposals, list(instances))
        return [
            image[(image.gt_classes < self.num_classes) | ~is_doubtful(image.proposal_boxes, ignored)]
            for image, ignored in zip(sampled, regions, strict=True)
        ]

    def pool(self, features: dict[str, Tensor], boxes: list[Any]) -> Tensor:
        """(R, C, S, S). In bf16 the box coordinates would be rounded too."""
        maps = [features[name].float() for name in self.box_in_features]
        with full_precision(maps[0]):
            return self.box_pooler(maps, boxes)

    def _forward_box(self, features: dict[str, Tensor], proposals: list[Instances]) -> Any:
        pooled = self.pool(features, [image.proposal_boxes for image in proposals])
        predictions = tuple(output.float() for output in self.box_predictor(self.box_head(pooled)))
        with full_precision(pooled):
            if not self.training:
                return self.box_predictor.inference(predictions, proposals)[0]
            losses = self.box_predictor.losses(predictions, proposals)
            if self.alignment is not None:
                labels = torch.cat([image.gt_classes for image in proposals])
                images = torch.repeat_interleave(labels.new_tensor([len(image) for image in proposals]))
                loss = self.alignment(pooled.mean((2, 3)), labels, images, len(proposals))
                losses["loss_align"] = self.alignment_weight * loss
        return losses

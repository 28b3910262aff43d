"""One interface to both kinds of detector, as prediction and export use it."""

from typing import Any

import numpy as np
import torch
from detectron2.modeling.roi_heads.fast_rcnn import fast_rcnn_inference_single_image
from detectron2.structures import Boxes, ImageList
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import roi_align

from .backbone import STAGE_STRIDES, recording_stages
from .dense_head import OneStageDetector


class CandidateNetwork(nn.Module):
    """Maps one image (H, W, 3) in 0-255, with sides that divide by 32, to "boxes" (M, 4), "scores" and "classes" (M,).

    "look" (H / 32, W / 32, D) holds the early features, for the picture check. Faster R-CNN gives only the boxes
    above `score_floor`.
    """

    def __init__(self, model: nn.Module, score_floor: float) -> None:
        super().__init__()
        self.model, self.score_floor = model, score_floor

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        batch = _normalise(self.model, image)
        with recording_stages() as stages:
            if isinstance(self.model, OneStageDetector):
                outputs = self.model.candidates(batch)
            else:
                outputs = _two_stage_candidates(self.model, batch, self.score_floor)
        if stages:
            early = [F.avg_pool2d(stages[name], 32 // STAGE_STRIDES[name]) for name in ("stage1", "stage2")]
            outputs["look"] = torch.cat(early, 1)[0].permute(1, 2, 0)
        return outputs


def _two_stage_candidates(model: Any, batch: Tensor, score_floor: float) -> dict[str, Tensor]:
    """Detectron2's own inference splits its results by len(proposals), which a trace would keep as a constant."""
    size = torch.stack(batch.shape[2:]) if torch.jit.is_tracing() else batch.shape[2:]  # type: ignore[arg-type]
    features, heads = model.backbone(batch), model.roi_heads
    (proposals,), _ = model.proposal_generator(ImageList(batch, [size]), features)
    regions, predictor = proposals.proposal_boxes, heads.box_predictor
    pooled = heads.box_pooler([features[name] for name in heads.box_in_features], [regions])
    logits, deltas = predictor(heads.box_head(pooled))
    boxes = predictor.box2box_transform.apply_deltas(deltas, regions.tensor)
    found, _ = fast_rcnn_inference_single_image(
        boxes, logits.softmax(1), size, score_floor, predictor.test_nms_thresh, predictor.test_topk_per_image
    )
    return {"boxes": found.pred_boxes.tensor, "scores": found.scores, "classes": found.pred_classes}


@torch.no_grad()
def box_features(model: nn.Module, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(G, D): the average-pooled features of boxes (G, 4) in an image as `CandidateNetwork` takes it."""
    batch = _normalise(model, torch.from_numpy(image))
    regions = torch.from_numpy(boxes).to(batch)
    if isinstance(model, OneStageDetector):
        pooled = roi_align(model.fuse(batch), [regions], 7, 1 / model.stride, aligned=True)
    else:
        pooled = model.roi_heads.pool(model.backbone(batch), [Boxes(regions)])  # type: ignore[operator, union-attr]
    return pooled.mean((2, 3)).cpu().numpy()


def _normalise(model: nn.Module, image: Tensor) -> Tensor:
    mean, deviation = model.get_buffer("pixel_mean"), model.get_buffer("pixel_std")
    return (image.to(mean.device)[None].permute(0, 3, 1, 2) - mean) / deviation

"""One interface to both kinds of detector, as prediction and export use it."""

import numpy as np
import torch
from detectron2.structures import Boxes, ImageList
from torch import Tensor, nn
from torchvision.ops import roi_align

from .dense_head import OneStageDetector
from .wavelet import WTConv2d


class CandidateNetwork(nn.Module):
    """Maps one image (H, W, 3) in 0-255, with sides that divide by 32, to boxes (M, 4), scores and classes (M,)."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        model = self.model
        batch = _normalise(model, image)
        if isinstance(model, OneStageDetector):
            return model.candidates(batch)
        size = torch.stack(batch.shape[2:]) if torch.jit.is_tracing() else batch.shape[2:]  # type: ignore[arg-type]
        images, features = ImageList(batch, [size]), model.get_submodule("backbone")(batch)
        proposals, _ = model.get_submodule("proposal_generator")(images, features)
        (found,), _ = model.get_submodule("roi_heads")(images, features, proposals)
        return found.pred_boxes.tensor, found.scores, found.pred_classes


def simplify_for_inference(model: nn.Module) -> nn.Module:
    """Change `model`, in place, into a faster one with the same outputs that can no longer be trained."""
    for layer in model.modules():
        if isinstance(layer, WTConv2d):
            layer.drop_idle_branch()
    return model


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

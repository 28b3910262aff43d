"""The one-stage detector: every cell of one fused feature map predicts a box, and a score that estimates its IoU."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import batched_nms
from detectron2.modeling import META_ARCH_REGISTRY, Backbone, build_backbone, detector_postprocess
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.runtime.hardware import full_precision
from .dense_loss import DenseLoss, DenseOutputs, cell_centres
from .layers import BatchNorm, CosineClassifier
from .prosl import build_alignment_loss

CANDIDATES = 1000
TOWER_DEPTH = 2


def run_lengths(logits: Tensor) -> Tensor:
    """How many cells a box goes on from each cell to the left, up, right and down; (N, 4, H, W) in and out.

    The logits give p, the chance that a box goes on through a cell, and the expected run is
    d[i] = p[i] * (1 + d[i - 1]). Where a defect ends is a local question, so unlike a regressed
    distance it carries over from a few examples to defects of any size.
    """

    def along_last_axis(log_p: Tensor) -> Tensor:
        through = log_p.cumsum(-1)
        return (through[..., :, None] - (through - log_p)[..., None, :]).clamp(-30, 0).exp().tril().sum(-1)

    left, up, right, down = (-F.softplus(-logits)).unbind(1)
    across = along_last_axis(torch.stack([left, right.flip(2)]))
    along = along_last_axis(torch.stack([up, down.flip(1)]).transpose(2, 3)).transpose(2, 3)
    return torch.stack([across[0], along[0], across[1].flip(2), along[1].flip(1)], 1)


@META_ARCH_REGISTRY.register()
class OneStageDetector(nn.Module):
    """Takes and returns what Detectron2's GeneralizedRCNN does. The backbone's maps must be of one width."""

    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        backbone: Backbone,
        classes: int,
        loss: DenseLoss,
        cosine_scale: float,
        pixel_mean: list[float],
        pixel_std: list[float],
        test: tuple[float, float, int],
    ) -> None:
        super().__init__()
        self.backbone, self.classes, self.loss = backbone, classes, loss
        self.test = test
        finest = next(iter(backbone.output_shape().values()))
        self.stride, width = finest.stride, finest.channels
        self.tower = nn.Sequential()
        for _ in range(TOWER_DEPTH):
            self.tower.extend([nn.Conv2d(width, width, 3, padding=1, bias=False), BatchNorm(width), nn.ReLU()])
        self.classifier = (
            CosineClassifier(width, classes, cosine_scale, True) if cosine_scale else nn.Linear(width, classes)
        )
        self.regressor = nn.Conv2d(width, 4, 3, padding=1)
        for layer, bias in ((self.classifier, -4.0), (self.regressor, 1.0)):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.constant_(layer.bias, bias)  # type: ignore[arg-type]
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(-1, 1, 1), persistent=False)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        backbone, heads, dense = build_backbone(cfg), cfg.MODEL.ROI_HEADS, cfg.MODEL.DENSE
        finest = next(iter(backbone.output_shape().values()))
        alignment = build_alignment_loss(cfg, finest.channels)
        return {
            "backbone": backbone,
            "classes": heads.NUM_CLASSES,
            "loss": DenseLoss(
                finest.stride, dense.UNSURE_WEIGHT, dense.FALSE_ALARM_WEIGHT, alignment, cfg.MODEL.PROSL.WEIGHT
            ),
            "cosine_scale": heads.COSINE_SCALE,
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "test": (heads.SCORE_THRESH_TEST, heads.NMS_THRESH_TEST, cfg.TEST.DETECTIONS_PER_IMAGE),
        }

    def forward(self, batch: list[dict[str, Any]]) -> Any:
        images = [sample["image"].to(self.pixel_mean.device, non_blocking=True) for sample in batch]
        images = [(image - self.pixel_mean) / self.pixel_std for image in images]
        if not self.training:
            return [{"instances": self._detect(image, sample)} for image, sample in zip(images, batch, strict=True)]
        outputs = self._run(self._stack(images))
        with full_precision(outputs.logits):
            return self.loss(outputs, batch)

    def _stack(self, images: list[Tensor]) -> Tensor:
        return ImageList.from_tensors(images, self.backbone.size_divisibility).tensor

    def fuse(self, images: Tensor) -> Tensor:
        """The sum of the backbone's maps at the finest stride."""
        maps = list(self.backbone(images).values())
        fused = maps[-1]
        for finer in maps[-2::-1]:
            fused = finer + F.interpolate(fused, scale_factor=2.0, mode="bilinear")
        return fused

    def _run(self, images: Tensor) -> DenseOutputs:
        fused = self.fuse(images)
        tower = self.tower(fused)
        logits, going_on = self.classifier(_by_cell(tower)), self.regressor(tower)
        centres = cell_centres(tower.shape[2:], self.stride, images.device)
        with full_precision(images):
            reach = (_by_cell(run_lengths(going_on.float())) - 0.5) * self.stride  # a run starts at the cell's far edge
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)
        return DenseOutputs(tower.shape[2:], boxes, logits.float(), _by_cell(fused))

    def candidates(self, image: Tensor) -> dict[str, Tensor]:
        """The best "boxes" (M, 4), "scores" (M,) and "classes" (M,) of one image (1, 3, H, W), before NMS."""
        _, boxes, logits, _ = self._run(image)
        # Padded, so that a traced graph can take the same number from an image of any size.
        scores, best = F.pad(logits.sigmoid().flatten(), (0, CANDIDATES), value=-1).topk(CANDIDATES)
        best = best * (scores >= 0)
        return {"boxes": boxes[0, best // self.classes], "scores": scores, "classes": best % self.classes}

    def _detect(self, image: Tensor, sample: dict[str, Any]) -> Instances:
        least_score, overlap, most = self.test
        found = self.candidates(self._stack([image]))
        boxes, scores, classes = found["boxes"], found["scores"], found["classes"]
        kept = batched_nms(boxes, scores, classes, overlap)[:most]
        height, width = image.shape[1:]
        instances = Instances((height, width), pred_boxes=Boxes(boxes), scores=scores, pred_classes=classes)
        return detector_postprocess(
            instances[kept[scores[kept] > least_score]], sample.get("height", height), sample.get("width", width)
        )


def _by_cell(maps: Tensor) -> Tensor:
    """(N, C, H, W) to (N, H * W, C)."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)

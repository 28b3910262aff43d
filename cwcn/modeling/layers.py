"""Small layers that the heads share."""

from torch import Tensor, nn
from torch.nn import functional as F


class BatchNorm(nn.BatchNorm2d):
    """Once its parameters are frozen, so are its statistics."""

    def train(self, mode: bool = True) -> "BatchNorm":
        return super().train(mode and self.weight.requires_grad)


class CosineClassifier(nn.Linear):
    """TFA's scale * cos(feature, class weight), which keeps classes with few examples from scoring low."""

    def __init__(self, width: int, classes: int, scale: float, bias: bool = False) -> None:
        super().__init__(width, classes, bias)
        nn.init.normal_(self.weight, std=0.01)
        self.scale = scale

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(F.normalize(features, dim=-1), self.scale * F.normalize(self.weight, dim=1), self.bias)

"""Few-shot domain-adversarial training."""

import math

import torch
from detectron2.utils.events import get_event_storage
from torch import Tensor, nn
from torch.nn import functional as F

from .grading import Batch, GradingModel


def reverse_gradient(x: Tensor, strength: float) -> Tensor:
    """The identity, whose gradient is multiplied by -strength."""
    return x.detach() - strength * (x - x.detach())


def ramp(done: float) -> float:
    """2 / (1 + exp(-10 p)) - 1: from 0 to nearly 1 over the run, so that the adversary learns before it counts."""
    return 2 / (1 + math.exp(-10 * done)) - 1


class DomainAdversary(nn.Module):
    """Wraps a classifier for batches [source; target]: L = CE(source) + w * CE(target) + CE(domain).

    Lambda acts once, in the reversal, so the domain head itself always learns at full strength.
    """

    def __init__(self, classifier: GradingModel, strength: float, target_weight: float, steps: int) -> None:
        super().__init__()
        self.classifier, self.strength, self.target_weight, self.steps = classifier, strength, target_weight, steps
        self.domain_head = nn.Sequential(nn.Linear(classifier.z_width, 256), nn.ReLU(), nn.Linear(256, 2))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        z, half = self.classifier.embed_batch(batch), len(batch) // 2
        source, target = map(self.classifier.class_loss, z.chunk(2), (batch[:half], batch[half:]))
        domains = (2 * torch.arange(len(z), device=z.device) >= len(z)).long()
        guesses = self.domain_head(reverse_gradient(z, self.strength * ramp(get_event_storage().iter / self.steps)))
        return {
            "loss_source": source,
            "loss_target": self.target_weight * target,
            "loss_domain": F.cross_entropy(guesses.float(), domains),
        }

"""The good-parts model: how far each patch of a picture lies from the patches of good parts."""

from collections.abc import Sequence

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn

from ..core.engine.patch_features import PatchFeatures

SETTINGS = "MODEL.GOOD_PARTS"
FOLDS = 5  # the good parts are dealt into folds, and each fold has centres and a probe of its own
PROBE_WIDTH = 64


def squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """(M, N), for (M, D) and (N, D)."""
    return first.square().sum(1, keepdim=True) - 2 * (first @ second.T).float() + second.square().sum(1)


def make_probe(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, PROBE_WIDTH), nn.ReLU(), nn.Linear(PROBE_WIDTH, 1))


class GoodParts(nn.Module):
    """Maps a window (H, W, 3) to (rows, columns) maps of its patches.

    "distance" is from the centres of the second nearest fold. What only one fold has seen is not yet normal, so a bad
    part among the good ones hides nothing. "defect", where there were labelled defects, is the probes' mean logit.
    """

    origin: Tensor  # (D,): the good patches' mean
    centres: Tensor  # (FOLDS * C, D), fold by fold

    def __init__(self, features: PatchFeatures, window: Sequence[int], centres: int, with_probes: bool) -> None:
        super().__init__()
        self.features, self.window = features, tuple(window)
        self.register_buffer("origin", torch.zeros(features.width))
        self.register_buffer("centres", torch.zeros(FOLDS * centres, features.width))
        self.probes = nn.ModuleList(make_probe(features.width) for _ in range(FOLDS * with_probes))

    @classmethod
    def from_config(cls, cfg: CfgNode, window: Sequence[int], with_probes: bool) -> "GoodParts":
        settings = cfg.MODEL.GOOD_PARTS
        features = PatchFeatures(settings, SETTINGS, window)
        return cls(features, window, settings.CENTRES, with_probes)

    def forward(self, window: Tensor) -> dict[str, Tensor]:
        return self.maps(self.features(window[None])[0])

    def maps(self, patches: Tensor, own_fold: int | None = None) -> dict[str, Tensor]:
        """For a training image, `own_fold` is left out, so that it scores as an unseen one would."""
        patches = patches - self.origin
        nearest = squared_distances(patches, self.centres).reshape(len(patches), FOLDS, -1).argmin(2)
        first_of_fold = torch.arange(FOLDS, device=patches.device) * (len(self.centres) // FOLDS)
        # Measured again by subtracting: in bf16, the product above is too coarse for a small distance.
        by_fold = (patches[:, None] - self.centres[nearest + first_of_fold]).square().sum(2)
        if own_fold is None:
            # The mean over the five ways of leaving one fold out, which is what the thresholds were set on.
            _, second, third = by_fold.topk(3, largest=False).values.unbind(1)
            distance, probes = (second * (FOLDS - 2) + third * 2) / FOLDS, list(self.probes)
        else:
            by_fold[:, own_fold] = torch.inf
            distance, probes = by_fold.kthvalue(2).values, list(self.probes[own_fold : own_fold + 1])
        maps = {"distance": distance}
        if probes:
            maps["defect"] = torch.stack([probe(patches).float() for probe in probes]).mean(0)
        return {name: values.reshape(self.window) for name, values in maps.items()}

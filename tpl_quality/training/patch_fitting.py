"""What a patch classifier needs beside its gradient steps: its origin before them, and its offsets afterwards."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from cwcn.core.grouping import spread_evenly

from ..data.folders import Example
from ..deploy.batches import prepare_all
from ..deploy.grader import GraderSettings
from ..modeling.patch_classifier import PatchClassifier
from ..modeling.patch_memory import patches_of
from .embedded import Embedded

_ORIGIN_IMAGES = 32
_FEWEST_TO_REFINE = 10  # images of each class
_SHARPNESS = 4.0  # on the logits, so that images near a border between classes decide where it lies
_RIDGE = 1e-3


@torch.no_grad()
def set_origin(model: PatchClassifier, settings: GraderSettings, examples: Sequence[Example]) -> None:
    images = list(map(torch.from_numpy, prepare_all(settings, spread_evenly(examples, _ORIGIN_IMAGES))))
    model.origin.copy_(patches_of(model.backbone, images).float().mean((0, 1)))


@torch.no_grad()
def set_offsets(model: PatchClassifier, known: Embedded) -> np.ndarray:
    """Heads memorise a small class and then seldom predict it. The offsets even that out, in each geometry.

    Returns the logits (N, K) that the known images would get if they were unseen.
    If `known` shows one geometry, its offsets serve them all.
    """
    by_head = model.logits_by_head(torch.from_numpy(known.z).to(model.origin)).cpu().numpy()
    logits = by_head[np.arange(len(by_head)), [example.key % model.heads for example in known.examples]]
    geometries = known.geometries
    offsets = np.stack(
        [even_offsets(logits[geometries == g], known.labels[geometries == g]) for g in np.unique(geometries)]
    )
    model.offsets.copy_(torch.from_numpy(offsets))
    return logits + offsets[geometries]


def even_offsets(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(K,): with them, no class is favoured on average over the classes."""
    counts = np.bincount(labels, minlength=logits.shape[1])
    shown = np.flatnonzero(counts)
    means = np.stack([logits[labels == label].mean(0) for label in shown])  # (shown, K)
    offsets = np.zeros(logits.shape[1])
    offsets[shown] = means[:, shown].mean() - means[:, shown].mean(0)
    offsets *= 1 - 1 / counts[shown].min()  # a head that never saw a class says nothing of it
    if counts.min() < _FEWEST_TO_REFINE:
        return offsets

    def balanced_loss(change: np.ndarray) -> float:
        own = log_softmax(_SHARPNESS * (logits + offsets + change), 1)[np.arange(len(labels)), labels]
        return -(own / counts[labels]).sum() / len(counts) + _RIDGE * change @ change

    return offsets + minimize(balanced_loss, np.zeros_like(offsets)).x

"""A convolutional network's read-out of its pooled features, fitted in closed form after the gradient steps."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from detectron2.config import CfgNode

from cwcn.core.io.images import MIRRORS
from cwcn.core.runtime.torch_network import TorchNetwork

from ..deploy.batches import run_network
from ..deploy.grader import GraderSettings
from ..modeling.classifier import QualityClassifier
from ..modeling.discriminant import fit_discriminant
from ..modeling.grading import EmbeddingNetwork
from .embedded import Embedded

MOST_MIRRORED = 100  # images of a geometry


@torch.no_grad()
def set_read_out(
    cfg: CfgNode, model: QualityClassifier, settings: GraderSettings, known: Embedded, trained: Mapping[str, int]
) -> None:
    """`trained` counts each class's training images. If `known` shows one geometry, its read-out serves them all."""
    share, (geometries, _) = cfg.QUALITY.DISCRIMINANT_SHARE, model.readout_shape
    counts = np.array([trained.get(name, 1) for name in settings.classes])
    weights: np.ndarray = np.zeros(model.readout.shape)
    offsets = np.tile(cfg.QUALITY.RARE_CLASS_BOOST * np.log(counts.max() / counts), geometries)
    if share:
        weights, biases = _discriminant(model, settings, known, with_mirrors=cfg.QUALITY.AUGMENT.FLIP)
        weights, biases = np.resize(weights, model.readout.shape), np.resize(biases, offsets.shape)
        factor = share * _to_scale_of_head(model, known, weights, biases)
        weights, offsets = factor * weights, offsets + factor * biases
    model.head_share.fill_(1 - share)
    model.readout.copy_(torch.from_numpy(weights))
    model.offsets.copy_(torch.from_numpy(offsets))


def _discriminant(
    model: QualityClassifier, settings: GraderSettings, known: Embedded, with_mirrors: bool
) -> tuple[np.ndarray, np.ndarray]:
    geometries = known.geometries
    shape = geometries.max() + 1, len(settings.classes)
    cells = np.ravel_multi_index((geometries, known.labels), shape)
    images_by_cell = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
    features, feature_cells = [known.pooled], [cells]
    # Mirror images show which features vary within a class, where there are too few images to show it.
    scarce = np.flatnonzero(images_by_cell.sum(1)[geometries] <= MOST_MIRRORED).tolist()
    network, scarce_examples = TorchNetwork(EmbeddingNetwork(model)), [known.examples[index] for index in scarce]
    for axes in MIRRORS if with_mirrors and scarce_examples else ():
        features.append(run_network(network, settings, scarce_examples, axes)["pooled"])
        feature_cells.append(cells[scarce])
    return fit_discriminant(np.concatenate(features).astype(float), np.concatenate(feature_cells), images_by_cell)


def _to_scale_of_head(model: QualityClassifier, known: Embedded, weights: np.ndarray, biases: np.ndarray) -> float:
    """The factor that spreads the discriminant's logits as widely as the trained head's."""
    of_head = model.head(torch.from_numpy(known.z).to(model.spread)).cpu().numpy()
    by_geometry = (known.pooled @ weights.T + biases).reshape(-1, *model.readout_shape)
    of_discriminant = by_geometry.max(1)
    return np.sqrt(of_head.var(1).mean() / (of_discriminant.var(1).mean() + 1e-12))

"""What is fitted after the gradient steps: the read-out, the limit of the usual, and the temperature."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from detectron2.config import CfgNode

from cwcn.core.runtime.torch_network import TorchNetwork

from ..data.folders import Example, label_indices
from ..deploy.batches import run_network
from ..deploy.grader import GraderSettings
from ..evaluation.assessment import fit_temperature
from ..modeling.classifier import EmbeddingNetwork, GradingNetwork, QualityClassifier
from ..modeling.discriminant import fit_discriminant

LEAST_CALIBRATION_IMAGES = 10
UNUSUAL_MARGIN = 1.25  # beyond the distance that 99% of the known images stay within
MIRRORS, MOST_MIRRORED = ((0,), (1,), (0, 1)), 100  # the axes; the most images of a geometry


@torch.no_grad()
def calibrate(
    cfg: CfgNode,
    model: QualityClassifier,
    settings: GraderSettings,
    trained: Mapping[str, int] | None,
    rehearsal: Sequence[Example],
    calibration: Sequence[Example],
    unlabelled: Sequence[Example],
) -> tuple[GraderSettings, np.ndarray]:
    """Set the model's buffers. Returns the prediction settings, and z of the rehearsal images.

    `trained` counts each class's training images; without it the model was not trained, and keeps its read-out.
    """
    labels = label_indices(rehearsal, settings.classes)
    pooled, z = run_network(TorchNetwork(EmbeddingNetwork(model)), settings, rehearsal)
    centres = np.stack([pooled[labels == k].mean(0) for k in range(len(settings.classes))])
    alone = len(rehearsal) == len(centres)  # with one image a class, only the spread between classes is known
    spread = (pooled if alone else pooled - centres[labels]).std(0)
    model.centres.copy_(torch.from_numpy(centres))
    model.spread.copy_(torch.from_numpy(spread + 0.1 * spread.mean() + 1e-6))
    if trained:
        _set_readout(cfg, model, settings, rehearsal, (pooled, z, labels), trained)
    usual = float(np.percentile(model.distance(torch.from_numpy(pooled).to(model.spread)).cpu().numpy(), 99))
    usual = max(usual, 1.0)
    if unlabelled:  # they are what is usual in their geometry
        usual = max(
            usual, float(np.percentile(run_network(TorchNetwork(GradingNetwork(model)), settings, unlabelled)[1], 99))
        )
    if len(calibration) < LEAST_CALIBRATION_IMAGES:
        # Trained-on images lie close to their own class's centre, and the fewer they are, the closer.
        return replace(settings, usual_distance=round(usual * (2 + 20 / len(rehearsal)), 3)), z
    logits, distances = run_network(TorchNetwork(GradingNetwork(model)), settings, calibration)
    usual = round(UNUSUAL_MARGIN * max(usual, float(np.percentile(distances, 99))), 3)
    temperature = fit_temperature(logits, label_indices(calibration, settings.classes))
    return replace(settings, temperature=temperature, usual_distance=usual, calibrated=True), z


def _set_readout(
    cfg: CfgNode,
    model: QualityClassifier,
    settings: GraderSettings,
    rehearsal: Sequence[Example],
    embedded: tuple[np.ndarray, np.ndarray, np.ndarray],
    trained: Mapping[str, int],
) -> None:
    (pooled, z, labels), share, shape = embedded, cfg.QUALITY.DISCRIMINANT_SHARE, model.readout_shape
    counts = np.array([trained.get(name, 1) for name in settings.classes])
    weights: np.ndarray = np.zeros(model.readout.shape)
    offsets = np.tile(cfg.QUALITY.RARE_CLASS_BOOST * np.log(counts.max() / counts), shape[0])
    if share:
        geometries = np.unique([example.domain for example in rehearsal], return_inverse=True)[1]
        cells = np.ravel_multi_index((geometries, labels), shape)
        images = np.bincount(cells, minlength=len(offsets)).reshape(shape)
        # Mirror images show which features vary within a class, where there are too few images to show it.
        few = np.flatnonzero((images.sum(1)[geometries] <= MOST_MIRRORED) & cfg.QUALITY.AUGMENT.FLIP).tolist()
        network, scarce = TorchNetwork(EmbeddingNetwork(model)), [rehearsal[index] for index in few]
        views = [run_network(network, settings, scarce, axes)[0] for axes in MIRRORS if scarce]
        features = np.concatenate([pooled, *views]).astype(float)
        weights, biases = fit_discriminant(features, np.concatenate([cells, *[cells[few]] * len(views)]), images)
        head = model.head(torch.from_numpy(z).to(model.spread)).cpu().numpy()
        own = (pooled @ weights.T + biases).reshape(-1, *shape).max(1)
        factor = share * np.sqrt(head.var(1).mean() / (own.var(1).mean() + 1e-12))  # to the scale of the head's logits
        weights, offsets = factor * weights, offsets + factor * biases
    model.head_share.fill_(1 - share)
    model.readout.copy_(torch.from_numpy(weights))
    model.offsets.copy_(torch.from_numpy(offsets))

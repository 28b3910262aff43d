"""What decides on REVIEW: the temperature that calibrates the confidence, and the limit of the usual."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from cwcn.core.runtime.torch_network import TorchNetwork

from ..data.folders import Example, label_indices
from ..deploy.batches import run_network
from ..deploy.grader import GraderSettings, softmax
from ..modeling.grading import GradingModel, GradingNetwork
from .embedded import Embedded

LEAST_CALIBRATION_IMAGES = 10
UNUSUAL_MARGIN = 1.25  # beyond the distance that 99% of the known images stay within
_TEMPERATURES = np.geomspace(0.01, 30, 300)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float | None:
    """The T at which the top class's probability best predicts whether it is right; None if these images set none.

    It is the highest T whose log-likelihood is within 1 of the best, so a small set with no error claims no certainty.
    """
    confidence = softmax(logits / _TEMPERATURES[:, None, None]).max(2).clip(1e-6, 1 - 1e-6)
    likelihood = np.log(np.where(logits.argmax(1) == labels, confidence, 1 - confidence)).sum(1)
    is_plausible = likelihood >= likelihood.max() - 1
    return None if is_plausible[-1] else round(float(_TEMPERATURES[is_plausible][-1]), 4)


def fit_confidence(
    model: GradingModel,
    settings: GraderSettings,
    known: Embedded,
    calibration: Sequence[Example],
    unlabelled: Sequence[Example],
    as_if_unseen: np.ndarray | None,
) -> tuple[GraderSettings, str]:
    """The settings with their temperature and limit, and why they are uncalibrated, if they are.

    `as_if_unseen` holds the known images' logits (N, K) from heads that never trained on them, if there are such.
    """
    network = TorchNetwork(GradingNetwork(model))
    distances = model.centre_distances(torch.from_numpy(known.pooled).to(model.spread)).amin(1).cpu().numpy()
    usual = max(_nearly_all(distances), 1.0)
    if unlabelled:  # they are what is usual in their geometry
        usual = max(usual, _nearly_all(run_network(network, settings, unlabelled)["distances"]))
    if len(calibration) < LEAST_CALIBRATION_IMAGES:
        # Trained-on images lie close to their own class's centre, and the fewer they are, the closer.
        settings = replace(settings, usual_distance=round(usual * (2 + 20 / len(known.examples)), 3))
        return settings, f"fewer than {LEAST_CALIBRATION_IMAGES} images could be held out"
    outputs = run_network(network, settings, calibration)
    limit = round(UNUSUAL_MARGIN * max(usual, _nearly_all(outputs["distances"])), 3)
    settings = replace(settings, usual_distance=limit)
    logits, labels = outputs["logits"], label_indices(calibration, settings.classes)
    if len(set(labels)) < 2:
        return settings, f"the held-out images are all {calibration[0].label}"
    if as_if_unseen is not None:
        logits, labels = np.concatenate([logits, as_if_unseen]), np.concatenate([labels, known.labels])
    temperature = fit_temperature(logits, labels)
    if temperature is None or softmax(logits / temperature).max() < settings.review_below:
        return settings, f"the {len(labels)} held-out images are too few, or too often wrong, to show when it is right"
    return replace(settings, temperature=temperature, calibrated=True), ""


def _nearly_all(distances: np.ndarray) -> float:
    return float(np.percentile(distances, 99))

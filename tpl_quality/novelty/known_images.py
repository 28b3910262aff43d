"""What a run stores for the novelty tests. It is refitted whenever a run is written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.numpy
from detectron2.config import CfgNode
from torch import nn

from cwcn.core.engine.backbones import load_pretrained
from cwcn.core.engine.models import seeded
from cwcn.core.grouping import group_indices
from cwcn.core.novelty import batch_mean
from cwcn.core.runs.folder import Run
from cwcn.core.runs.weights import load_whole, read_weights, serialise
from cwcn.core.runtime.hardware import channels_last
from cwcn.core.runtime.torch_network import TorchNetwork

from ..data.folders import Example
from ..deploy.batches import run_network
from ..deploy.grader import GraderSettings
from ..modeling.backbone import FrozenFeatures
from ..modeling.grading import GradingModel
from ..modeling.patch_classifier import PatchClassifier, PooledPatches

FROZEN_WEIGHTS, REFERENCE = "frozen.safetensors", "novelty.safetensors"
MOST_A_CLASS = 400


class NoveltyReference:
    """The frozen network, and its features of the known images. `keys` holds each one's (domain, class index)."""

    def __init__(self, cfg: CfgNode, frozen: nn.Module, arrays: dict[str, np.ndarray]) -> None:
        self.cfg, self.frozen, self.arrays = cfg, frozen, arrays
        self.network = TorchNetwork(frozen)

    @classmethod
    def open(cls, cfg: CfgNode, model: GradingModel, source: Run | None) -> "NoveltyReference":
        frozen = PooledPatches(model.backbone) if isinstance(model, PatchClassifier) else _untrained_copy(cfg, source)
        return cls(cfg, frozen, safetensors.numpy.load_file(source.file(REFERENCE)) if source else {})

    def files(
        self, settings: GraderSettings, fresh: Sequence[Example], z: np.ndarray, labels: np.ndarray
    ) -> dict[str, Any]:
        """`fresh` joins the known images. `z` and `labels`, from the new weights, are for the paper's method."""
        features, keys = ([self.arrays[name]] if self.arrays else [] for name in ("features", "keys"))
        for (domain, label), group in group_indices([(example.domain, example.label) for example in fresh]).items():
            chosen = [
                fresh[group[index]] for index in _runs_of_neighbours(len(group), self.cfg.QUALITY.NOVELTY.RUN_LENGTH)
            ]
            features.append(run_network(self.network, settings, chosen)["features"])
            keys.append(np.tile([domain, settings.classes.index(str(label))], (len(chosen), 1)))
        arrays = {"features": np.concatenate(features), "keys": np.concatenate(keys), "z": z, "z_labels": labels}
        groups = np.unique(arrays["keys"], axis=0, return_inverse=True)[1].reshape(-1)
        arrays |= batch_mean.fit(arrays["features"], groups, self.cfg.QUALITY.NOVELTY.RUN_LENGTH)
        packed = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        if isinstance(self.frozen, PooledPatches):  # its weights are the model's own
            return {REFERENCE: packed}
        return {FROZEN_WEIGHTS: serialise(self.frozen.state_dict()), REFERENCE: packed}

    def group_names(self, classes: Sequence[str]) -> list[str]:
        keys = np.unique(self.arrays["keys"], axis=0)
        return [classes[label] + (f" (geometry {domain + 1})" if domain else "") for domain, label in keys]


def _untrained_copy(cfg: CfgNode, source: Run | None) -> FrozenFeatures:
    """Of a convolutional network's backbone."""
    with seeded(cfg.SEED):
        frozen = FrozenFeatures(cfg, "" if source else cfg.QUALITY.NETWORK.PRETRAINED)
    if source:
        load_whole(frozen, read_weights(source.file(FROZEN_WEIGHTS)), source.folder)
    load_pretrained(frozen)
    return channels_last(frozen.eval().to(cfg.MODEL.DEVICE))


def _runs_of_neighbours(count: int, lot: int) -> np.ndarray:
    """At most MOST_A_CLASS indices, spread over the whole range in runs, so that lots stay recognisable."""
    if count <= MOST_A_CLASS:
        return np.arange(count)
    run = min(2 * lot, MOST_A_CLASS // 4)
    return (np.linspace(0, count - run, MOST_A_CLASS // run).astype(int)[:, None] + np.arange(run)).reshape(-1)

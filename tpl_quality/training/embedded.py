"""Known images as a trained network sees them, and the centres that any image's distance is measured from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from cwcn.core.runtime.torch_network import TorchNetwork

from ..data.folders import Example, label_indices
from ..deploy.batches import run_network
from ..deploy.grader import GraderSettings
from ..modeling.grading import EmbeddingNetwork, GradingModel

_FAR = 1e4  # the centre of a class that a geometry has not shown: no image is nearest to it


class Embedded(NamedTuple):
    examples: Sequence[Example]
    labels: np.ndarray  # (N,)
    pooled: np.ndarray  # (N, P)
    z: np.ndarray  # (N, width)

    @classmethod
    def of(cls, model: GradingModel, settings: GraderSettings, examples: Sequence[Example]) -> "Embedded":
        outputs = run_network(TorchNetwork(EmbeddingNetwork(model)), settings, examples)
        return cls(examples, label_indices(examples, settings.classes), outputs["pooled"], outputs["z"])

    def among(self, examples: Sequence[Example]) -> "Embedded":
        wanted = {example.facts.digest for example in examples}
        rows = [row for row, example in enumerate(self.examples) if example.facts.digest in wanted]
        return Embedded([self.examples[row] for row in rows], self.labels[rows], self.pooled[rows], self.z[rows])

    @property
    def geometries(self) -> np.ndarray:
        """(N,), counted from 0 with no gap."""
        return np.unique([example.domain for example in self.examples], return_inverse=True)[1]


@torch.no_grad()
def set_centres(model: GradingModel, pooled: np.ndarray, groups: np.ndarray) -> None:
    """`groups` (N,) says which of the model's centres each row of `pooled` belongs to."""
    centres = np.full(model.centres.shape, _FAR, np.float32)
    for group in np.unique(groups):
        centres[group] = pooled[groups == group].mean(0)
    alone = len(groups) == len(set(groups))  # with one image a class, only the spread between classes is known
    spread = (pooled if alone else pooled - centres[groups]).std(0)
    model.centres.copy_(torch.from_numpy(centres))
    model.spread.copy_(torch.from_numpy(spread + 0.1 * spread.mean() + 1e-6))

"""The classifier's two pairing rules, and the order of an epoch."""

from collections.abc import Sequence

import numpy as np

from cwcn.core.engine.pairs import pick
from cwcn.core.grouping import group_indices

from .folders import Example


def make_epoch(examples: Sequence[Example], balanced: bool) -> list[int]:
    """With `balanced`, smaller classes repeat to about the size of the largest."""
    groups = group_indices([example.label for example in examples]).values()
    largest = max(map(len, groups))
    return [index for group in groups for index in group * (round(largest / len(group)) if balanced else 1)]


def same_image(index: int, rng: np.random.Generator) -> int:
    """Two views of one image."""
    return index


class TargetPairing:
    """A source image pairs with a target shot of its class, or with an unlabelled target image at random.

    `examples` holds `sources` source images and then the target ones.
    """

    def __init__(self, examples: Sequence[Example], sources: int) -> None:
        self.labels = [example.label for example in examples]
        self.targets = {
            key: [sources + i for i in group] for key, group in group_indices(self.labels[sources:]).items()
        }
        self.everything = range(sources, len(examples))

    def __call__(self, index: int, rng: np.random.Generator) -> int:
        kinds = [self.targets[key] for key in (self.labels[index], None) if key in self.targets]
        return pick(pick(kinds, rng) if kinds else self.everything, rng)

"""What the detector trains on, and which of those items make a pair."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.engine.pairs import pick
from ..core.grouping import group_indices
from .records import Record

MOST_GOOD_SHARE = 0.25


class Item(NamedTuple):
    """An image, seen for one of its classes. An image with several classes gives an item for each."""

    record: int
    label: str | None  # None for a good part


def make_items(records: Sequence[Record], model_labelled: Sequence[Record] = ()) -> list[Item]:
    """Items of the two lists, joined. Good parts repeat, so that they keep their share.

    The given defects do not: the model has learnt them already.
    """

    def items(some: Sequence[Record], first: int) -> list[Item]:
        return [Item(index, label) for index, record in enumerate(some, first) for label in record.labels or [None]]  # type: ignore[list-item]

    given, guessed = items(records, 0), items(model_labelled, len(records))
    good = [item for item in given if item.label is None]
    return given + good * round(len(guessed) / max(1, len(given) - len(good))) + guessed


def make_epoch(items: Sequence[Item]) -> list[int]:
    """Every item at least once. Rare classes repeat, and so do all defects where good parts would crowd them out."""
    groups = group_indices([item.label for item in items])
    good = groups.pop(None, [])
    largest = max(map(len, groups.values()))
    defective = [index for group in groups.values() for index in group * round(math.sqrt(largest / len(group)))]
    repeats = math.ceil(len(good) * (1 / MOST_GOOD_SHARE - 1) / len(defective))
    return defective * max(1, repeats) + good


class ScenePairing:
    """Same class in another scene; else another image of the class; else the same image, augmented again."""

    def __init__(self, items: Sequence[Item], records: Sequence[Record]) -> None:
        self.keys = [(item.label, records[item.record].scene) for item in items]
        self.groups = group_indices(self.keys)
        self.scenes: dict[str | None, list[str]] = {}
        for label, scene in self.groups:
            self.scenes.setdefault(label, []).append(scene)

    def __call__(self, index: int, rng: np.random.Generator) -> int:
        label, scene = self.keys[index]
        elsewhere = [other for other in self.scenes[label] if other != scene]
        if elsewhere:
            return pick(self.groups[label, pick(elsewhere, rng)], rng)
        group = self.groups[label, scene]
        if len(group) == 1:
            return index
        other = group[rng.integers(len(group) - 1)]
        return group[-1] if other == index else other

"""The pair loader. A batch depends only on the seed and the step, so a resumed run sees the same samples."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from ..errors import require

Sample = dict[str, Any]
PairingRule = Callable[[int, np.random.Generator], int]
Mapper = Callable[[int, np.random.Generator], Sample]

CACHE_BYTES = 1 << 30
IGNORED = -1  # the class of a region that is neither defect nor background, and of an image with no label


class PairLoader(Dataset[list[Sample]]):
    """Batches whose first half is A and whose second half is B, where B[i] is the partner of A[i].

    Args:
        epoch: the indices that make one pass on side A; repeat an index to show it more often.
        partner: picks B's index for A's. None gives plain, unpaired batches.
        mapper: turns an index into an augmented sample.
        batch_size: images a step, over both halves and all processes.
    """

    def __init__(
        self, epoch: Sequence[int], partner: PairingRule | None, mapper: Mapper, batch_size: int, seed: int
    ) -> None:
        self.epoch, self.partner, self.mapper, self.seed = epoch, partner, mapper, seed
        self.rank, self.processes = comm.get_rank(), comm.get_world_size()
        self.draws = draws_a_step(batch_size, paired=partner is not None)
        self._order: tuple[int, np.ndarray] = (-1, np.empty(0))

    def __getitem__(self, step: int) -> list[Sample]:
        rng = np.random.default_rng([self.seed, 1, step, self.rank])
        start = (step * self.processes + self.rank) * self.draws
        indices = [self._index_at(position) for position in range(start, start + self.draws)]
        if self.partner:
            indices += [self.partner(index, rng) for index in indices]
        return [self.mapper(index, rng) for index in indices]

    def _index_at(self, position: int) -> int:
        number, offset = divmod(position, len(self.epoch))
        if self._order[0] != number:
            self._order = (number, np.random.default_rng([self.seed, 0, number]).permutation(self.epoch))
        return int(self._order[1][offset])

    def batches(self, start: int, stop: int, workers: int = 0) -> Iterator[list[Sample]]:
        steps = range(start, stop)
        if not workers:
            return (self[step] for step in steps)
        return iter(DataLoader(self, batch_size=None, sampler=steps, num_workers=workers, collate_fn=list))


def draws_a_step(batch_size: int, paired: bool) -> int:
    """The A-side samples of each process."""
    unit = comm.get_world_size() * (2 if paired else 1)
    require(batch_size % unit == 0, f"SOLVER.IMS_PER_BATCH must be a multiple of {unit}; got {batch_size}")
    return batch_size // unit


def pick[T](options: Sequence[T], rng: np.random.Generator) -> T:
    return options[int(rng.integers(len(options)))]


class ImageCache:
    """Keeps decoded images by index until CACHE_BYTES are used; the rest are decoded each time."""

    def __init__(self, load: Callable[[int], np.ndarray]) -> None:
        self._load = load
        self._kept: dict[int, np.ndarray] = {}
        self._room = CACHE_BYTES

    def __getitem__(self, index: int) -> np.ndarray:
        if index in self._kept:
            return self._kept[index]
        pixels = self._load(index)
        if pixels.nbytes <= self._room:
            self._room -= pixels.nbytes
            self._kept[index] = pixels
        return pixels

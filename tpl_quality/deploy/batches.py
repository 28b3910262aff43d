"""Running a network over many images, with decoding ahead on threads."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cwcn.core.console import progress_bar
from cwcn.core.errors import UserError
from cwcn.core.io.images import map_ahead

from ..data.folders import Example
from .grader import GraderSettings, Network

BATCH = 8


def run_prepared(network: Network, images: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Each of the network's outputs, over all the images."""
    stream, outputs = iter(images), []
    while batch := list(itertools.islice(stream, BATCH)):
        outputs.append(network(np.stack(batch)))
    return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]


def run_network(
    network: Network, settings: GraderSettings, examples: Sequence[Example], mirrored: tuple[int, ...] = ()
) -> list[np.ndarray]:
    """`mirrored` names the image axes to flip."""

    def prepared() -> Iterator[np.ndarray]:
        for _, image in map_ahead(lambda example: settings.prepare(example.pixels(), example.name), examples):
            if isinstance(image, UserError):
                raise image
            yield np.flip(image, mirrored)

    return run_prepared(network, progress_bar(prepared(), "looking at images", total=len(examples)))

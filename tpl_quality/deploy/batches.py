"""Running a network over many images, with decoding ahead on threads."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cwcn.core.console import progress_bar
from cwcn.core.errors import UserError
from cwcn.core.io.threads import map_ahead
from cwcn.core.policy import Network, Outputs

from ..data.folders import Example
from .grader import GraderSettings

BATCH = 8


def in_batches(images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    return map(np.stack, itertools.batched(images, BATCH))


def prepare_all(settings: GraderSettings, examples: Sequence[Example]) -> Iterator[np.ndarray]:
    results = map_ahead(lambda example: settings.prepare(example.pixels(), example.name), examples)
    for _, image in progress_bar(results, "looking at images", total=len(examples)):
        if isinstance(image, UserError):
            raise image
        yield image


def run_prepared(network: Network, images: Iterable[np.ndarray]) -> Outputs:
    """Each of the network's outputs, over all the images."""
    outputs = list(map(network, in_batches(images)))
    return {name: np.concatenate([part[name] for part in outputs]) for name in outputs[0]}


def run_network(
    network: Network, settings: GraderSettings, examples: Sequence[Example], mirrored: tuple[int, ...] = ()
) -> Outputs:
    """`mirrored` names the image axes to flip."""
    return run_prepared(network, (np.flip(image, mirrored) for image in prepare_all(settings, examples)))

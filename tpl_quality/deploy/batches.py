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


def run_prepared(network: Network, images: Iterable[np.ndarray]) -> Outputs:
    """Each of the network's outputs, over all the images."""
    stream, outputs = iter(images), []
    while batch := list(itertools.islice(stream, BATCH)):
        outputs.append(network(np.stack(batch)))
    return {name: np.concatenate([part[name] for part in outputs]) for name in outputs[0]}


def run_network(
    network: Network, settings: GraderSettings, examples: Sequence[Example], mirrored: tuple[int, ...] = ()
) -> Outputs:
    """`mirrored` names the image axes to flip."""

    def prepared() -> Iterator[np.ndarray]:
        for _, image in map_ahead(lambda example: settings.prepare(example.pixels(), example.name), examples):
            if isinstance(image, UserError):
                raise image
            yield np.flip(image, mirrored)

    return run_prepared(network, progress_bar(prepared(), "looking at images", total=len(examples)))

"""The one model loader. An exported file needs neither torch nor Detectron2."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError, explaining_missing_packages
from ..io.files import PathLike, fingerprint, now
from ..io.images import ImageLike, image_name, read_image
from ..io.threads import map_ahead
from ..policy import MAIN, Network, Networks
from ..runs.folder import Run
from ..runs.header import read_settings
from .onnx_networks import IN_FLIGHT, OpenVinoNetwork, open_export

# Marks a setting that some stored models lack. It counts only where it is set, so that those keep their identity.
ONLY_IF_SET = "only if set"


@dataclass(frozen=True)
class Origin:
    """Where a model's weights come from. A model that is still training has none."""

    weights_checksum: str = ""
    date: str | None = None
    training_images: Sequence[str] = ()


class Predictor[Settings, Result](ABC):
    """What prediction needs of either package's model. Any number of threads may share one."""

    def __init__(self, networks: Networks, settings: Settings, origin: Origin | None = None) -> None:
        self.networks, self.settings, self.origin = networks, settings, origin or Origin()

    @property
    def network(self) -> Network:
        return self.networks[MAIN]

    @cached_property
    def identity(self) -> str:
        """Changes with the weights and with every setting that bears on a verdict."""
        settings: Any = self.settings
        values = asdict(settings)
        for each in fields(settings):
            if each.metadata.get(ONLY_IF_SET) and not values[each.name]:
                del values[each.name]
        return fingerprint([self.origin.weights_checksum, values])

    def describe(self) -> str:
        """For the head of a report. A model that is not stored yet has no identity."""
        name = f"Model {self.identity}" if self.origin.weights_checksum else "This model"
        written = f", written on {self.origin.date[:10]}," if self.origin.date else ""
        return f"{name}{written} was scored on {now()[:10]}."

    def predict(self, image: ImageLike) -> Result:
        """Judge a file, a PIL image, or a grey or RGB array."""
        return self.predict_pixels(read_image(image), image_name(image))

    def in_flight[Item, Answer](
        self, judge: Callable[[Item], Answer], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Answer | UserError]]:
        """Each item and its answer, in order. `judge` calls this model, on several threads where that is faster."""
        if not all(isinstance(network, OpenVinoNetwork) for network in self.networks.values()):
            return ((item, judge(item)) for item in items)
        return map_ahead(judge, items, IN_FLIGHT)

    @abstractmethod
    def predict_pixels(self, pixels: np.ndarray, name: object) -> Result:
        """`pixels` are as `read_image` gives them, and `name` is for messages."""


@dataclass(frozen=True)
class ModelKind[Settings, Loaded]:
    """What a package says of its models."""

    task: str
    settings: type[Settings]
    from_export: Callable[[Networks, Settings, Origin], Loaded]
    from_run: Callable[[Run, Settings, Origin], Loaded]  # imports torch only when it is called

    def load(self, model: PathLike) -> Loaded:
        path = Path(model)
        if path.suffix.lower() == ".onnx":
            networks, header = open_export(path, self.task)
            origin = Origin(header["weights_checksum"], header.get("date"), header["training_images"])
            return self.from_export(networks, read_settings(self.settings, header, path), origin)
        run = Run.open(path, self.task)
        origin = Origin(run.weights_checksum, run.manifest.get("date"), run.manifest["training_images"])
        with explaining_missing_packages():
            return self.from_run(run, read_settings(self.settings, run.manifest, path), origin)

"""The labelled data, as the rest of the package sees it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.io.files import fingerprint, read_bytes
from ..core.io.images import ImageFacts, decode
from ..core.io.problems import Problems


class Box(NamedTuple):
    label: str
    x0: float
    y0: float
    x1: float
    y1: float
    crowd: bool = False  # a region to ignore, as COCO's `iscrowd`
    area: float | None = None  # where the file states one: COCO sorts sizes by it

    @property
    def corners(self) -> tuple[float, float, float, float]:
        return self.x0, self.y0, self.x1, self.y1


@dataclass
class Record:
    """One labelled image. With no boxes it is a confirmed good part."""

    path: Path
    facts: ImageFacts
    boxes: list[Box]
    scene: str = ""
    part: str = ""  # the physical part, which several images may show
    image_id: int | str | None = None
    embedded: bytes | None = None  # the image file's content, where only a LabelMe file holds it
    false_alarms: Sequence[Box] = ()  # of a good part: where the model in training still sees defects

    @property
    def defects(self) -> list[Box]:
        return [box for box in self.boxes if not box.crowd]

    @property
    def labels(self) -> list[str]:
        return sorted({box.label for box in self.defects})

    @property
    def part_key(self) -> str:
        """Images with no stated part each count as a part, and copies of one image as the same."""
        return f"part {self.part}" if self.part else self.facts.digest

    def pixels(self) -> np.ndarray:
        return decode(self.embedded or read_bytes(self.path), self.path)[0]


def xywh(corners: Sequence[float]) -> list[float]:
    x0, y0, x1, y1 = corners
    return [round(value, 3) for value in (x0, y0, x1 - x0, y1 - y0)]


def corner_array(boxes: list[Box]) -> np.ndarray:
    return np.array([box.corners for box in boxes], np.float32).reshape(-1, 4)


@dataclass
class Dataset:
    source: Path
    records: list[Record]
    category_ids: dict[str, int | str]  # the file's own ids by class name, also for classes with no boxes
    unlabelled: list[Path] = field(default_factory=list)  # images with no label file: neither good nor bad
    problems: Problems = field(default_factory=Problems)

    @property
    def digest(self) -> str:
        """Changes with the pixels, the labels and their order, and not with where the files lie."""
        return fingerprint([(record.facts.digest, record.boxes, record.scene) for record in self.records])

    @property
    def box_counts(self) -> Counter[str]:
        return Counter(box.label for record in self.records for box in record.defects)

    @property
    def classes(self) -> list[str]:
        """The classes that have boxes, by name, so that the order of a file never matters."""
        return sorted(self.box_counts)

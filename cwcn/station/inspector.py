"""What the station needs of a package's model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..core.errors import UserError
from ..core.io.frames import Frame
from ..core.novelty.drift_reference import Traits
from ..core.policy import ERROR
from ..core.runtime.loading import Predictor
from ..core.runtime.prediction import judge_frame
from .answers import Image, Judgement

UNNAMED = "unknown"  # the class of a finding that no class explains


@dataclass(frozen=True)
class Seen:
    """All that came of one picture."""

    frame: Frame
    image: Image
    traits: Traits | None = None
    fault: str = ""  # why the picture cannot be trusted
    heat: Callable[[], np.ndarray | None] = lambda: None  # it may cost a second pass, so it is made only if it is kept


class Inspector[Result](ABC):
    task: str
    reviews_by: Literal["boxes", "class"]
    groups_parts = False  # whether the rules make one part of several pictures
    photographs = 1  # that a part must have

    def __init__(self, predictor: Predictor[Any, Result]) -> None:
        self.predictor, self.settings = predictor, predictor.settings

    @abstractmethod
    def judgement(self, result: Result) -> Judgement: ...

    @abstractmethod
    def traits(self, result: Result) -> Traits: ...

    @abstractmethod
    def picture_fault(self, result: Result) -> str: ...

    @abstractmethod
    def heat(self, pixels: np.ndarray, result: Result) -> np.ndarray | None:
        """(rows, columns) in 0-1, over the whole picture."""

    @abstractmethod
    def standard(self) -> dict[str, Any]:
        """The thresholds and rules, as plain values for the record."""

    def part_of(self, name: str) -> str:
        return ""

    def is_good_class(self, label: str) -> bool:
        return False

    def look_at(self, frame: Frame, name: str) -> Seen:
        result, facts = judge_frame(self.predictor, frame), {"name": name, "sha256": frame.sha256}
        if isinstance(result, UserError):
            failed = Image.model_validate(facts | {"verdict": ERROR, "reason": printable(result)})
            return Seen(frame, failed, fault="the picture cannot be read or judged")
        pixels = frame.require_pixels()
        size = {"width": pixels.shape[1], "height": pixels.shape[0]}
        image = Image.model_validate(vars(self.judgement(result)) | facts | size)
        return Seen(frame, image, self.traits(result), self.picture_fault(result), lambda: self.heat(pixels, result))


# A model's path, and the rules that take the place of its own: a file, their keys, or None.
OpenInspector = Callable[[Path, Any], Inspector[Any]]


def printable(text: object) -> str:
    """A file's name need not be valid Unicode, and the record's text must be."""
    return str(text).encode(errors="backslashreplace").decode()

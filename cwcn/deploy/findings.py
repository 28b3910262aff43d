"""What the networks saw in one image, before any rule or threshold."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.policy import Outputs
from ..core.runtime.picture_check import Picture

UNKNOWN = "unknown"  # the class of what differs from good parts and is no known defect
VERDICT_FLOOR = 0.005  # a box above this is weighed for the verdict, whatever the floor for listing it
Corners = tuple[float, float, float, float]  # x0, y0, x1, y1 in the image's own pixels


class Detection(NamedTuple):
    label: str
    score: float
    box: Corners
    size_mm: float | None = None  # the box's longer side, where the rules give a scale

    def score_and_size(self) -> str:
        return f"{self.score:.2f}" + ("" if self.size_mm is None else f", {self.size_mm:.3g} mm")


@dataclass(frozen=True)
class Findings:
    boxes: list[Detection]  # the detector's, best first
    width: int
    height: int
    picture: Picture
    # The good-parts model's maps by name, each (rows, columns) over the whole image.
    patches: Outputs | None = field(default=None, compare=False)

    @property
    def best_score(self) -> float:
        return self.boxes[0].score if self.boxes else 0.0

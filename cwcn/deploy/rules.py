"""A factory's acceptance rules. They decide which findings count, and which labelled defects make a part bad."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..core.errors import did_you_mean, require
from ..core.io.files import PathLike, clean_name
from .findings import Corners, Detection


@dataclass(frozen=True)
class ClassRule:
    allowed_below_mm: float | None = None  # by the box's longer side
    allowed_count: int | None = None  # in one photograph; with a size, of those below it
    ng_from: float | None = None  # a finding of this class is NG from this score, whatever the thresholds


@dataclass(frozen=True)
class Rules:
    mm_per_pixel: float | None = None
    part: str | None = None  # a pattern whose first group, in a file's stem, names the part
    scene: str | None = None  # the same for the scene
    photographs: int | None = None  # of each part
    ignore: Sequence[Sequence[Sequence[float]]] = ()  # polygons, in the image's own pixels
    classes: Mapping[str, ClassRule] = field(default_factory=dict)

    @property
    def expected_photographs(self) -> int | None:
        """None: as many as most parts have. Parts that only their labels name may have any number."""
        return self.photographs if self.part else 1

    def part_of(self, path: PathLike) -> str:
        return _name_in(self.part, path)

    def scene_of(self, path: PathLike) -> str:
        return _name_in(self.scene, path)

    def require_classes(self, known: Sequence[str]) -> None:
        for name in self.classes:
            hint = did_you_mean(name, known) or f"; it has {', '.join(known)}"
            require(name in known, f"the rules name the class {name!r}, which the model does not have{hint}")

    def measured(self, finding: Detection) -> Detection:
        if self.mm_per_pixel is None:
            return finding
        x0, y0, x1, y1 = finding.box
        return finding._replace(size_mm=round(max(x1 - x0, y1 - y0) * self.mm_per_pixel, 4))

    def sort_out(self, findings: Sequence[Detection], size: tuple[int, int]) -> tuple[list[Detection], list[Detection]]:
        """(counted, allowed), of measured findings that come best first, in an image of (width, height) `size`."""
        counted, allowed, used = [], [], Counter[str]()
        for finding in findings:
            rule = self.classes.get(finding.label, _NO_RULE)
            if self.ignore and self._is_in_zones(finding.box, size):
                allowed.append(finding)
            elif _allows(rule, finding, used[finding.label]):
                allowed.append(finding)
                used[finding.label] += 1
            else:
                counted.append(finding)
        return counted, allowed

    def breaks_own_threshold(self, finding: Detection) -> bool:
        ng_from = self.classes.get(finding.label, _NO_RULE).ng_from
        return ng_from is not None and finding.score >= ng_from

    def zone_mask(self, size: tuple[int, int]) -> np.ndarray:
        """(H, W) uint8: 1 for the pixels that lie in a zone."""
        return _zone_mask(tuple(tuple(map(tuple, polygon)) for polygon in self.ignore), size)

    def _is_in_zones(self, box: Corners, size: tuple[int, int]) -> bool:
        """Zones that touch count as one, and a box that reaches out of them by a pixel is not in them."""
        x0, y0, x1, y1 = (round(side) for side in box)
        covered = self.zone_mask(size)[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]
        return bool(covered.size and covered.all())


_NO_RULE = ClassRule()


def _allows(rule: ClassRule, finding: Detection, allowed_so_far: int) -> bool:
    if rule.allowed_below_mm is None and rule.allowed_count is None:
        return False
    is_small = rule.allowed_below_mm is None or (finding.size_mm or 0) < rule.allowed_below_mm
    return is_small and (rule.allowed_count is None or allowed_so_far < rule.allowed_count)


def _name_in(pattern: str | None, path: PathLike) -> str:
    match = re.search(pattern, clean_name(Path(path).stem)) if pattern else None
    return (match[1] or "") if match else ""


@lru_cache(maxsize=4)
def _zone_mask(polygons: tuple[tuple[tuple[float, ...], ...], ...], size: tuple[int, int]) -> np.ndarray:
    """A pixel lies in a polygon if its centre does. Drawing one would add the pixels along its far edges."""
    width, height = size
    mask = np.zeros((height, width), np.uint8)
    for polygon in polygons:
        corners = np.array(polygon, float)
        flips = np.zeros((height, width + 1), np.uint8)  # where each row passes into or out of the polygon
        for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, -1, 0), strict=True):
            rows = np.flatnonzero((np.arange(height) + 0.5 >= y0) != (np.arange(height) + 0.5 >= y1))
            crossings = x0 + (rows + 0.5 - y0) * (x1 - x0) / ((y1 - y0) or 1)
            flips[rows, np.ceil(crossings - 0.5).clip(0, width).astype(int)] ^= 1
        mask |= np.bitwise_xor.accumulate(flips, axis=1)[:, :width]
    return mask

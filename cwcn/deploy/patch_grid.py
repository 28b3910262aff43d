"""The grid of patches on which the good-parts model sees a picture, and the windows that it is cut into."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..core.io.images import WhiteLevel, to_rgb
from ..core.limits import list_of, whole
from ..core.policy import Outputs

GOOD_PARTS = "good_parts"  # the name of that model's network
_USUAL_AREA = 100_000  # pixels, of a picture that gets the configured number of patches
_MOST_PATCHES, _WINDOW_SIDE = 1600, 32  # attention costs their square, so a larger grid is cut into windows
_WINDOW_OVERLAP = 4
_LARGER = 1.5  # than every good picture: such a frame shows more, and is not squeezed onto their grid


@dataclass(frozen=True)
class PatchGrid:
    """Pairs are (rows, columns). Pictures of the good parts' sizes are all resized to one grid, which aligns them."""

    patch_size: int
    grid: Sequence[int]
    window: Sequence[int]
    usual_size: Sequence[int]  # in pixels
    largest_size: Sequence[int]

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            (whole(1) if name == "patch_size" else list_of(whole(1), 2, 2)).check(name, value)

    @classmethod
    def for_sizes(cls, sizes: Sequence[tuple[int, int]], patches: int, patch_size: int) -> "PatchGrid":
        """Larger pictures get more patches, but each of those covers more pixels too."""
        usual = np.median(sizes, 0)
        count = patches * max(np.median(np.prod(sizes, 1)) / _USUAL_AREA, 1) ** (2 / 3)
        grid = np.round(usual * np.sqrt(count / usual.prod())).astype(int).clip(2)
        window = grid if grid.prod() <= _MOST_PATCHES else grid.clip(max=_WINDOW_SIDE)
        return cls(patch_size, grid.tolist(), window.tolist(), usual.astype(int).tolist(), np.max(sizes, 0).tolist())

    def grid_for(self, size: Sequence[int]) -> tuple[int, int]:
        grid = np.array(self.grid)
        if (np.array(size) > _LARGER * np.array(self.largest_size)).any():
            grid = np.maximum(np.round(grid * size / self.usual_size), self.window).astype(int)
        return int(grid[0]), int(grid[1])

    def windows(self, pixels: np.ndarray, white_level: WhiteLevel) -> Iterator[np.ndarray]:
        """Each (H, W, 3) float32 in 0-255, row by row."""
        grid, step = self.grid_for(pixels.shape[:2]), self.patch_size
        how = cv2.INTER_AREA if len(pixels) > grid[0] * step else cv2.INTER_CUBIC
        canvas = cv2.resize(pixels, (grid[1] * step, grid[0] * step), interpolation=how)
        for rows, columns in self.places(grid):
            window = canvas[rows.start * step : rows.stop * step, columns.start * step : columns.stop * step]
            yield to_rgb(window, white_level)

    def places(self, grid: Sequence[int]) -> list[tuple[slice, slice]]:
        """Where the windows lie on the grid."""

        def spans(length: int, side: int) -> list[slice]:
            count = 1 + math.ceil((length - side) / max(1, side - _WINDOW_OVERLAP))
            return [slice(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int)]

        return list(itertools.product(spans(grid[0], self.window[0]), spans(grid[1], self.window[1])))

    def join(self, size: Sequence[int], by_window: Sequence[Outputs]) -> Outputs:
        """Whole maps from the windows' own. Where windows overlap, a patch counts by how deep it lies in each."""
        if len(by_window) == 1:
            return by_window[0]
        grid = self.grid_for(size)
        depth = np.outer(*(np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5 for side in self.window))
        sums, weights = {name: np.zeros(grid) for name in by_window[0]}, np.zeros(grid)
        for place, maps in zip(self.places(grid), by_window, strict=True):
            weights[place] += depth
            for name, values in maps.items():
                sums[name][place] += depth * values
        return {name: (values / weights).astype(np.float32) for name, values in sums.items()}


def cover(boxes: Iterable[Sequence[float]], size: tuple[int, int], grid: Sequence[int]) -> np.ndarray:
    """(rows, columns): the largest share of each patch that one of the boxes covers, in a (width, height) image."""
    covered = np.zeros(grid, np.float32)
    for box in boxes:
        x0, y0, x1, y1 = np.array(box) / (size * 2) * (tuple(grid[::-1]) * 2)
        down = np.minimum(np.arange(grid[0]) + 1, y1) - np.maximum(np.arange(grid[0]), y0)
        across = np.minimum(np.arange(grid[1]) + 1, x1) - np.maximum(np.arange(grid[1]), x0)
        np.maximum(covered, np.outer(down.clip(0), across.clip(0)), out=covered)
    return covered

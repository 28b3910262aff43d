"""Cutting a large image into overlapping tiles, and joining the boxes that the cuts divided."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .boxes import Found, concatenate, iou

Tile = tuple[int, int, int, int]  # x0, y0, x1, y1

ALIGNMENT = 32  # the networks' coarsest stride
OVERLAP = 64
EDGE = 12  # a box that ends this close to a tile's inner edge may go on beyond it
SAME_DEFECT = 0.3  # the least IoU, within the strip that two tiles share, of two views of one defect
SAME_CROSSING = 0.02  # the same where both views cross the whole strip, as a slanted scratch does
SCORE_RATIO = 0.4  # a far weaker box never extends a strong one


def plan_tiles(width: int, height: int, largest: int) -> list[Tile]:
    """As few tiles as cover the image, as small as they can be, on the networks' grid."""

    def spans(length: int) -> list[tuple[int, int]]:
        count = math.ceil((length - OVERLAP) / (largest - OVERLAP)) if length > largest else 1
        starts = [ALIGNMENT * round((length - OVERLAP) * index / count / ALIGNMENT) for index in range(count)]
        return list(zip(starts, [start + OVERLAP for start in starts[1:]] + [length], strict=True))

    return [(x0, y0, x1, y1) for y0, y1 in spans(height) for x0, x1 in spans(width)]


class _Pieces(NamedTuple):
    """Every tile's boxes in one list."""

    found: Found
    tile: np.ndarray  # (M,): the index of the tile that saw each
    cut: np.ndarray  # (M, 4), by side: whether it ends at an inner edge of that tile


class _Link(NamedTuple):
    """Two pieces, from two tiles, that may be one defect."""

    strength: float
    first: int
    second: int


def join_tiles(tiles: Sequence[Tile], views: Sequence[Found]) -> Found:
    """One box a defect, from each tile's boxes in the whole image's coordinates.

    Two boxes are compared only inside the strip that both tiles saw. There two pieces of a scratch coincide,
    while a small defect and a large one around it do not.
    """
    if len(tiles) == 1:
        return views[0]
    pieces = _gather_pieces(tiles, views)
    links = []
    for first, second in itertools.combinations(range(len(tiles)), 2):
        if strip := _shared_strip(tiles[first], tiles[second]):
            links += _links(pieces, np.flatnonzero(pieces.tile == first), np.flatnonzero(pieces.tile == second), strip)
    groups = _group(pieces, links)
    leaders = [max(group, key=lambda index: pieces.found.scores[index]) for group in groups]
    boxes = np.array([_joined_box(pieces, group) for group in groups], np.float32).reshape(-1, 4)
    return pieces.found.take(np.array(leaders, np.int64))._replace(boxes=boxes)


def _opposite(sides: np.ndarray) -> np.ndarray:
    """(M, 4) with left and right swapped, and top and bottom."""
    return np.roll(sides, 2, axis=1)


def _gather_pieces(tiles: Sequence[Tile], views: Sequence[Found]) -> _Pieces:
    found, frames = concatenate(views), np.array(tiles)
    tile = np.repeat(np.arange(len(tiles)), [len(view.scores) for view in views])
    is_inner_edge = frames != [0, 0, *frames[:, 2:].max(0)]
    cut = (np.abs(found.boxes - frames[tile]) < EDGE) & is_inner_edge[tile]
    # A cut piece that lies wholly in the overlap is seen whole, or as part of more, by the next tile.
    reach_from_edge = np.abs(_opposite(found.boxes) - frames[tile])
    is_sliver = (cut & (reach_from_edge < OVERLAP - EDGE)).any(1)
    return _Pieces(found.take(~is_sliver), tile[~is_sliver], cut[~is_sliver])


def _shared_strip(first: Tile, second: Tile) -> Tile | None:
    x0, y0 = max(first[0], second[0]), max(first[1], second[1])
    x1, y1 = min(first[2], second[2]), min(first[3], second[3])
    return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None


def _links(pieces: _Pieces, first: np.ndarray, second: np.ndarray, strip: Tile) -> list[_Link]:
    """`first` and `second` index the pieces of two tiles."""
    a, b = pieces.found.take(first), pieces.found.take(second)
    low, high = strip[:2] * 2, strip[2:] * 2
    overlap = iou(a.boxes.clip(low, high), b.boxes.clip(low, high))
    cut_toward_each_other = (_opposite(pieces.cut[first])[:, None] & pieces.cut[second]).any(2)
    coincide = overlap > np.where(cut_toward_each_other, SAME_CROSSING, SAME_DEFECT)
    weaker, stronger = np.minimum.outer(a.scores, b.scores), np.maximum.outer(a.scores, b.scores)
    rows, columns = np.nonzero(coincide & (a.classes[:, None] == b.classes) & (weaker >= SCORE_RATIO * stronger))
    return list(map(_Link, (overlap * weaker)[rows, columns], first[rows], second[columns]))


def _group(pieces: _Pieces, links: Sequence[_Link]) -> list[list[int]]:
    """The pieces of each defect. The strongest links count first."""
    groups = {index: [index] for index in range(len(pieces.tile))}
    group_of = list(groups)
    for _, first, second in sorted(links, reverse=True):
        one, other = groups[group_of[first]], groups[group_of[second]]
        if set(pieces.tile[one]).isdisjoint(pieces.tile[other]):  # two boxes of one tile are two defects
            one += groups.pop(group_of[second])
            for index in other:
                group_of[index] = group_of[first]
    return list(groups.values())


def _joined_box(pieces: _Pieces, group: list[int]) -> np.ndarray:
    """The best view of the whole defect, if a tile had one; else the box around all its pieces."""
    uncut = [index for index in group if not pieces.cut[index].any()]
    if uncut:
        return pieces.found.boxes[max(uncut, key=lambda index: pieces.found.scores[index])]
    boxes = pieces.found.boxes[group]
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])

"""Cutting a large image into overlapping tiles, and joining the boxes that the cuts divided."""

import itertools
import math
from collections.abc import Sequence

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


def join_tiles(tiles: Sequence[Tile], views: Sequence[Found]) -> Found:
    """One box a defect, from each tile's boxes in the whole image's coordinates.

    Two boxes are compared only inside the strip that both tiles saw. There two pieces of a scratch coincide,
    while a small defect and a large one around it do not.
    """
    if len(tiles) == 1:
        return views[0]
    found, frames = concatenate(views), np.array(tiles)
    tile_of = np.repeat(np.arange(len(tiles)), [len(view.scores) for view in views])
    inner = frames != [0, 0, *frames[:, 2:].max(0)]
    cut = (np.abs(found.boxes - frames[tile_of]) < EDGE) & inner[tile_of]  # (M, 4), by side
    # A cut piece that lies wholly in the overlap is seen whole, or as part of more, by the next tile.
    sliver = (cut & (np.abs(np.roll(found.boxes, 2, 1) - frames[tile_of]) < OVERLAP - EDGE)).any(1)
    found, tile_of, cut = found.take(~sliver), tile_of[~sliver], cut[~sliver]
    members = [np.flatnonzero(tile_of == tile) for tile in range(len(tiles))]
    links = []
    for first, second in itertools.combinations(range(len(tiles)), 2):
        (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = tiles[first], tiles[second]
        low, high = (max(ax0, bx0), max(ay0, by0)), (min(ax1, bx1), min(ay1, by1))
        if low[0] < high[0] and low[1] < high[1]:
            links += _links(found, cut, members[first], members[second], low * 2, high * 2)
    groups = {index: [index] for index in range(len(tile_of))}
    group_of = list(groups)
    for _, a, b in sorted(links, reverse=True):
        one, other = groups[group_of[a]], groups[group_of[b]]
        if set(tile_of[one]).isdisjoint(tile_of[other]):  # two boxes of one tile are two defects
            one += groups.pop(group_of[b])
            for index in other:
                group_of[index] = group_of[a]
    leaders = []
    for group in groups.values():
        leader = max(group, key=lambda index: found.scores[index])
        whole = [index for index in group if not cut[index].any()]
        parts = found.boxes[[max(whole, key=lambda index: found.scores[index])] if whole else group]
        found.boxes[leader] = [*parts[:, :2].min(0), *parts[:, 2:].max(0)]
        leaders.append(leader)
    return found.take(np.array(leaders, np.int64))


def _links(
    found: Found, cut: np.ndarray, first: np.ndarray, second: np.ndarray, low: Sequence[int], high: Sequence[int]
) -> list[tuple[float, int, int]]:
    """(strength, a, b) for the boxes of two tiles that may be one defect. `low` and `high` bound the shared strip."""
    a, b = found.take(first), found.take(second)
    overlap = iou(a.boxes.clip(low, high), b.boxes.clip(low, high))
    facing = (np.roll(cut[first], 2, 1)[:, None] & cut[second]).any(2)
    weaker, stronger = np.minimum.outer(a.scores, b.scores), np.maximum.outer(a.scores, b.scores)
    plausible = (overlap > np.where(facing, SAME_CROSSING, SAME_DEFECT)) & (a.classes[:, None] == b.classes)
    rows, columns = np.nonzero(plausible & (weaker >= SCORE_RATIO * stronger))
    return list(zip((overlap * weaker)[rows, columns], first[rows], second[columns], strict=True))

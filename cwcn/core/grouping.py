"""Grouping and thinning lists."""

from collections.abc import Hashable, Sequence


def group_indices[K: Hashable](keys: Sequence[K]) -> dict[K, list[int]]:
    groups: dict[K, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return groups


def spread_evenly[T](items: Sequence[T], most: int) -> list[T]:
    """At most `most` of them, from the first to the last."""
    count = min(most, len(items))
    return [items[index * (len(items) - 1) // max(count - 1, 1)] for index in range(count)]

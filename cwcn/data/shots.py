"""Seeded k-shot draws. They are nested: the 5-shot set holds the 1-shot set."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import require
from .records import Record


def _shuffled(items: Sequence[Record], seed: int) -> list[Record]:
    """An order that depends on the pixels and the seed, and not on file names or the order in a file."""
    return sorted(items, key=lambda record: _lot(seed, record.facts.digest))


def _lot(*key: object) -> bytes:
    return hashlib.sha256(repr(key).encode()).digest()


def group_parts(records: Sequence[Record]) -> list[list[Record]]:
    """Images of one physical part stay together, and so do copies of one image."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            key = parent[key]
        return key

    for record in records:
        parent[root(record.facts.digest)] = root(record.part_key)
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(root(record.part_key), []).append(record)
    return list(groups.values())


def hold_out(records: Sequence[Record], share: float, seed: int) -> tuple[list[Record], list[Record]]:
    """(pool, test), with about `share` of each class's parts in test and no part on both sides."""
    by_kind: dict[tuple[str, ...], list[list[Record]]] = {}
    for group in group_parts(_shuffled(records, seed)):
        by_kind.setdefault(tuple(sorted({label for record in group for label in record.labels}))[:1], []).append(group)
    pool: list[Record] = []
    test: list[Record] = []
    for groups in by_kind.values():
        groups.sort(key=lambda group: _lot(seed, "part", group[0].part_key))
        count = min(len(groups) - 1, max(1, round(share * len(groups)))) if share else 0
        for position, group in enumerate(groups):
            (test if position < count else pool).extend(group)
    return pool, test


def draw_shots(records: Sequence[Record], shots: int, seed: int, all_boxes: bool) -> list[Record]:
    """`shots` images a class, from as many parts and scenes as there are.

    By the CD-FSOD benchmark's rule each keeps one box of its class, and its other defects go unlabelled.
    """
    drawn = draw_by_class(records, shots, seed, all_boxes)
    for label, mine in drawn.items():
        require(
            len(mine) == shots, f"there are images for only {len(mine)} shot(s) of {label}, not {shots}; ask for fewer"
        )
    return [record for mine in drawn.values() for record in mine]


def draw_by_class(records: Sequence[Record], shots: int, seed: int, all_boxes: bool) -> dict[str, list[Record]]:
    """As `draw_shots`, but a class with too few images gives those that it has."""
    left = _shuffled(list({record.facts.digest: record for record in records}.values()), seed)
    holding = {label: [r for r in left if label in r.labels] for label in {b for r in left for b in r.labels}}
    chosen: dict[str, list[Record]] = {label: [] for label in sorted(holding, key=lambda n: (len(holding[n]), n))}
    taken: set[str] = set()
    for _ in range(shots):  # round by round, which is what makes the draws nested
        for label, mine in chosen.items():
            free = [record for record in holding[label] if record.facts.digest not in taken]
            if not free:
                continue
            parts, scenes = [record.part_key for record in mine], [record.scene for record in mine]
            record = min(free, key=lambda r: (parts.count(r.part_key), scenes.count(r.scene)))
            taken.add(record.facts.digest)
            box = min((box for box in record.defects if box.label == label), key=lambda b: _lot(seed, *b.corners))
            mine.append(record if all_boxes else replace(record, boxes=[box]))
    return dict(sorted(chosen.items()))

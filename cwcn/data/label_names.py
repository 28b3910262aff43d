"""What the name of a class, a flag or a folder gives away."""

import itertools
import re
from collections.abc import Iterable, Iterator

_GOOD = re.compile(r"(?:\w+ )?(?:ok|okay|good|normal|free|pass|passed|gut|io)(?: parts?| images?| ?\d+)?|no defects?")
_NEGATED = re.compile(r"(?:not|no|non|n|nicht) (?!defect)")
_SHORTEST_COMPARED = 4


def means_good(name: str) -> bool:
    """As do OK, good_parts, defect-free and MT_Free."""
    words = re.sub(r"[\W_]+", " ", name.casefold()).strip()
    return bool(_GOOD.fullmatch(words)) and not _NEGATED.match(words)


def likely_typos(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Pairs that one letter tells apart. Numbered names, such as grade1 and grade2, are meant so."""
    for first, second in itertools.combinations(sorted(names), 2):
        one, other = _differing_parts(first.casefold(), second.casefold())
        is_slip = max(len(one), len(other)) == 1 or (len(one) == 2 and one == other[::-1])
        if is_slip and not (one + other).isdigit() and max(len(first), len(second)) >= _SHORTEST_COMPARED:
            yield first, second


def _differing_parts(one: str, other: str) -> tuple[str, str]:
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    while one and other and one[-1] == other[-1]:
        one, other = one[:-1], other[:-1]
    return one, other

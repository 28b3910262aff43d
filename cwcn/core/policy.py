"""The verdict policy of both packages. Each kind of evidence may object to a part, and OK means that none did."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .errors import require

OK, REVIEW, NG, ERROR = "OK", "REVIEW", "NG", "ERROR"
_GRAVITY = (OK, REVIEW, ERROR, NG)

Outputs = Mapping[str, np.ndarray]  # a network's results, by name
Network = Callable[[np.ndarray], Outputs]
Networks = Mapping[str, Network]  # a model's own, by name
MAIN = "main"


class Decision(NamedTuple):
    verdict: str
    reason: str


class Thresholds(NamedTuple):
    review: float
    ng: float

    def verdict(self, score: float) -> str:
        """A score that is not a number is below nothing, so it never passes."""
        return OK if score < self.review else REVIEW if score < self.ng else NG


def decide(objections: Iterable[Decision]) -> Decision:
    """The gravest objection, and the first of equals."""
    return max([Decision(OK, ""), *objections], key=lambda decision: _GRAVITY.index(decision.verdict))


def require_numbers(outputs: Outputs) -> Outputs:
    for name, values in outputs.items():
        require(np.isfinite(values).all(), f"the model gave {name} that are not numbers; train or export it again")
    return outputs


class Photograph(NamedTuple):
    part: str
    decision: Decision
    score: float | None  # None where it could not be judged
    view: str = ""  # two photographs of one view do not make up for a missing one


class PartVerdict(NamedTuple):
    verdict: str
    reason: str
    score: float | None
    photographs: int


def view_of(file: str | Path, part: str) -> str:
    """The file's stem; but where that is just the part's name, each camera has a folder."""
    return str(file) if Path(file).stem == part else Path(file).stem


def count_views(photographs: Sequence[Photograph]) -> int:
    return len({photograph.view or index for index, photograph in enumerate(photographs)})


def judge_part(photographs: Sequence[Photograph], expected: int) -> PartVerdict:
    """A part is as bad as its worst photograph, and is not OK while one is missing or unjudged."""
    worst_first = sorted(photographs, key=lambda photograph: -(photograph.score or 0))
    objections = [photograph.decision for photograph in worst_first]
    if (views := count_views(photographs)) < expected:
        objections.append(Decision(REVIEW, f"only {views} of its {expected} photographs came"))
    return PartVerdict(*decide(objections), worst_first[0].score, views)


def judge_parts(photographs: Iterable[Photograph], expected: int | None) -> dict[str, PartVerdict]:
    """Without `expected`, each part should have as many photographs as most have."""
    by_part: dict[str, list[Photograph]] = {}
    for photograph in photographs:
        by_part.setdefault(photograph.part, []).append(photograph)
    counts = Counter(map(count_views, by_part.values()))
    expected = expected or max(counts, key=lambda count: (count * counts[count], count), default=1)
    return {part: judge_part(own, expected) for part, own in by_part.items()}

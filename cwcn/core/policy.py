"""The verdict policy of both packages. Each kind of evidence may object to a part, and OK means that none did."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from .errors import require

OK, REVIEW, NG, ERROR = "OK", "REVIEW", "NG", "ERROR"
_GRAVITY = (OK, REVIEW, ERROR, NG)

Outputs = Mapping[str, np.ndarray]  # a network's results, by name
Network = Callable[[np.ndarray], Outputs]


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

"""Error rates with exact confidence intervals, and thresholds that keep a rate below a bound."""

import math
from typing import Any

import numpy as np
from scipy.special import betaincinv

CONFIDENCE = 0.95
_TAIL = (1 - CONFIDENCE) / 2


def interval(errors: int, trials: int) -> tuple[float, float]:
    """The Clopper-Pearson interval."""
    low = betaincinv(errors, trials - errors + 1, _TAIL) if errors else 0.0
    high = betaincinv(errors + 1, trials - errors, 1 - _TAIL) if errors < trials else 1.0
    return float(low), float(high)


def rate(errors: int, trials: int) -> dict[str, Any] | None:
    """A rate and its interval as shares of 1, or None where there was no trial."""
    if not trials:
        return None
    low, high = interval(errors, trials)
    return {"count": errors, "of": trials, "rate": errors / trials, "low": low, "high": high}


def describe_rate(measured: dict[str, Any] | None) -> str:
    if measured is None:
        return "unknown"
    return "{rate:.1%} ({count} of {of}; 95% interval {low:.1%} to {high:.1%})".format(**measured)


def trials_needed(wanted: float) -> int:
    """The fewest trials for which no error at all puts the interval below `wanted`."""
    return math.ceil(math.log(_TAIL) / math.log1p(-wanted))


def errors_allowed(trials: int, wanted: float) -> int:
    """The most errors whose interval still lies below `wanted`; 0 also where even that is not enough."""
    errors = np.arange(trials)
    return max(0, int((betaincinv(errors + 1, trials - errors, 1 - _TAIL) <= wanted).sum()) - 1)

"""What values a setting may take. Config files, stored models and the Python API are all checked with these."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .errors import require


class Limit(NamedTuple):
    allows: Callable[[Any], bool]
    words: str  # that complete "it must be ..."

    def check(self, name: str, value: Any) -> None:
        require(self.allows(value), f"{name} is {value!r}, and must be {self.words}")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def number(least: float, most: float = math.inf) -> Limit:
    span = f"from {least:g}" + (f" to {most:g}" if most < math.inf else " up")
    return Limit(lambda value: _is_number(value) and least <= value <= most, f"a number {span}")


def above(bound: float, most: float = math.inf) -> Limit:
    span = f"above {bound:g}" + (f" and at most {most:g}" if most < math.inf else "")
    return Limit(lambda value: _is_number(value) and bound < value <= most, f"a number {span}")


def below(bound: float, least: float = 0) -> Limit:
    return Limit(
        lambda value: _is_number(value) and least <= value < bound, f"a number from {least:g} to below {bound:g}"
    )


def whole(least: int, most: int = 2**31 - 1, step: int = 1) -> Limit:
    kind = "a whole number" if step == 1 else f"a multiple of {step}"
    span = f"from {least}" + (f" to {most}" if most < 2**31 - 1 else " up")
    return Limit(lambda value: type(value) is int and least <= value <= most and not value % step, f"{kind} {span}")


def one_of(*choices: str) -> Limit:
    return Limit(lambda value: value in choices, f"one of {', '.join(choices)}")


def list_of(item: Limit, fewest: int = 0, most: float = math.inf) -> Limit:
    def allows(value: Any) -> bool:
        return isinstance(value, list | tuple) and fewest <= len(value) <= most and all(map(item.allows, value))

    count = f"{fewest} values" if fewest == most else "one or more values" if fewest else "values"
    return Limit(allows, f"a list of {count}, each {item.words}")


def zero_or(limit: Limit) -> Limit:
    return Limit(lambda value: value == 0 or limit.allows(value), f"0, or {limit.words}")


SHARE = number(0, 1)
TEXT = Limit(lambda value: isinstance(value, str), "text")
SWITCH = Limit(lambda value: isinstance(value, bool), "true or false")


def check_limits(values: Mapping[str, Any], limits: Mapping[str, Limit]) -> None:
    for name, limit in limits.items():
        limit.check(name, values[name])

"""Reading acceptance rules from YAML, or from the plain values that a model stores. Every slip is named."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..core.errors import UserError, did_you_mean, first_line, require
from ..core.io.files import PathLike, clean_name, read_text
from ..core.limits import TEXT, Limit, above, number, whole
from .findings import VERDICT_FLOOR
from .rules import ClassRule, Rules

RulesLike = PathLike | Mapping[str, Any]

_LIMITS = {"mm_per_pixel": above(0), "photographs": whole(1)}
_CLASS_LIMITS = {"allowed_below_mm": above(0), "allowed_count": whole(0), "ng_from": number(VERDICT_FLOOR, 1)}
_COORDINATE = number(-1e7, 1e7)


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that a class may be called `no` or `01`, and refuses a key that comes twice."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            require(count == 1, f"{key} is given twice")
        return super().construct_mapping(node, deep)


def read_rules(rules: RulesLike) -> dict[str, Any]:
    """The checked rules as plain values, with the keys that were given."""
    if isinstance(rules, Mapping):
        return _checked(json.loads(json.dumps(rules, default=lambda value: np.asarray(value).tolist())))
    text = read_text(Path(rules))
    try:
        return _checked(yaml.load(text, _TextLoader) or {})
    except UserError as error:
        raise UserError(f"{rules}: {error}") from error
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        raise UserError(
            f"{rules}{where}: not valid YAML ({getattr(error, 'problem', None) or first_line(error)})"
        ) from error


def make_rules(rules: RulesLike) -> Rules:
    values = read_rules(rules)
    values["classes"] = {name: ClassRule(**rule) for name, rule in values.get("classes", {}).items()}
    return Rules(**values)


def _checked(given: Any) -> dict[str, Any]:
    rules = _section(given, "the rules", [each.name for each in fields(Rules)])
    rules |= {key: _number(key, rules[key], limit) for key, limit in _LIMITS.items() if key in rules}
    rules |= {key: _pattern(key, rules[key]) for key in ("part", "scene") if key in rules}
    if "ignore" in rules:
        require(isinstance(rules["ignore"], list | tuple), "ignore must be a list of polygons")
        rules["ignore"] = [_polygon(place, polygon) for place, polygon in enumerate(rules["ignore"], 1)]
    if "classes" in rules:
        require(isinstance(rules["classes"], Mapping), "classes must give each class's rules under its name")
        rules["classes"] = {clean_name(name): _class_rule(name, rule) for name, rule in rules["classes"].items()}
    for name, rule in rules.get("classes", {}).items():
        require("mm_per_pixel" in rules or "allowed_below_mm" not in rule, f"{name}'s allowed size needs mm_per_pixel")
    return rules


def _section(given: Any, what: str, keys: Sequence[str]) -> dict[str, Any]:
    """Without the keys that were left empty."""
    require(isinstance(given, Mapping), f"{what} must be `key: value` pairs, with keys from {', '.join(keys)}")
    for key in given:
        hint = did_you_mean(str(key), keys) or f"; the keys are {', '.join(keys)}"
        require(key in keys, f"unknown key {key!r} in {what}{hint}")
    for key, value in given.items():
        require(value != "" or key in ("ignore", "classes"), f"{key} in {what} has no value; give one, or remove it")
    return {key: value for key, value in given.items() if value not in (None, "", "null", "~", [], (), {})}


def _class_rule(name: str, given: Any) -> dict[str, Any]:
    rule = _section(given or {}, f"the rules for {name}", list(_CLASS_LIMITS))
    return {key: _number(f"{name}'s {key}", value, _CLASS_LIMITS[key]) for key, value in rule.items()}


def _number(name: str, given: Any, limit: Limit) -> float:
    value = given
    if isinstance(given, str):
        with suppress(ValueError):
            value = float(given)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    limit.check(name, value)
    return value


def _pattern(key: str, given: Any) -> str:
    TEXT.check(key, given)
    try:
        require(re.compile(given).groups, f"the {key} pattern {given!r} needs a group in brackets, around the name")
    except re.error as error:
        raise UserError(f"the {key} pattern {given!r} is no regular expression ({error})") from error
    return given


def _polygon(place: int, given: Any) -> list[list[float]]:
    is_polygon = isinstance(given, list | tuple) and len(given) >= 3
    is_polygon = is_polygon and all(isinstance(point, list | tuple) and len(point) == 2 for point in given)
    require(is_polygon, f"ignore zone {place} must be three or more [x, y] points")
    points = [[_number(f"a point of ignore zone {place}", value, _COORDINATE) for value in point] for point in given]
    is_in_pixels = np.ptp(points, axis=0).min() > 0 and np.max(points) > 1
    require(is_in_pixels, f"ignore zone {place} covers no pixel; its points count the image's own pixels")
    return points

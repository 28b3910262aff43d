"""What a model remembers of its training pictures for the drift alarm: a few numbers for each, and no image."""

import base64
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import UserError
from ..runtime.picture_check import Measures

LIGHT, FOCUS, FEATURES = "light", "focus", "features"
MOST_PICTURES = 200
FEWEST_PICTURES = 5
_MOST_FEATURES = 16

Traits = Mapping[str, np.ndarray]  # of one picture, by aspect: (D,)


class Known(NamedTuple):
    """One aspect of the training pictures."""

    values: np.ndarray  # (N, D)
    groups: np.ndarray  # (N,), from 0. A line may show any mixture of the groups.


def traits_of(measures: Measures, features: np.ndarray | None) -> Traits:
    """Light and focus are logarithms, so that halving either is one step whatever the product."""
    focus = math.sqrt(measures.sharpness * measures.coarse_sharpness)
    traits = {LIGHT: np.log([measures.light + 1]), FOCUS: np.log([focus])}
    if features is not None:
        pooled = np.array_split(features, min(len(features), _MOST_FEATURES))
        traits[FEATURES] = np.array([channels.mean() for channels in pooled])
    return traits


def store_reference(pictures: Sequence[Traits], groups: Sequence[str]) -> dict[str, Any]:
    """Plain values for a model's settings. The pictures come in file order, so that lots stay together."""
    stored = {}
    for aspect in (LIGHT, FOCUS, FEATURES):
        having = [index for index, traits in enumerate(pictures) if aspect in traits]
        if len(having) >= FEWEST_PICTURES:
            values = np.array([pictures[index][aspect] for index in having], "<f4")
            stored[aspect] = {
                "values": base64.b64encode(values.tobytes()).decode(),
                "groups": " ".join(map(str, _number_groups([groups[index] for index in having]))),
            }
    return stored


def _number_groups(groups: Sequence[str]) -> list[int]:
    """A group of one or two pictures shows nothing of its own spread, so those are taken together."""
    sizes = Counter(groups)
    merged = [group if sizes[group] > 2 else "" for group in groups]
    return np.unique(merged, return_inverse=True)[1].tolist()


def read_reference(stored: Mapping[str, Any]) -> dict[str, Known]:
    try:
        return {aspect: _read_known(stored[aspect]) for aspect in (LIGHT, FOCUS, FEATURES) if aspect in stored}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError("the model's reference for drift is damaged; copy the model again") from error


def _read_known(stored: Mapping[str, str]) -> Known:
    groups = np.array(stored["groups"].split(), int)
    values = np.frombuffer(base64.b64decode(stored["values"]), "<f4").reshape(len(groups), -1)
    return Known(values.astype(float), groups)

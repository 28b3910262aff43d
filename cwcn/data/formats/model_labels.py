"""The mark on boxes that a model drew. They count as labels once someone has changed them or set `checked`."""

from collections.abc import Sequence
from typing import Any

from ...core.io.files import fingerprint
from ..records import Box

CHECKED, MODEL_LABELLED = "checked", "model_labelled"
UNCHECKED = (
    "hold model-labelled boxes that nobody has checked",
    f"correct each, or tick its `{CHECKED}` flag in LabelMe (in a COCO file, set it to true)",
)


def mark_of(boxes: Sequence[Box]) -> str:
    """In whole pixels and in any order, so that saving the file again is no change."""
    return fingerprint(sorted((box.label, *(round(round(value, 2) + 0.005) for value in box.corners)) for box in boxes))


def is_unchecked(mark: Any, checked: Any, boxes: Sequence[Box]) -> bool:
    return mark is not None and checked is not True and mark == mark_of(boxes)

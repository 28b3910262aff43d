"""LabelMe: one JSON file an image."""

import base64
import math
from pathlib import Path
from typing import Any

from ...core.io.problems import Problems
from ..records import Box
from .entry import Entry, enclose, number, reporting, stated_size, text, widened
from .model_labels import CHECKED, MODEL_LABELLED, UNCHECKED, is_unchecked

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get("shapes"), list)


def read_labelme(path: Path, content: dict[str, Any], problems: Problems) -> Entry:
    instances: dict[object, Box] = {}
    for position, shape in enumerate(content["shapes"], 1):
        with reporting(problems, f"{path}: shape {position}"):
            box = _read_shape(shape)
            if box.label == "_background_":  # it cuts a hole in another shape
                continue
            # Shapes with one label and one group are pieces of one defect.
            key = position if shape.get("group_id") is None else (box.label, shape["group_id"])
            whole = enclose(box.label, box.corners + instances.get(key, box).corners)
            instances[key] = whole._replace(crowd=box.label == "__ignore__")
    entry = Entry(
        path,
        text(content.get("imagePath")),
        list(instances.values()),
        stated_size(content.get("imageWidth"), content.get("imageHeight")),
        scene=text(content.get("scene")),
        part=text(content.get("part")),
        embedded=base64.b64decode(content["imageData"]) if content.get("imageData") else None,
    )
    flags = content.get("flags") or {}
    entry.weigh_flags(name for name, is_set in flags.items() if is_set and name != CHECKED)
    if is_unchecked(content.get(MODEL_LABELLED), flags.get(CHECKED), entry.boxes):
        entry.doubt = UNCHECKED
    return entry


def _read_shape(shape: dict[str, Any]) -> Box:
    points = [(number(x), number(y)) for x, y in shape["points"]]
    kind = shape.get("shape_type")
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    elif kind == "mask":  # its corners are the first and the last pixel
        points.append((points[-1][0] + 1, points[-1][1] + 1))
    box = enclose(shape["label"], [value for point in points for value in point])
    return widened(box) if kind in _WITHOUT_AREA else box

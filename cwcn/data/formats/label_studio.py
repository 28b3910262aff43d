"""Label Studio's JSON export: a list of tasks, with coordinates in per cent of the image's sides."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...core.errors import require
from ...core.io.images import is_image
from ...core.io.problems import Problems
from ..records import Box
from .entry import Entry, ellipse, enclose, number, reporting, stated_size, text, widened
from .label_studio_brush import painted_pixels
from .masks import boxes_around

_NOT_DONE = ("were skipped or never submitted in Label Studio", "finish them and export again")
_DISPUTED = ("have one annotation with defects and one without", "delete the wrong one, or mark the ground truth")
_WITHOUT_PLACE = {"choices", "taxonomy", "text", "rating", "number", "datetime"}


def is_label_studio(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    return isinstance(first, dict) and ("annotation_id" in first or {"data", "annotations"} <= first.keys())


def read_label_studio(path: Path, tasks: list[Any], problems: Problems) -> list[Entry]:
    require("annotations" in tasks[0], f"{path} is Label Studio's JSON-MIN, which leaves things out; export as JSON")
    entries = []
    for position, task in enumerate(tasks, 1):
        with reporting(problems, f"{path}: task {position}"):
            entries.append(_read_task(path, task))
    return entries


def _read_task(path: Path, task: dict[str, Any]) -> Entry:
    reference = _image_of(task["data"])
    done = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
    done = [annotation for annotation in done if annotation.get("ground_truth")] or done
    if not done:  # its `predictions` are a model's, and no labels
        return Entry(path, reference, listed=True, doubt=_NOT_DONE)
    done.sort(key=lambda annotation: text(annotation.get("updated_at")))
    *earlier, latest = (_read_annotation(path, reference, annotation["result"]) for annotation in done)
    if not latest.boxes and any(entry.boxes or entry.doubt for entry in earlier):
        latest.doubt = _DISPUTED
    return latest


def _image_of(data: dict[str, Any]) -> str:
    values = [value for value in data.values() if isinstance(value, str)]
    # A signed link has its key after the name; a local file has its name after ?d=
    names = [value if "?d=" in value or "://" not in value else urlsplit(value).path for value in values]
    images = [name for name in names if is_image(Path(name))]
    if len(images) != 1:
        raise ValueError(f"its data names {len(images)} images, and must name one")
    return images[0]


def _read_annotation(path: Path, reference: str, results: list[dict[str, Any]]) -> Entry:
    entry, flags = Entry(path, reference, listed=True), []
    regions: dict[object, dict[str, Any]] = defaultdict(dict)  # a shape and its label may be two results with one id
    for position, result in enumerate(results):
        if result.get("type") != "relation":
            regions[result.get("id") or position].update(result["value"])
            entry.size = entry.size or stated_size(result.get("original_width"), result.get("original_height"))
    for value in regions.values():
        if value.keys() <= _WITHOUT_PLACE:
            flags += value.get("choices", []) + [branch[-1] for branch in value.get("taxonomy", [])]
            continue
        if entry.size is None:
            raise KeyError("original_width")
        labels = [name for key, names in value.items() if key.endswith("labels") for name in names]
        for label in labels or value.get("choices") or [""]:
            entry.boxes += _read_region(label, value, *entry.size)
    entry.weigh_flags(flags)
    return entry


def _read_region(label: str, value: dict[str, Any], width: int, height: int) -> list[Box]:
    if "rle" in value:
        boxes = boxes_around(label, painted_pixels(value["rle"], width, height))
        if not boxes:
            raise ValueError(f"a brush region of {label} is empty; delete it")
        return boxes
    per_x, per_y = width / 100, height / 100
    if "points" in value:
        return [enclose(label, [v for x, y in value["points"] for v in (number(x) * per_x, number(y) * per_y)])]
    if "x" not in value:
        raise ValueError(f"a region of {label} is of a kind that is not read; use boxes, polygons or the brush")
    x, y, degrees = number(value["x"]) * per_x, number(value["y"]) * per_y, number(value.get("rotation") or 0)
    if "radiusX" in value:
        return [ellipse(label, x, y, number(value["radiusX"]) * per_x, number(value["radiusY"]) * per_y, degrees)]
    if "height" not in value:  # a key point
        return [widened(enclose(label, [x, y]))]
    # A rectangle turns clockwise about its first corner.
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = [(a, d) for a in (0, number(value["width"]) * per_x) for d in (0, number(value["height"]) * per_y)]
    return [enclose(label, [v for a, d in corners for v in (x + a * cos - d * sin, y + a * sin + d * cos)])]

"""CVAT's own format, "CVAT for images": one XML file for many images."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from ...core.errors import require
from ...core.io.problems import Problems
from ..records import Box
from .entry import Entry, ellipse, enclose, number, reporting, split_of, stated_size, text, turned, widened


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations"


def read_cvat(path: Path, root: Element, problems: Problems) -> list[Entry]:
    require(root.find("track") is None, f'{path} is in the format "CVAT for video"; export as "CVAT for images"')
    entries = []
    for position, image in enumerate(root.findall("image"), 1):
        with reporting(problems, f"{path}: image {position}"):
            entries.append(_read_image(path, image, problems))
    if automatic := root.findall("image/*[@source='auto']"):
        problems.warnings.append(f"{path}: {len(automatic)} shape(s) are model-labelled and unchanged; check them")
    return entries


def _read_image(path: Path, image: Element, problems: Problems) -> Entry:
    name, subset = text(image.attrib["name"]), text(image.get("subset"))
    entry = Entry(
        path,
        f"{subset}/{name}" if subset else name,  # a project's export has a folder of images for each subset
        size=stated_size(image.get("width"), image.get("height")),
        listed=True,
        split=split_of([subset]),
    )
    instances: dict[object, Box] = {}
    for position, shape in enumerate(image, 1):
        if shape.tag != "tag":
            with reporting(problems, f"{path}: {shape.tag} {position} of {name}"):
                box, group = _read_shape(shape), shape.get("group_id", "0")
                key = position if group == "0" else (box.label, group)
                instances[key] = enclose(box.label, box.corners + instances.get(key, box).corners)
    entry.boxes = list(instances.values())
    entry.weigh_flags(text(tag.get("label")) for tag in image.findall("tag"))
    return entry


def _read_shape(shape: Element) -> Box:
    values, label = shape.attrib, shape.get("label")
    rotation = number(values.get("rotation", 0))
    if shape.tag == "box":
        return turned(enclose(label, [values[key] for key in ("xtl", "ytl", "xbr", "ybr")]), rotation)
    if shape.tag == "ellipse":
        x, y, across, down = (number(values[key]) for key in ("cx", "cy", "rx", "ry"))
        return ellipse(label, x, y, across, down, rotation)
    if shape.tag == "mask":  # its run lengths cover just the box around it
        left, top, width, height = (number(values[key]) for key in ("left", "top", "width", "height"))
        return enclose(label, [left, top, left + width, top + height])
    if shape.tag in ("polygon", "polyline", "points"):
        box = enclose(label, re.split(r"[,;]", values["points"].strip().rstrip(";")))
        return box if shape.tag == "polygon" else widened(box)
    raise ValueError("this kind of shape is not read; draw the defect as a box, a polygon or with the brush")

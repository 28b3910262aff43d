"""Pascal VOC: one XML file an image."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from ...core.io.problems import Problems
from ..records import Box
from .entry import Entry, enclose, number, reporting, stated_size, text, turned


def is_voc(root: Element) -> bool:
    return root.tag == "annotation"


def read_voc(path: Path, root: Element, problems: Problems) -> Entry:
    entry = Entry(
        path,
        text(root.findtext("filename")),
        size=stated_size(root.findtext("size/width"), root.findtext("size/height")),
        scene=text(root.findtext("scene")),
        part=text(root.findtext("part")),
        has_mask=text(root.findtext("segmented")) == "1",
    )
    for position, item in enumerate(root.findall("object"), 1):
        with reporting(problems, f"{path}: object {position}"):
            entry.boxes.append(_read_box(item))
    return entry


def _read_box(item: Element) -> Box:
    if item.find("robndbox/cx") is not None:  # roLabelImg's, in radians
        x, y, width, height, angle = (number(item.findtext(f"robndbox/{t}")) for t in ("cx", "cy", "w", "h", "angle"))
        box = enclose(item.findtext("name"), [x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        return turned(box, math.degrees(angle))
    corners = [item.findtext(f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    if None in corners:
        raise ValueError("it needs a bndbox with xmin, ymin, xmax and ymax")
    rotation = item.findtext("attributes/attribute[name='rotation']/value") or 0
    return turned(enclose(item.findtext("name"), corners), number(rotation))

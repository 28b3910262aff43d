"""Pascal VOC: one XML file an image."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from ...core.errors import UserError, require
from ...core.io.files import read_bytes
from ...core.io.problems import Problems
from ..records import Box
from .entry import Entry, enclose, number, reporting, stated_size, text, turned

MAX_XML_BYTES = 64 << 20


def read_voc(path: Path, problems: Problems) -> Entry | None:
    """None for XML that is something else."""
    try:
        root = ElementTree.fromstring(read_bytes(path, MAX_XML_BYTES))
    except DefusedXmlException as error:
        raise UserError(f"{path}: declares XML entities, which are not allowed; export it again") from error
    except (ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path}: not valid XML ({error}); save it as UTF-8, or export it again") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    require(root.tag != "annotations", f"{path} is in CVAT's own format; export as COCO, Pascal VOC or YOLO")
    if root.tag != "annotation":
        return None
    entry = Entry(
        path,
        text(root.findtext("filename")),
        size=stated_size(root.findtext("size/width"), root.findtext("size/height")),
        scene=text(root.findtext("scene")),
        part=text(root.findtext("part")),
    )
    for position, item in enumerate(root.findall("object"), 1):
        with reporting(problems, f"{path}: object {position}"):
            entry.boxes.append(_read_box(item))
    return entry


def _read_box(item: Element) -> Box:
    corners = [item.findtext(f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    if None in corners:
        raise ValueError("it needs a bndbox with xmin, ymin, xmax and ymax")
    rotation = item.findtext("attributes/attribute[name='rotation']/value") or 0
    return turned(enclose(item.findtext("name"), corners), number(rotation))

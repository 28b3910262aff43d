"""COCO: one JSON file for many images."""

from pathlib import Path
from typing import Any

from ...core.errors import require
from ...core.io.problems import Problems
from ..records import Box
from .entry import Entry, enclose, number, reporting, stated_size, text, turned
from .model_labels import CHECKED, MODEL_LABELLED, UNCHECKED, is_unchecked

PREDICTIONS_MARK = "cwcn predictions"


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get("images"), list)


def read_coco(path: Path, content: dict[str, Any], problems: Problems) -> tuple[list[Entry], dict[str, int | str]]:
    """The file's images, and its category ids by name."""
    info = content.get("info")
    require(
        not (isinstance(info, dict) and info.get("description") == PREDICTIONS_MARK),
        f"{path} holds predictions, not labels; write labels to correct with `cwcn predict --labels coco`",
    )
    require(isinstance(content.get("annotations"), list), f'{path}: has no "annotations" list')
    names: dict[str, str] = {}
    ids: dict[str, int | str] = {}
    for category in content.get("categories") or []:
        with reporting(problems, f"{path}: category {category}"):
            name = text(category["name"])
            if names.setdefault(_key(category["id"]), name) != name:
                raise ValueError("another category has the same id")
            ids[name] = category["id"]
    entries: dict[str, Entry] = {}
    for position, image in enumerate(content["images"], 1):
        with reporting(problems, f"{path}: image {position}"):
            if _key(image["id"]) in entries:
                raise ValueError(f"{image['file_name']} has the id {image['id']}, which another image has too")
            entries[_key(image["id"])] = Entry(
                path,
                str(image["file_name"]),
                size=stated_size(image.get("width"), image.get("height")),
                listed=True,
                scene=text(image.get("scene")),
                part=text(image.get("part")),
                image_id=image["id"],
            )
    for position, annotation in enumerate(content["annotations"], 1):
        entry = None
        with reporting(problems, f"{path}: annotation {position}"):
            entry = entries.get(_key(annotation["image_id"]))
            if entry is None:
                raise ValueError(f"no image has the id {annotation['image_id']}")
        if entry is not None:
            with reporting(problems, f"{path}: annotation {position} ({entry.reference})"):
                name = names.get(_key(annotation["category_id"]))  # type: ignore[assignment]
                if name is None:
                    raise ValueError(f"no category has the id {annotation['category_id']}")
                entry.boxes.append(_read_box(name, annotation))
                ids[name] = annotation["category_id"]  # Roboflow's parent category may share a class's name
    _note_model_labels(path, content, entries, problems)
    return list(entries.values()), ids


def _note_model_labels(path: Path, content: dict[str, Any], entries: dict[str, Entry], problems: Problems) -> None:
    for image in content["images"]:
        entry = entries.get(_key(image.get("id"))) if isinstance(image, dict) else None
        if entry and is_unchecked(image.get(MODEL_LABELLED), image.get(CHECKED), entry.boxes):
            entry.doubt = UNCHECKED
    if scored := sum(isinstance(item, dict) and item.get("score") not in (None, 1) for item in content["annotations"]):
        problems.warnings.append(f"{path}: {scored} box(es) have a score, as model-labelled ones do; check them")


def _key(identifier: Any) -> str:
    """1, 1.0 and "1" are one id."""
    return str(identifier).removesuffix(".0")


def _read_box(name: str, annotation: dict[str, Any]) -> Box:
    bbox, outline = annotation.get("bbox"), annotation.get("segmentation")
    if not bbox and isinstance(outline, dict):
        from pycocotools import mask

        encoded = mask.frPyObjects(outline, *outline["size"]) if isinstance(outline["counts"], list) else outline
        bbox = mask.toBbox(encoded).tolist()
    if bbox:
        if not isinstance(bbox, list) or len(bbox) != 4:
            raise ValueError(f"bbox must be [x, y, width, height], and is {bbox}")
        x, y, width, height = map(number, bbox)
        rotation = (annotation.get("attributes") or {}).get("rotation", 0)
        box = turned(enclose(name, [x, y, x + width, y + height]), number(rotation))
    elif outline:
        box = enclose(name, [value for polygon in outline for value in polygon])
    else:
        raise ValueError("it has neither a bbox nor a segmentation")
    # CVAT, known by its `occluded` attribute, sets iscrowd on every brush mask, which is an ordinary defect.
    crowd = annotation.get("iscrowd") in (1, "1") and "occluded" not in (annotation.get("attributes") or {})
    return box._replace(crowd=crowd, area=number(annotation.get("area") or 0) or None)

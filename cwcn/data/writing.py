"""Records as COCO and LabelMe files."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from ..core.io.files import write_file, write_json
from ..core.io.paths import way_to
from .formats.model_labels import CHECKED, MODEL_LABELLED, mark_of
from .records import Record, xywh


def coco_mark(command: str) -> bytes:
    return f"Written by cwcn {command}".encode()


def write_coco(
    path: Path, records: Sequence[Record], classes: Sequence[str], command: str = "", model_labelled: bool = False
) -> None:
    """Ids count from 1, and file names are relative to `path`, so that the file reads back with no --images."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    names = sorted({*classes, *(box.label for record in records for box in record.boxes)})
    for number, record in enumerate(records, 1):
        image = record.path
        if record.embedded:
            image = (
                path.with_name("embedded") / f"{record.facts.digest}.{Image.open(io.BytesIO(record.embedded)).format}"
            )
            write_file(image, record.embedded)
        where = way_to(image.parent.resolve() / image.name, path.parent.resolve())
        extra: dict[str, Any] = {key: value for key, value in (("scene", record.scene), ("part", record.part)) if value}
        if model_labelled:
            extra |= {CHECKED: False, MODEL_LABELLED: mark_of(record.boxes)}
        images.append(
            {"id": number, "file_name": where, "width": record.facts.width, "height": record.facts.height, **extra}
        )
        for box in record.boxes:
            bbox = xywh(box.corners)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": names.index(box.label) + 1,
                    "bbox": bbox,
                    "area": box.area or bbox[2] * bbox[3],
                    "iscrowd": int(box.crowd),
                }
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    info = {"description": coco_mark(command).decode()} if command else {}
    write_json(
        path, {"info": info, "images": images, "annotations": annotations, "categories": categories}, indent=None
    )


def write_labelme(record: Record) -> None:
    """A file of model-labelled boxes beside the record's image. LabelMe shows its flag as a box to tick."""
    shapes: list[dict[str, Any]] = [
        {
            "label": box.label,
            "points": [box.corners[:2], box.corners[2:]],
            "shape_type": "rectangle",
            "group_id": None,
            "flags": {},
        }
        for box in record.boxes
    ]
    size = {"imageWidth": record.facts.width, "imageHeight": record.facts.height}
    content: dict[str, Any] = {
        "version": "5.5.0",
        "flags": {CHECKED: False},
        MODEL_LABELLED: mark_of(record.boxes),
        "shapes": shapes,
        "imagePath": record.path.name,
        "imageData": None,
    }
    write_json(record.path.with_suffix(".json"), content | size)

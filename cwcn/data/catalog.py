"""Data sets by their Detectron2 names, with the CD-FSOD layout under $DETECTRON2_DATASETS built in."""

from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import register_coco_instances
from detectron2.structures import BoxMode

from ..core.engine.config import datasets_root
from ..core.errors import did_you_mean, require
from .discovery import Export
from .finder import ImageFinder
from .formats.entry import Entry, enclose, reporting, split_of, stated_size, text
from .reading import read_dataset, read_split
from .records import Dataset


def register_benchmark_layout(root: Path | None = None) -> None:
    """Register each ROOT/NAME/annotations/FILE.json as NAME_FILE, such as NEUDET_10_shot."""
    for file in sorted((root or datasets_root()).glob("*/annotations/*.json")):
        folder, split = file.parents[1], split_of([file.stem]) or "train"
        name = f"{folder.name}_{file.stem}"
        images = [place for place in (folder / split, folder / "images", folder) if place.is_dir()]
        if name not in DatasetCatalog:
            register_coco_instances(name, {}, str(file), str(images[0]))


def read_named(name: str, purpose: str) -> Dataset:
    """`name` is a registered data set, or a path that `cwcn train` would take."""
    register_benchmark_layout()
    if name not in DatasetCatalog:
        hint = did_you_mean(name, DatasetCatalog.list()) or "; see datasets/README.md"
        require(Path(name).exists(), f"{name} is neither a registered data set nor a path{hint}")
        return read_dataset(name, purpose=purpose)
    metadata = MetadataCatalog.get(name)
    if metadata.get("json_file") and metadata.get("image_root"):
        return read_dataset(metadata.json_file, metadata.image_root, purpose=purpose)
    classes = metadata.get("thing_classes")
    require(classes, f"the data set {name} needs `thing_classes` in its metadata")
    export = Export(Path(name), ImageFinder([Path()], explicit=True))
    for item in DatasetCatalog.get(name):
        with reporting(export.problems, f"{name}: {item.get('file_name')}"):
            export.entries.append(_entry(Path(name), item, classes))
    export.category_ids[Path(name)] = {label: index for index, label in enumerate(classes)}
    dataset = read_split(export, "")
    dataset.problems.errors[:0] = export.problems.errors
    dataset.problems.raise_errors(name)
    return dataset


def _entry(source: Path, item: dict, classes: list[str]) -> Entry:
    boxes = []
    for annotation in item.get("annotations", []):
        if not 0 <= annotation["category_id"] < len(classes):
            raise ValueError(f"category_id {annotation['category_id']} is not an index into thing_classes")
        corners = BoxMode.convert(list(annotation["bbox"]), annotation["bbox_mode"], BoxMode.XYXY_ABS)
        boxes.append(
            enclose(classes[annotation["category_id"]], corners)._replace(crowd=bool(annotation.get("iscrowd")))
        )
    size, scene, part = (
        stated_size(item.get("width"), item.get("height")),
        text(item.get("scene")),
        text(item.get("part")),
    )
    return Entry(
        source, str(item["file_name"]), boxes, size, True, scene=scene, part=part, image_id=item.get("image_id")
    )

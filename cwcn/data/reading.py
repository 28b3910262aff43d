"""Reading a data set: find its files, look at every image, and check the whole."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..core.console import progress_bar
from ..core.errors import UserError
from ..core.io.files import PathLike, absolute
from ..core.io.images import find_images
from ..core.io.masks import find_masks, marked, read_mask, tell_of_masks, without_masks
from ..core.io.paths import shared_folder
from ..core.io.problems import Problems
from ..core.io.threads import map_ahead
from ..station.database import is_station
from .checks import check_across, check_apart, inspect_image, join_copies, make_record, warn_of_class_names
from .discovery import Export, discover
from .finder import ImageFinder
from .formats.entry import Entry, split_of
from .formats.station import read_station
from .image_index import IMAGE_FOLDERS
from .records import Dataset, Record


def read_dataset(
    data: PathLike, images: PathLike | None = None, good: PathLike | None = None, purpose: str = "train"
) -> Dataset:
    """The checked records. From an export with several splits, `purpose` (train, val or test) picks one."""
    if is_station(data):
        return merge([_read_reviewed(Path(data), purpose), *([read_good(Path(good))] if good else [])])
    export = discover(Path(data), Path(images) if images else None, purpose)
    split = export.choose_split(purpose)
    dataset = read_split(export, split, good)
    others = sum(entry.split != split for entry in export.entries)
    if others:
        dataset.problems.warnings.append(
            f"{data}: using the {split or 'unnamed'} split; {others} image(s) are in others"
        )
    if split == "train":
        for other in filter(None, set(export.splits) - {split}):
            check_apart(dataset.records, read_split(export, other).records, dataset.problems)
    dataset.problems.warnings += export.problems.warnings
    dataset.problems.errors[:0] = export.problems.errors
    dataset.problems.raise_errors(data)
    return dataset


def read_split(export: Export, split: str, good: PathLike | None = None) -> Dataset:
    """Collects problems and raises none."""
    problems = Problems()
    located = export.locate(split, problems)
    entries = [entry for entry in located if not entry.doubt]
    dataset = Dataset(export.path, [], {}, export.unlabelled(located), problems)
    confirmed: set[str] = set()
    if good:
        listed = {os.path.realpath(entry.image or "") for entry in entries if not entry.boxes}
        extra = [path for path in _good_photographs(Path(good), problems) if os.path.realpath(path) not in listed]
        entries += [Entry(Path(good), path.name, image=path) for path in extra]
        confirmed = set(map(os.path.realpath, extra))
        dataset.unlabelled = [path for path in dataset.unlabelled if os.path.realpath(path) not in confirmed]
    doubtful = [entry for entry in located if entry.doubt and os.path.realpath(entry.image or "") not in confirmed]
    dataset.records = make_records(entries, problems)
    if not any(entry.listed for entry in entries):
        dataset.records = join_copies(dataset.records)
    check_across(dataset.records, problems)
    warn_of_class_names(dataset.records, problems)
    if not export.photographs:  # with masks, the folders are classes
        _name_scenes(dataset.records)
    coco_files = export.category_ids.keys() & {entry.source for entry in entries}
    _assign_ids(dataset, [export.category_ids[source] for source in coco_files])
    ignored = [record.path for record in dataset.records for box in record.boxes if box.crowd]
    if ignored:
        problems.warnings.append(
            f"{len(ignored)} region(s) are marked to be ignored (iscrowd), such as in {ignored[0]}"
        )
    if dataset.unlabelled:
        problems.warnings.append(
            f"{len(dataset.unlabelled)} image(s) have no label file and are left out, such as {dataset.unlabelled[0]}; "
            "if they are good parts, move them to a folder and give it as --good"
        )
    if export.entries and split == export.choose_split("train"):
        _warn_of_unlabelled_folders(export, good, problems)
    _leave_out(doubtful, dataset)
    return dataset


def _good_photographs(folder: Path, problems: Problems) -> list[Path]:
    images = find_images([folder])
    masks = find_masks(images, folder)
    tell_of_masks(list(masks))
    for mask, photograph in masks.items():
        if photograph and marked(read_mask(mask), mask).any():
            problems.errors.append(f"{photograph} is given as a good part, but {mask} marks a defect; move it away")
    if len(masks) == len(images):
        problems.errors.append(f"{folder} holds only masks; give the folder of photographs")
    return [image for image in images if image not in masks]


def _warn_of_unlabelled_folders(export: Export, good: PathLike | None, problems: Problems) -> None:
    for folder, count in export.unlabelled_folders().items():
        if not (good and folder.is_relative_to(absolute(good))):
            problems.warnings.append(
                f"{folder} holds {count} image(s) and no labels, and is left out; for good parts, give it as --good"
            )


def _leave_out(doubtful: list[Entry], dataset: Dataset) -> None:
    """They count as not labelled. That is an error where nothing else is left."""
    by_doubt = defaultdict(list)
    for entry in doubtful:
        if entry.doubt and entry.image:
            by_doubt[entry.doubt].append(entry.image)
    told = dataset.problems.warnings if dataset.records else dataset.problems.errors
    for (cause, remedy), images in by_doubt.items():
        told.append(f"{len(images)} image(s) {cause}, and are left out, such as {images[0]}; {remedy}")
        dataset.unlabelled += images


def read_good(folder: Path) -> Dataset:
    """A folder of confirmed good parts, with no label files."""
    dataset = read_split(Export(folder, ImageFinder([], explicit=True)), "", folder)
    dataset.problems.raise_errors(folder)
    return dataset


def _read_reviewed(station: Path, purpose: str) -> Dataset:
    dataset = Dataset(station, [], {})
    dataset.records = make_records(read_station(station, held_out=purpose != "train"), dataset.problems)
    check_across(dataset.records, dataset.problems)
    dataset.problems.raise_errors(station)
    _assign_ids(dataset, [])
    return dataset


def read_unlabelled(paths: Sequence[Path], labelled: Dataset) -> list[Record]:
    """Records with no boxes, for self-training. Images that are labelled after all are left out."""
    problems, known = Problems(), {record.facts.digest for record in labelled.records}
    if paths:
        paths = without_masks(paths, shared_folder(absolute(path).parent for path in paths))
    records = make_records([Entry(path, path.name, image=path) for path in paths], problems)
    problems.raise_errors("the unlabelled images")
    return [record for record in records if record.facts.digest not in known]


def merge(datasets: Sequence[Dataset]) -> Dataset:
    """Several data sets as one, with classes matched by name."""
    if len(datasets) == 1:
        return datasets[0]
    merged = Dataset(datasets[0].source, [record for dataset in datasets for record in dataset.records], {})
    merged.problems.warnings = [warning for dataset in datasets for warning in dataset.problems.warnings]
    check_across(merged.records, merged.problems)
    merged.problems.raise_errors(" and ".join(str(dataset.source) for dataset in datasets))
    _assign_ids(merged, [])
    return merged


def make_records(entries: list[Entry], problems: Problems) -> list[Record]:
    records = []
    for entry, result in progress_bar(map_ahead(inspect_image, entries), "reading images", total=len(entries)):
        if isinstance(result, UserError):
            problems.errors.append(str(result))
        else:
            facts, orientation = result
            records.append(make_record(entry, facts, orientation, problems))
    return records


def _name_scenes(records: list[Record]) -> None:
    """Where no scene is stated and the images lie in several folders, each folder is a scene."""
    folders = [
        next(
            (part for part in record.path.parts[-2::-1] if part.lower() not in IMAGE_FOLDERS and not split_of([part])),
            "",
        )
        for record in records
    ]
    if len({folder for folder, record in zip(folders, records, strict=True) if record.boxes}) > 1:
        records[:] = [
            replace(record, scene=record.scene or name) for record, name in zip(records, folders, strict=True)
        ]


def _assign_ids(dataset: Dataset, tables: list[dict[str, int | str]]) -> None:
    """Keep the ids of a single COCO file, and number everything else from 1."""
    if len(tables) == 1:
        dataset.category_ids = dict(tables[0])
    taken = [record.image_id for record in dataset.records] if len(tables) == 1 else []
    fresh = max(value for value in [*taken, 0] if isinstance(value, int))
    for record in dataset.records:
        if record.image_id is None or len(tables) != 1:
            record.image_id = fresh = fresh + 1
    for name in dataset.classes:
        numbers = [value for value in dataset.category_ids.values() if isinstance(value, int)]
        dataset.category_ids.setdefault(name, max(numbers, default=0) + 1)

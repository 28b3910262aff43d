"""Reading a data set: find its files, look at every image, and check the whole."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..core.console import progress_bar
from ..core.errors import UserError
from ..core.io.files import PathLike
from ..core.io.images import find_images
from ..core.io.problems import Problems
from ..core.io.threads import map_ahead
from .checks import check_across, check_apart, inspect_image, make_record
from .discovery import Export, discover
from .finder import ImageFinder
from .formats.entry import Entry, split_of
from .image_index import IMAGE_FOLDERS
from .records import Dataset, Record


def read_dataset(
    data: PathLike, images: PathLike | None = None, good: PathLike | None = None, purpose: str = "train"
) -> Dataset:
    """The checked records. From an export with several splits, `purpose` (train, val or test) picks one."""
    export = discover(Path(data), Path(images) if images else None)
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
    dataset.problems.errors[:0] = export.problems.errors
    dataset.problems.raise_errors(data)
    return dataset


def read_split(export: Export, split: str, good: PathLike | None = None) -> Dataset:
    """Collects problems and raises none."""
    problems = Problems()
    entries = export.locate(split, problems)
    dataset = Dataset(export.path, [], {}, export.unlabelled(entries), problems)
    if good:
        listed = {os.path.realpath(entry.image or "") for entry in entries if not entry.boxes}
        extra = [path for path in find_images([good]) if os.path.realpath(path) not in listed]
        entries += [Entry(Path(good), path.name, image=path) for path in extra]
        confirmed = set(map(os.path.realpath, extra))
        dataset.unlabelled = [path for path in dataset.unlabelled if os.path.realpath(path) not in confirmed]
    dataset.records = make_records(entries, problems)
    check_across(dataset.records, problems)
    _name_scenes(dataset.records)
    _assign_ids(dataset, [export.category_ids[source] for source in {e.source for e in entries if e.listed}])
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
    return dataset


def read_good(folder: Path) -> Dataset:
    """A folder of confirmed good parts, with no label files."""
    dataset = read_split(Export(folder, ImageFinder([], explicit=True)), "", folder)
    dataset.problems.raise_errors(folder)
    return dataset


def read_unlabelled(paths: Sequence[Path], labelled: Dataset) -> list[Record]:
    """Records with no boxes, for self-training. Images that are labelled after all are left out."""
    problems, known = Problems(), {record.facts.digest for record in labelled.records}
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

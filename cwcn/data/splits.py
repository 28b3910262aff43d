"""Which split each labelled image of an export belongs to."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from ..core.io.files import read_text
from ..core.io.images import is_image
from ..core.io.problems import Problems
from .formats.entry import Entry, reporting, split_of
from .formats.yolo import YoloProject, label_folder
from .image_index import file_place


class ImageLists:
    """Text files that list a split's images, by paths whose beginnings are often stale."""

    def __init__(self, lists: Iterable[tuple[Path, str]], problems: Problems) -> None:
        self._by_ending: dict[tuple[str, ...], str] = {}
        for file, split in sorted(lists, key=lambda item: item[1] == "train"):  # train wins where an image is in two
            with reporting(problems, file):
                for line in filter(None, map(str.strip, read_text(file).splitlines())):
                    name = Path(PurePosixPath(line.replace("\\", "/")))
                    parts = file_place(name if is_image(name) else name.with_name(f"{name.name}.png"))
                    self._by_ending |= {parts[start:]: split for start in range(len(parts))}

    def split_of(self, label_file: Path) -> str:
        parts = file_place(label_file)
        return next(filter(None, (self._by_ending.get(parts[start:]) for start in range(len(parts)))), "")


def assign_splits(
    entries: Sequence[Entry], folder: Path, files: Sequence[Path], project: YoloProject | None, problems: Problems
) -> None:
    """A YOLO project's word comes first, then the names of folders and COCO files, then lists of images."""
    places = project.places if project else {}
    by_folder = {label_folder(place): split for place, split in places.items()} | places
    declared = ImageLists([(place, split) for place, split in places.items() if place.is_file()], problems)
    beside = [(file, split) for file in files if file.suffix == ".txt" and (split := split_of([file.stem]))]
    listed = ImageLists(beside, problems)
    for entry in entries:
        source = entry.source
        folders = source.parent.relative_to(folder).parts if source.is_relative_to(folder) else ()
        if entry.listed:
            entry.split = split_of([*folders, *re.split(r"[-_. ]", source.stem)])
        else:
            stated = next((by_folder[parent] for parent in source.parents if parent in by_folder), "")
            entry.split = declared.split_of(source) or stated or split_of(folders) or listed.split_of(source)

"""Which split each labelled image of an export belongs to."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from ..core.io.files import read_text
from ..core.io.images import is_image
from ..core.io.problems import Problems
from .finder import ImageFinder
from .formats.entry import Entry, reporting, split_of
from .formats.yolo_places import Places, label_folder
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


class DeclaredSplits:
    """What a YOLO project file says."""

    def __init__(self, places: Places) -> None:
        self._by_folder = {label_folder(folder): split for folder, split in places.folders.items()} | places.folders
        self._by_place = {file_place(image): split for image, split in places.images.items()}

    def split_of(self, label_file: Path) -> str:
        by_folder = (self._by_folder[parent] for parent in label_file.parents if parent in self._by_folder)
        return self._by_place.get(file_place(label_file)) or next(by_folder, "")


def assign_splits(
    entries: Sequence[Entry], folder: Path, files: Sequence[Path], places: Places, problems: Problems
) -> None:
    """A YOLO project's word comes first, then the names of folders and COCO files, then lists of images."""
    lists = [(file, split) for file in files if file.suffix == ".txt" and (split := split_of([file.stem]))]
    declared, listed = DeclaredSplits(places), ImageLists(lists, problems)
    for entry in entries:
        source = entry.source
        folders = source.parent.relative_to(folder).parts if source.is_relative_to(folder) else ()
        if entry.listed:
            entry.split = entry.split or split_of([*folders, *re.split(r"[-_. ]", source.stem)])
        else:
            entry.split = declared.split_of(source) or split_of(folders) or listed.split_of(source)


def follow_strays(entries: Sequence[Entry], finder: ImageFinder, problems: Problems) -> None:
    """A label file that lies in one split's folder, and its only possible image in another's, joins its image."""
    own_files = [entry for entry in entries if entry.split and not entry.listed]
    stems = Counter(entry.source.stem for entry in own_files)
    for entry in own_files:
        only = finder.only_namesake(entry.source) if stems[entry.source.stem] == 1 else None
        split = split_of(only.parent.parts[-3:]) if only else ""
        if only and split not in ("", entry.split) and split_of(entry.source.parent.parts[-3:]) == entry.split:
            problems.warnings.append(f"{entry.source} has its image in another split, {only}; it counts as {split}")
            entry.image, entry.split = only, split

"""The images below some folders, looked up by name. Case and the spelling of accents never matter."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..core.io.files import clean_name
from .formats.entry import split_of

IMAGE_FOLDERS = ("images", "jpegimages", "img", "imgs")
CONTAINERS = (*IMAGE_FOLDERS, "labels", "annotations")  # they say what kind of file is inside, and no more
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # what Label Studio puts before a file's name

Place = tuple[str, ...]


def fold(name: str) -> str:
    return clean_name(name).casefold()


def folder_place(folder: Path) -> Place:
    """The same for images/night and labels/night."""
    return tuple(part for part in map(fold, folder.parts) if part not in CONTAINERS)


def file_place(path: Path) -> Place:
    """The same for images/night/a.png and labels/night/a.txt."""
    return (*folder_place(path.parent), fold(path.stem))


def is_image_folder(folder: Path) -> bool:
    """As images/ and images/train/ are."""
    return any(fold(part) in IMAGE_FOLDERS for part in folder.parts[-2:])


class ImageIndex:
    def __init__(self, images: Sequence[Path], roots: Sequence[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_folder_and_stem: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._by_place: dict[Place, list[Path]] = defaultdict(list)
        for image in images:
            self._by_stem[fold(image.stem)].append(image)
            self._by_folder_and_stem[fold(image.parent.name), fold(image.stem)].append(image)
            self._by_place[file_place(image)].append(image)

        self.folders = {image.parent for image in images}
        self.image_folder_places = {folder_place(folder) for folder in self.folders if is_image_folder(folder)}
        self._folder_names = {fold(folder.name) for folder in self.folders} - {*CONTAINERS, ""}
        self._split_by_folder: dict[Path, str] = {}
        for folder in self.folders:
            root = next(root for root in roots if folder.is_relative_to(root))
            self._split_by_folder[folder] = split_of(folder.relative_to(root).parts)
        self._splits = set(self._split_by_folder.values())

    def has_stem(self, stem: str) -> bool:
        return fold(stem) in self._by_stem

    def in_place_of(self, label_file: Path) -> list[Path]:
        return self._by_place.get(file_place(label_file), [])

    def namesakes(self, folder_name: str, stem: str) -> list[Path]:
        """Only those in a folder of that name, if there is such a folder."""
        for name in (stem, _UPLOAD_PREFIX.sub("", stem)):
            if fold(folder_name) in self._folder_names:
                found = self._by_folder_and_stem.get((fold(folder_name), fold(name)))
            else:
                found = self._by_stem.get(fold(name))
            if found:
                return found
        return []

    def without_other_splits(self, images: list[Path], split: str) -> list[Path]:
        if not split or split not in self._splits:
            return images
        return [image for image in images if self._split_by_folder[image.parent] in (split, "")]

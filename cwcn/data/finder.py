"""Finding the image that an annotation means, when its stated path is stale, foreign or absent."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from ..core.errors import UserError
from ..core.io.files import absolute, read_bytes
from ..core.io.images import is_image, list_images
from ..core.io.masks import find_masks
from ..core.io.paths import shared_folder
from .formats.entry import Entry, split_of
from .image_index import CONTAINERS, IMAGE_FOLDERS, ImageIndex, fold, folder_place, is_image_folder


class _Likeness(NamedTuple):
    """What speaks for one of several namesakes, the weightiest first."""

    names_shared_with_stated_path: int
    beside_label_file: bool
    folders_shared_with_label_file: int
    in_image_folder: bool


def neighbouring_image_folders(folder: Path) -> list[Path]:
    """Where the images are, for a folder that holds only annotations: annotations/ or labels/train/."""
    levels_up = 2 if fold(folder.parent.name) in CONTAINERS else 1
    for parent in folder.parents[:levels_up]:
        beside = [path for path in sorted(parent.iterdir()) if fold(path.name) in IMAGE_FOLDERS and path.is_dir()]
        if beside:
            return beside
        if fold(folder.name) in CONTAINERS:
            return [parent]
    return []


class ImageFinder:
    """Looks below `roots`, which are listed only if a stated path fails. `explicit` roots are the user's own word."""

    def __init__(self, roots: Sequence[Path], explicit: bool) -> None:
        self.roots, self.explicit = list(dict.fromkeys(roots)), explicit
        self.spare_copies: set[Path] = set()  # of images that were found in several folders

    @cached_property
    def _pictures(self) -> list[Path]:
        return list(dict.fromkeys(image for root in self.roots for image in list_images(root)))

    @cached_property
    def masks(self) -> dict[Path, Path | None]:
        """Each with its photograph."""
        found = find_masks(self._pictures, shared_folder(self.roots)) if self.roots else {}
        return {mask: photograph for mask, photograph in found.items() if photograph}

    @cached_property
    def images(self) -> list[Path]:
        return [image for image in self._pictures if image not in self.masks]

    @cached_property
    def _index(self) -> ImageIndex:
        return ImageIndex(self.images, self.roots)

    def has_image_for(self, annotation: Path) -> bool:
        return self._index.has_stem(annotation.stem)

    def only_namesake(self, label_file: Path) -> Path | None:
        namesakes = self._index.namesakes("", label_file.stem)
        return namesakes[0] if len(namesakes) == 1 else None

    def find(self, entry: Entry) -> Path:
        stated = Path(PurePosixPath(entry.reference.replace("\\", "/")))
        found = self._for_listed(entry, stated) if entry.listed else self._for_own_file(entry, stated)
        if found is None:
            name, places = entry.reference or f"{entry.source.stem}.*", ", ".join(map(str, self.roots))
            raise UserError(f"{entry.source}: the image {name} is not in {places}; restore it, or give --images DIR")
        return found

    def _for_listed(self, entry: Entry, stated: Path) -> Path | None:
        """For one of the many images of a file: its stated path, and then its name."""
        if self.explicit and stated.is_absolute():
            return self._by_stated_name(entry, stated) or _existing(stated)
        bases = self.roots if self.explicit else [entry.source.parent, *self.roots]
        for base in bases:
            if found := _existing(base / stated):
                return found
        return self._by_stated_name(entry, stated)

    def _for_own_file(self, entry: Entry, stated: Path) -> Path | None:
        """The label file's own name comes first: renaming leaves the name inside it stale."""
        label_file = entry.source
        at_stated_path = None
        if is_image(stated) and not stated.is_absolute():
            at_stated_path = _existing(label_file.parent / stated)
        if at_stated_path and at_stated_path.stem == label_file.stem and not self.explicit:
            return at_stated_path

        found = self._by_label_files_name(entry, stated) or at_stated_path
        if found is None and stated.name:
            found = self._by_stated_name(entry, stated)
        if found and found != at_stated_path and self._belongs_elsewhere(found, label_file):
            return None
        return found

    def _belongs_elsewhere(self, image: Path, label_file: Path) -> bool:
        """Where the label file has a folder of images to itself, a namesake elsewhere is another image, or a mask."""
        folder, place = label_file.parent, folder_place(label_file.parent)
        has_twin_folder = place in self._index.image_folder_places
        lies_among_images = folder in self._index.folders and folder not in self.roots
        return (has_twin_folder or lies_among_images) and folder_place(image.parent) != place

    def _by_label_files_name(self, entry: Entry, stated: Path) -> Path | None:
        label_file = entry.source
        options = self._index.in_place_of(label_file) or self._index.namesakes(label_file.parent.name, label_file.stem)
        options = self._index.without_other_splits(options, entry.split)
        return self._choose(options, (*label_file.parent.parts, stated.name), label_file)

    def _by_stated_name(self, entry: Entry, stated: Path) -> Path | None:
        # Label Studio writes URLs, such as /data/local-files/?d=my%20folder/a.png
        from_url = Path(unquote(stated.as_posix()).rpartition("?d=")[2])
        for path in (stated, from_url):
            # The CD-FSOD benchmark's k-shot files name no split, and mean train/.
            split = entry.split or split_of(path.parent.parts) or "train"
            options = self._index.without_other_splits(self._named_like(path, entry), split)
            if found := self._choose(options, path.parts, entry.source):
                return found
        return None

    def _named_like(self, path: Path, entry: Entry) -> list[Path]:
        subset = entry.source.stem.removeprefix("instances_")  # CVAT has a file and a folder for each
        folder_name = path.parent.name or subset
        if not is_image(path):  # a name without its extension
            return self._index.namesakes(folder_name, path.name)
        namesakes = self._index.namesakes(folder_name, path.stem)
        return [image for image in namesakes if image.suffix.lower() == path.suffix.lower()]

    def _choose(self, options: list[Path], stated_parts: Sequence[str], label_file: Path) -> Path | None:
        if len(options) < 2:
            return options[0] if options else None
        first, *rivals = _likeliest(options, stated_parts, label_file)
        for rival in rivals:  # an image with two kinds of defect is often copied into both classes' folders
            if read_bytes(rival) != read_bytes(first):
                raise UserError(f"{label_file}: could mean {first} or {rival}; rename one, or give --images DIR")
        self.spare_copies.update(rivals)
        return first


def _likeliest(options: list[Path], stated_parts: Sequence[str], label_file: Path) -> list[Path]:
    def likeness(image: Path) -> _Likeness:
        return _Likeness(
            _shared_ending(image.parts, stated_parts),
            image.parent == label_file.parent,
            _shared_ending(image.parent.parts, label_file.parent.parts),
            is_image_folder(image.parent),
        )

    best = max(map(likeness, options))
    return [image for image in options if likeness(image) == best]


def _shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    """How many names two paths have in common, counted from their ends."""
    count = 0
    for one, other in zip(reversed(first), reversed(second), strict=False):
        if fold(one) != fold(other):
            break
        count += 1
    return count


def _existing(path: Path) -> Path | None:
    return absolute(path) if os.path.isfile(path) else None  # noqa: PTH113  # Path.is_file raises on long names

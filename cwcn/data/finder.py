"""Finding the image that an annotation means, when its stated path is stale, foreign or absent."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ..core.errors import UserError
from ..core.io.files import absolute, clean_name
from ..core.io.images import is_image, list_images
from .formats.entry import Entry, split_of

IMAGE_FOLDERS = ("images", "jpegimages", "img", "imgs")
_CONTAINERS = (*IMAGE_FOLDERS, "labels", "annotations")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # what Label Studio puts before a file's name


def _fold(name: str) -> str:
    return clean_name(name).casefold()


def without_containers(path: Path) -> tuple[str, ...]:
    """The folders and the stem: the same for images/night/a.png and labels/night/a.txt."""
    return (*(part for part in map(_fold, path.parent.parts) if part not in _CONTAINERS), _fold(path.stem))


def _shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if _fold(a) != _fold(b)), len(pairs))


def neighbouring_image_folders(folder: Path) -> list[Path]:
    """Where the images are, for a folder that holds only annotations: annotations/ or labels/train/."""
    for parent in folder.parents[: 2 if _fold(folder.parent.name) in _CONTAINERS else 1]:
        beside = [path for path in sorted(parent.iterdir()) if _fold(path.name) in IMAGE_FOLDERS and path.is_dir()]
        if beside or _fold(folder.name) in _CONTAINERS:
            return beside or [parent]
    return []


class ImageFinder:
    """Looks below `roots`, which are listed only if a stated path fails. `explicit` roots are the user's own word."""

    def __init__(self, roots: Sequence[Path], explicit: bool) -> None:
        self.roots, self.explicit = list(dict.fromkeys(roots)), explicit

    @cached_property
    def images(self) -> list[Path]:
        return list(dict.fromkeys(image for root in self.roots for image in list_images(root)))

    @cached_property
    def _index(self) -> dict[tuple[str, ...], list[Path]]:
        """By stem, by folder name and stem, and by the whole path without its container folders."""
        index = defaultdict(list)
        for image in self.images:
            stem = _fold(image.stem)
            for key in {(stem,), (_fold(image.parent.name), stem), without_containers(image)}:
                index[key].append(image)
        return dict(index)

    @cached_property
    def _folders(self) -> set[Path]:
        return {image.parent for image in self.images}

    @cached_property
    def _folder_names(self) -> set[str]:
        return {_fold(folder.name) for folder in self._folders} - set(_CONTAINERS)

    @cached_property
    def _image_trees(self) -> set[tuple[str, ...]]:
        inside = (folder for folder in self._folders if set(map(_fold, folder.parts[-2:])) & set(IMAGE_FOLDERS))
        return {without_containers(folder / "any")[:-1] for folder in inside}

    @cached_property
    def _splits(self) -> dict[Path, str]:
        roots = {folder: next(filter(folder.is_relative_to, self.roots)) for folder in self._folders}
        return {folder: split_of(folder.relative_to(root).parts) for folder, root in roots.items()}

    @cached_property
    def _split_names(self) -> set[str]:
        return set(self._splits.values())

    def has_image_for(self, annotation: Path) -> bool:
        return (_fold(annotation.stem),) in self._index

    def find(self, entry: Entry) -> Path:
        stated = Path(PurePosixPath(entry.reference.replace("\\", "/")))
        found = self._for_listed(entry, stated) if entry.listed else self._for_own_file(entry, stated)
        if found is None:
            name, places = entry.reference or f"{entry.source.stem}.*", ", ".join(map(str, self.roots))
            raise UserError(f"{entry.source}: the image {name} is not in {places}; restore it, or give --images DIR")
        return found

    def _for_listed(self, entry: Entry, stated: Path) -> Path | None:
        if self.explicit and stated.is_absolute():
            return self._by_name(entry, stated) or _existing(stated)
        bases = self.roots if self.explicit else [entry.source.parent, *self.roots]
        return next(filter(None, (_existing(base / stated) for base in bases)), None) or self._by_name(entry, stated)

    def _for_own_file(self, entry: Entry, stated: Path) -> Path | None:
        """The label file's own name comes first: renaming leaves the name inside it stale."""
        source, place = entry.source, without_containers(entry.source)
        direct = _existing(source.parent / stated) if is_image(stated) and not stated.is_absolute() else None
        if direct and direct.stem == source.stem and not self.explicit:
            return direct
        options = self._index.get(place) or self._namesakes(source.parent.name, source.stem)
        found = self._best(options, (*source.parent.parts, stated.name), entry, entry.split)
        found = found or direct or (self._by_name(entry, stated) if stated.name else None)
        # Where the label file has a folder of images to itself, a namesake elsewhere is another image, or a mask.
        has_own = place[:-1] in self._image_trees or (
            source.parent in self._folders and source.parent not in self.roots
        )
        return None if found and has_own and found != direct and without_containers(found)[:-1] != place[:-1] else found

    def _namesakes(self, folder: str, stem: str) -> list[Path]:
        """Those in a folder of that name, if there is one."""
        within = (_fold(folder),) if _fold(folder) in self._folder_names else ()
        options = (self._index.get((*within, _fold(name))) for name in (stem, _UPLOAD_PREFIX.sub("", stem)))
        return next(filter(None, options), [])

    def _by_name(self, entry: Entry, stated: Path) -> Path | None:
        # Label Studio writes URLs, such as /data/local-files/?d=my%20folder/a.png
        for path in (stated, Path(unquote(stated.as_posix()).rpartition("?d=")[2])):
            subset = entry.source.stem.removeprefix("instances_")  # CVAT has a file and a folder for each
            options = self._namesakes(path.parent.name or subset, path.stem if is_image(path) else path.name)
            options = [image for image in options if not is_image(path) or image.suffix.lower() == path.suffix.lower()]
            # The CD-FSOD benchmark's k-shot files name no split, and mean train/.
            if found := self._best(options, path.parts, entry, entry.split or split_of(path.parent.parts) or "train"):
                return found
        return None

    def _best(self, options: list[Path], wanted: Sequence[str], entry: Entry, split: str) -> Path | None:
        if split and split in self._split_names:
            options = [image for image in options if self._splits[image.parent] in (split, "")]
        if len(options) < 2:
            return options[0] if options else None

        def rank(image: Path) -> tuple[int, ...]:
            return (
                _shared_ending(image.parts, wanted),
                image.parent == entry.source.parent,
                _shared_ending(image.parent.parts, entry.source.parent.parts),
                any(_fold(part) in IMAGE_FOLDERS for part in image.parent.parts[-2:]),
            )

        first, second, *_ = sorted(options, key=rank, reverse=True)
        if rank(first) == rank(second):
            raise UserError(f"{entry.source}: could mean {first} or {second}; rename one, or give --images DIR")
        return first


def _existing(path: Path) -> Path | None:
    return absolute(path) if os.path.isfile(path) else None  # noqa: PTH113  # Path.is_file raises on long names

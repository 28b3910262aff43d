"""Finding the image that an annotation means, when its stated path is stale, foreign or absent."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ..core.errors import UserError
from ..core.files import clean_name
from ..core.images import is_image, list_images
from .formats.entry import Entry, split_of

IMAGE_FOLDERS = ("images", "jpegimages", "img", "imgs")
_CONTAINERS = (*IMAGE_FOLDERS, "labels", "annotations")


def _fold(name: str) -> str:
    return clean_name(name).casefold()


def _mirror(path: Path) -> tuple[str, ...]:
    """The same for images/night/a.png and labels/night/a.txt."""
    return (*(part for part in map(_fold, path.parent.parts) if part not in _CONTAINERS), _fold(path.stem))


def _shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if _fold(a) != _fold(b)), len(pairs))


def neighbouring_image_folders(folder: Path) -> list[Path]:
    """Where the images are, for a folder that holds only annotations: annotations/ or labels/train/."""
    whole = Path(os.path.abspath(folder))  # noqa: PTH100  # resolve() would leave a linked folder's neighbours
    for steps in (1, 2) if _fold(whole.parent.name) in _CONTAINERS else (1,):
        parent = Path(os.path.normpath(folder.joinpath(*[".."] * steps)))
        beside = [path for path in sorted(parent.iterdir()) if _fold(path.name) in IMAGE_FOLDERS and path.is_dir()]
        if beside or _fold(whole.name) in _CONTAINERS:
            return beside or [parent]
    return []


class ImageFinder:
    """Looks below `roots`, which are listed only if a stated path fails."""

    def __init__(self, roots: Sequence[Path], explicit: bool) -> None:
        self.roots, self.explicit = list(dict.fromkeys(roots)), explicit

    @cached_property
    def images(self) -> list[Path]:
        return list(dict.fromkeys(image for root in self.roots for image in list_images(root)))

    @cached_property
    def _index(self) -> dict[object, list[Path]]:
        index: dict[object, list[Path]] = defaultdict(list)
        for image in self.images:
            index[_fold(image.stem)].append(image)
            index[_mirror(image)].append(image)
        return dict(index)

    @cached_property
    def _folders(self) -> set[str]:
        return {_fold(image.parent.name) for image in self.images}

    @cached_property
    def _places(self) -> set[tuple[str, ...]]:
        return {_mirror(image)[:-1] for image in self.images}

    @cached_property
    def _splits(self) -> set[str]:
        return {self._split(image) for image in self.images}

    def _split(self, image: Path) -> str:
        root = next(root for root in self.roots if image.is_relative_to(root))
        return split_of(image.relative_to(root).parent.parts)

    def has_image_for(self, annotation: Path) -> bool:
        return _fold(annotation.stem) in self._index

    def find(self, entry: Entry) -> Path:
        stated = PurePosixPath(entry.reference.replace("\\", "/"))
        found = None
        if not entry.listed:  # the file's own name first: renaming leaves the name inside it stale
            options = self._index.get(_mirror(entry.source)) or self._index.get(_fold(entry.source.stem), [])
            found = self._best(options, (*entry.source.parent.parts, stated.name), entry, entry.split)
        if found is None and stated.name:
            found = self._at_stated_path(stated, entry) or self._by_name(stated, entry)
        if found is None or self._is_stranger(found, stated, entry):
            name = entry.reference or f"{entry.source.stem}.*"
            places = ", ".join(map(str, self.roots))
            raise UserError(f"{entry.source}: the image {name} is not in {places}; restore it, or give --images DIR")
        return found

    def _is_stranger(self, image: Path, stated: PurePosixPath, entry: Entry) -> bool:
        """Where a label file's own subfolder has images, a namesake in another one is another image."""
        own = _mirror(entry.source)[:-1]
        if entry.listed or entry.source.parent in self.roots or image == entry.source.parent / stated:
            return False
        return own in self._places and _mirror(image)[: len(own)] != own

    def _at_stated_path(self, stated: PurePosixPath, entry: Entry) -> Path | None:
        for base in self.roots if self.explicit else [entry.source.parent, *self.roots]:
            if os.path.isfile(base / stated):  # noqa: PTH113  # Path.is_file raises on names that are too long
                return base / stated
        return None

    def _by_name(self, stated: PurePosixPath, entry: Entry) -> Path | None:
        # Label Studio writes URLs, such as /data/local-files/?d=my%20folder/a.png
        for path in (stated, PurePosixPath(unquote(str(stated)).rpartition("?d=")[2])):
            options = self._index.get(_fold(path.stem if is_image(Path(path)) else path.name), [])
            if is_image(Path(path)):
                options = [image for image in options if _fold(image.name) == _fold(path.name)]
            if _fold(path.parent.name) in self._folders:  # then a namesake in another folder is another image
                options = [image for image in options if _fold(image.parent.name) == _fold(path.parent.name)]
            # The CD-FSOD benchmark's k-shot files name no split, and mean train/.
            split = entry.split or ("train" if len(options) > 1 else "")
            if found := self._best(options, path.parts, entry, split):
                return found
        return None

    def _best(self, options: list[Path], wanted: Sequence[str], entry: Entry, split: str) -> Path | None:
        if split and split in self._splits:
            options = [image for image in options if self._split(image) in (split, "")]

        def rank(image: Path) -> tuple[int, ...]:
            return (
                _shared_ending(image.parts, wanted),
                image.parent == entry.source.parent,
                _shared_ending(image.parent.parts, entry.source.parent.parts),
                any(_fold(part) in IMAGE_FOLDERS for part in image.parent.parts[-2:]),
            )

        ranked = sorted(options, key=rank, reverse=True)
        if len(ranked) > 1 and rank(ranked[0]) == rank(ranked[1]):
            raise UserError(f"{entry.source}: could mean {ranked[0]} or {ranked[1]}; rename one, or give --images DIR")
        return ranked[0] if ranked else None

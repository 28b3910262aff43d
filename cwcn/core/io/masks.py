"""Telling masks from photographs. It takes both a mask's name and a mask's pixels."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ..console import note
from ..errors import UserError, require
from .files import absolute, clean_name, read_bytes
from .images import decode
from .threads import map_ahead

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
FEW_VALUES = 32
_MASK_WORD = r"(?:masks?|gt|ground[-_ ]?truths?|labels?|seg|segmentations?|anno|annotations?)"
_MASK_STEM = re.compile(rf"(.+?)[-_. ]{_MASK_WORD}(?:[-_]?\d+)?|{_MASK_WORD}[-_](.+)")
_MASK_FOLDER = re.compile(rf"(?:(.+)[-_ ])??{_MASK_WORD}(?:[-_ ](.+))?|segmentation(?:class|object)(?:png)?")
_IMAGE_FOLDER = re.compile(r"(?:(.+)[-_ ])?(?:images?|imgs?|jpegimages|photos?)(?:[-_ ](.+))?")
_SPLITS = ("train", "val", "valid", "test")


def read_mask(path: Path) -> np.ndarray:
    """As `decode` gives it, but what is transparent is unmarked, and a black stroke on it is marked."""
    data = read_bytes(path)
    pixels = decode(data, path)[0]
    if data.startswith(b"\x89PNG") and (image := Image.open(io.BytesIO(data))).mode in ("RGBA", "LA"):
        painted = np.asarray(image.getchannel("A")) > 0
        if painted.shape == pixels.shape[:2] and painted.any() and not painted.all():
            pixels[~painted] = 0
            return pixels if pixels.any() else painted.astype(np.uint8)
    return pixels


def marked(mask: np.ndarray, path: Path) -> np.ndarray:
    """(H, W) bool. A soft brush or JPEG's ringing is cut at half its height."""
    strength = mask.max(2) if mask.ndim == 3 else mask
    is_soft = path.suffix.lower() in JPEG_SUFFIXES or len(np.unique(strength)) > FEW_VALUES
    return strength > (strength.max() / 2 if is_soft else 0)


def find_masks(images: Sequence[Path], root: Path) -> dict[Path, Path | None]:
    """The masks among the images below `root`, each with its photograph if that is there too."""
    suspects = _suspects_by_name(images, root)
    masks = [path for path, verdict in map_ahead(_has_mask_pixels, suspects) if verdict is True]
    if not masks:
        return {}
    photographs = _Photographs(sorted(set(images) - set(masks)), root)
    pairs = {mask: photographs.for_mask(mask) for mask in masks}
    # Sharing a stem is no sign by itself: both files may be one black frame.
    return {mask: photograph for mask, photograph in pairs.items() if photograph or _is_named_as_mask(mask, root)}


def without_masks(images: Sequence[Path], root: Path) -> list[Path]:
    masks = find_masks(images, root)
    tell_of_masks(list(masks))
    photographs = [image for image in images if image not in masks]
    require(photographs or not masks, f"{root} holds only masks; give the folder of photographs")
    return photographs


def tell_of_masks(masks: Sequence[Path]) -> None:
    if masks:
        note(f"{len(masks)} mask(s) are not photographs and are left out, such as {masks[0]}")


def telling_folders(path: Path, root: Path) -> tuple[str, ...]:
    """The folders below `root`, less what only says `images` or `masks`: the same for a photograph and its mask."""
    names = []
    for name in map(clean_name, _folders_below(path, root)):
        match = _MASK_FOLDER.fullmatch(name.lower()) or _IMAGE_FOLDER.fullmatch(name.lower())
        if not match:
            names.append(name)
        elif match.lastindex:
            names.append(name[slice(*match.span(match.lastindex))])
    return tuple(names)


def _folders_below(path: Path, root: Path) -> tuple[str, ...]:
    folders, above = absolute(path).parts[:-1], absolute(root).parts
    return folders[len(above) :] if folders[: len(above)] == above else ()


def _stem(path: Path) -> str:
    return clean_name(path.stem).casefold()


def _is_named_as_mask(path: Path, root: Path) -> bool:
    folders = _folders_below(path, root)
    return bool(_MASK_STEM.fullmatch(_stem(path))) or any(_MASK_FOLDER.fullmatch(name.lower()) for name in folders)


def _suspects_by_name(images: Sequence[Path], root: Path) -> list[Path]:
    namesakes: dict[tuple[Path, str], int] = defaultdict(int)
    for image in images:
        namesakes[image.parent, _stem(image)] += 1
    return [
        image
        for image in images
        if _is_named_as_mask(image, root)
        or (namesakes[image.parent, _stem(image)] > 1 and image.suffix.lower() not in JPEG_SUFFIXES)
    ]


def _has_mask_pixels(path: Path) -> bool:
    """Flat areas of a few values, or of black with soft edges. A camera's noise leaves nothing so flat."""
    try:
        pixels = read_mask(path)
    except UserError:
        return False  # whoever reads it as a photograph reports it
    values = len(np.unique(pixels[:: max(1, len(pixels) // 256)]))
    if values <= 2:
        return True
    if path.suffix.lower() in JPEG_SUFFIXES:
        return bool(((pixels < 24) | (pixels > 231)).mean() > 0.98 and (pixels == 0).mean() > 0.25)
    is_flat = (pixels[:, 1:] == pixels[:, :-1]).mean() > 0.9
    return bool(is_flat and (values <= FEW_VALUES or pixels.min() == 0))


class _Photographs:
    def __init__(self, paths: Sequence[Path], root: Path) -> None:
        self._root = root
        self._at: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._below: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in paths:
            folders = self._folders(path)
            self._at[(*folders, _stem(path))].append(path)
            unsplit = [name for name in folders if name not in _SPLITS]
            for depth in range(len(unsplit) + 1):
                self._below[(*unsplit[:depth], _stem(path))].append(path)

    def _folders(self, path: Path) -> list[str]:
        return [name.casefold() for name in telling_folders(path, self._root)]

    def for_mask(self, mask: Path) -> Path | None:
        """In its own place; else in any split, as ground_truth/crack serves test/crack; else in a folder above."""
        affixed = _MASK_STEM.fullmatch(_stem(mask))
        stems, folders = [_stem(mask), *filter(None, affixed.groups() if affixed else ())], self._folders(mask)
        unsplit = [name for name in folders if name not in _SPLITS]
        searches = [(self._at, folders), (self._below, unsplit)]
        searches += [(self._at, folders[:depth]) for depth in reversed(range(len(folders)))]
        for index, place in searches:
            for stem in stems:
                if found := index.get((*place, stem)):
                    return found[0] if len(found) == 1 else None
        return None


def could_be_a_dead_camera(mask: Path, photograph: Path, root: Path) -> bool:
    """A blank picture from a camera that is called `label` or `seg1` looks just like an empty mask."""
    is_twin = mask.with_suffix("") == photograph.with_suffix("")
    is_named_so = re.search(
        r"mask|ground.?truth|(?<![a-z])gt(?![a-z])", "/".join([*_folders_below(mask, root), mask.stem]).lower()
    )
    return not (is_twin or is_named_so or np.ptp(read_mask(mask)))

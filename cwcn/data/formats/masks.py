"""Masks: one picture of the defects for each photograph. Each connected region is a defect."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ...core.errors import UserError, require
from ...core.io.files import read_text
from ...core.io.masks import marked, read_mask, telling_folders
from ...core.io.problems import Problems
from ...core.io.threads import map_ahead
from ..label_names import means_good
from ..records import Box
from .entry import Entry, enclose, split_of, text

UNNAMED_CLASS = "defect"
_NO_CLASS = ("background", "_background_", "__ignore__")
_VOC_BORDER = (224, 224, 192)
_EMPTY = ("lie in a defect's folder with an empty mask", "mark the defect, or move good parts to a folder named good")

Colours = dict[tuple[int, ...], str]


def boxes_around(label: str, region: np.ndarray) -> list[Box]:
    statistics = cv2.connectedComponentsWithStats(region.astype(np.uint8), connectivity=8)[2][1:]
    return [enclose(label, [x, y, x + width, y + height]) for x, y, width, height, _ in statistics.tolist()]


class MaskReader:
    """Classes come from a table of colours beside the masks' folder, or else from the folders' names."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._colours: dict[Path, Colours] = {}

    def entries(self, photographs: list[Path], masks: dict[Path, list[Path]], problems: Problems) -> list[Entry]:
        """For the photographs that have masks, and those in a folder of good parts."""
        told = [path for path in photographs if path in masks or means_good(self._class_folder(path))]
        entries = []
        for _, result in map_ahead(partial(self._entry, masks), told):
            if isinstance(result, UserError):
                problems.errors.append(str(result))
            else:
                entries.append(result)
        return entries

    def _entry(self, masks: dict[Path, list[Path]], photograph: Path) -> Entry:
        own, folder = masks.get(photograph, []), self._class_folder(photograph)
        entry = Entry(own[0] if own else photograph, photograph.name, image=photograph)
        entry.split = split_of(telling_folders(photograph, self.root))
        for mask in own:
            boxes, entry.size = self.read(mask, self._class_folder(mask) or folder or UNNAMED_CLASS)
            require(not (boxes and means_good(folder)), f"{mask} marks a defect, but {photograph} is among good parts")
            entry.boxes += boxes
        if not entry.boxes and folder and not means_good(folder) and not self.colours_for(own[0]):
            entry.doubt = _EMPTY
        return entry

    def _class_folder(self, path: Path) -> str:
        return next((name for name in reversed(telling_folders(path, self.root)) if not split_of([name])), "")

    def read(self, path: Path, label: str) -> tuple[list[Box], tuple[int, int]]:
        """The boxes, and the mask's width and height. `label` serves where no table names the colours."""
        mask, colours = read_mask(path), self.colours_for(path)
        size, region = (mask.shape[1], mask.shape[0]), marked(mask, path)
        if colours:
            return _coloured_boxes(mask, colours, path), size
        rim = np.concatenate([region[0], region[-1], region[:, 0], region[:, -1]])
        is_inverted = rim.mean() > 0.9 and 0.5 < region.mean() < 1
        require(not is_inverted, f"{path} seems to mark defects in black; a mask's background must be black")
        return boxes_around(label, region), size

    def colours_for(self, mask: Path) -> Colours:
        if mask.parent not in self._colours:
            tables = (folder / name for folder in mask.parents[:3] for name in ("labelmap.txt", "class_names.txt"))
            table = next(filter(Path.is_file, tables), None)
            self._colours[mask.parent] = _read_colours(table) if table else {}
        return self._colours[mask.parent]


def _read_colours(path: Path) -> Colours:
    """CVAT's lines of `name:r,g,b::`, or LabelMe's names in VOC's colours. A grey mask holds the line's number."""
    colours: Colours = {_VOC_BORDER: _NO_CLASS[0], (0, 0, 0): _NO_CLASS[0], (0,): _NO_CLASS[0]}
    lines = [line for line in map(text, read_text(path).splitlines()) if line and not line.startswith("#")]
    for index, line in enumerate(name for name in lines if name != "__ignore__"):
        name, stated, *_ = map(text, f"{line}:".split(":"))
        channels = [text(channel) for channel in stated.split(",")]
        is_colour = len(channels) == 3 and all(map(str.isdecimal, channels))
        require(is_colour or path.name == "class_names.txt", f"{path}: expected NAME:R,G,B, and found {line!r}")
        colours[tuple(map(int, channels)) if is_colour else _voc_colour(index)] = name
        colours.setdefault((index,), name)
    return colours


def _voc_colour(index: int) -> tuple[int, ...]:
    """The index's bits are dealt to red, green and blue in turn, from each one's highest bit down."""
    return tuple(sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3))


def _coloured_boxes(mask: np.ndarray, colours: Colours, path: Path) -> list[Box]:
    values, boxes = np.atleast_3d(mask), []
    for colour in np.unique(values[values.any(2)], axis=0).tolist():
        name = colours.get(tuple(colour)) or colours.get(tuple(colour * 3))  # grey colours are decoded as one value
        if name is None:
            raise UserError(f"{path}: no class has the colour {colour}; add it to labelmap.txt")
        if name not in _NO_CLASS:
            boxes += boxes_around(name, (values == colour).all(2))
    return boxes

"""The masks in an export: as its only labels, or as the part of them that its label files leave out."""

from collections import defaultdict
from pathlib import Path

from ..core.io.images import list_images
from ..core.io.masks import find_masks
from ..core.io.problems import Problems
from .formats.entry import Entry, reporting
from .formats.masks import UNNAMED_CLASS, MaskReader
from .records import Box

_MASK_FOLDERS = ("ground_truth", "masks", "mask")
_INSTANCE_FOLDER = "SegmentationObject"  # VOC's second mask, whose colours count objects
_ONLY_IN_MASK = ("have no box, but a mask that marks a defect", "draw its box, or name the colours in labelmap.txt")
_MASK_MISSING = ("have no box, and a label file that speaks of a missing mask", "restore SegmentationClass/")


def read_masked_folder(folder: Path, problems: Problems) -> tuple[list[Entry], list[Path]]:
    """The entries, and all the photographs."""
    # For MVTec AD's test/, or images/, the masks lie beside the folder.
    beside = [path for name in _MASK_FOLDERS if (path := folder.parent / name).is_dir() and path != folder]
    beside = beside if folder.name.lower() in ("test", "images") else []
    root, own = folder.parent if beside else folder, list_images(folder)
    masks = find_masks([*own, *(image for path in beside for image in list_images(path))], root)
    if not any(masks.values()):
        return [], []
    problems.errors += [
        f"{mask}: a mask that belongs to no one photograph; restore the photograph, or name the two alike"
        for mask, photograph in masks.items()
        if photograph is None
    ]
    photographs = [image for image in own if image not in masks]
    return MaskReader(root).entries(photographs, _by_photograph(masks), problems), photographs


def add_masks(entries: list[Entry], masks: dict[Path, Path | None], root: Path, problems: Problems) -> None:
    """Give located entries the defects that only their masks hold."""
    reader, by_photograph = MaskReader(root), _by_photograph(masks)
    for entry in entries:
        own = by_photograph.get(entry.image, []) if entry.image else []
        if entry.has_mask and not own and not entry.boxes:
            entry.doubt = _MASK_MISSING
        for mask in own:
            with reporting(problems, mask):
                if reader.colours_for(mask) and not entry.relative:
                    found = reader.read(mask, UNNAMED_CLASS)[0]
                    entry.boxes += [box for box in found if not any(_holds(drawn, box) for drawn in entry.boxes)]
                elif not entry.boxes and reader.read(mask, UNNAMED_CLASS)[0]:
                    entry.doubt = _ONLY_IN_MASK


def _by_photograph(masks: dict[Path, Path | None]) -> dict[Path, list[Path]]:
    found = defaultdict(list)
    for mask, photograph in masks.items():
        if photograph and _INSTANCE_FOLDER not in mask.parts:
            found[photograph].append(mask)
    return dict(found)


def _holds(outer: Box, inner: Box) -> bool:
    x, y = (inner.x0 + inner.x1) / 2, (inner.y0 + inner.y1) / 2
    return outer.label == inner.label and outer.x0 <= x <= outer.x1 and outer.y0 <= y <= outer.y1

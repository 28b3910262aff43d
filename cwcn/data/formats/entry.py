"""What an annotation file says about one image, before the image has been looked at."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.errors import UserError, first_line
from ...core.io.files import clean_name
from ...core.io.problems import Problems
from ..label_names import means_good
from ..records import Box

STROKE = 4.0  # pixels: the least width given to points and lines, which have none
_FLAGGED = ("have a flag or tag and no shape", "draw the defect, or take the flag off a good part")
_SPLIT_NAME = re.compile(r"(?:instances_|obj_)?(train|val|test)(?:ing|id|idation)?\d*(?:_data)?", re.IGNORECASE)


@dataclass
class Entry:
    source: Path
    reference: str  # the image's name or path as the file gives it; may be stale or empty
    boxes: list[Box] = field(default_factory=list)
    size: tuple[int, int] | None = None  # width and height as stated
    listed: bool = False  # one of many images in its file, as in COCO; else the file is named after the image
    relative: bool = False  # the boxes are shares of the image's sides
    split: str = ""
    scene: str = ""
    part: str = ""
    image_id: int | str | None = None
    embedded: bytes | None = None
    image: Path | None = None  # filled in once it has been found
    has_mask: bool = False  # the file says that a mask holds some of its defects
    doubt: tuple[str, str] | None = None  # why it cannot count as labelled, and the remedy
    twin: "Entry | None" = None  # the same labels in another format

    def weigh_flags(self, flags: Iterable[str]) -> None:
        """A remark on the whole image may name a defect that nobody drew."""
        if not self.boxes and not all(map(means_good, flags)):
            self.doubt = _FLAGGED


def split_of(names: Iterable[str]) -> str:
    """Which of train, val and test the last of these folder or file names stands for, if any does."""
    matches = [match for name in names if (match := _SPLIT_NAME.fullmatch(name))]
    return matches[-1][1].lower() if matches else ""


def number(value: Any) -> float:
    try:
        parsed = float(value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not math.isfinite(parsed) or isinstance(value, bool):
        raise ValueError(f"{value!r} is not a number (decimals take a point)")
    return parsed


def text(value: Any) -> str:
    return "" if value is None else clean_name(value)


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """Tools write 0 or nothing when they do not know."""
    size = round(number(text(width) or 0)), round(number(text(height) or 0))
    return size if min(size) > 0 else None


def enclose(label: Any, coordinates: Sequence[Any]) -> Box:
    """The box around x, y, x, y, ..."""
    values = [number(value) for value in coordinates]
    if not text(label):
        raise ValueError("it has no class name")
    if not values or len(values) % 2:
        raise ValueError(f"expected pairs of coordinates, found {len(values)} numbers")
    return Box(text(label), min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))


def turned(box: Box, degrees: float) -> Box:
    """The upright box around a box that is rotated about its centre, as CVAT stores them."""
    if not degrees % 180:
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, width, height = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2, box.x1 - box.x0, box.y1 - box.y0
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return Box(box.label, x - across, y - down, x + across, y + down)


def ellipse(label: Any, x: float, y: float, across: float, down: float, degrees: float) -> Box:
    """The upright box around an ellipse with this centre and these radii."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    return enclose(label, [x - across, y - down, x + across, y + down])


def widened(box: Box) -> Box:
    across, down = max(0, STROKE - box.x1 + box.x0) / 2, max(0, STROKE - box.y1 + box.y0) / 2
    return Box(box.label, box.x0 - across, box.y0 - down, box.x1 + across, box.y1 + down)


@contextmanager
def reporting(problems: Problems, where: object) -> Iterator[None]:
    """Record a malformed item as an error and go on, so that one pass finds them all."""
    try:
        yield
    except UserError as error:
        problems.errors.append(str(error))
    except KeyError as error:
        problems.errors.append(f"{where}: {error} is missing")
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        problems.errors.append(f"{where}: {first_line(error)}")

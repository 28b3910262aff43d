"""Checks that need the image, and checks across images."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..core.io.files import read_bytes
from ..core.io.images import ImageFacts, decode
from ..core.io.problems import Problems
from .formats.entry import Entry
from .label_names import likely_typos, means_good
from .records import Box, Record

OVERHANG_TOLERANCE = 2.0  # pixels past the edge that are clipped without a word
TWIN_TOLERANCE = 2.0  # pixels by which a converter may have moved a box
# Roboflow names each augmented copy NAME_jpg.rf.HASH
_ROBOFLOW_COPY = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+.*", re.IGNORECASE)


def inspect_image(entry: Entry) -> tuple[ImageFacts, int]:
    assert entry.image is not None
    pixels, orientation = decode(entry.embedded or read_bytes(entry.image), entry.image)
    return ImageFacts.of(pixels), orientation


def make_record(entry: Entry, facts: ImageFacts, orientation: int, problems: Problems) -> Record:
    """Bring an entry's boxes into the upright image's pixels."""
    assert entry.image is not None
    width, height, boxes = facts.width, facts.height, entry.boxes
    if entry.relative:
        boxes = [Box(box.label, box.x0 * width, box.y0 * height, box.x1 * width, box.y1 * height) for box in boxes]
    elif entry.size and entry.size != (width, height) and boxes:
        if orientation in (5, 6, 7, 8) and entry.size == (height, width):
            boxes = [_make_upright(box, orientation, width, height) for box in boxes]
        else:
            problems.errors.append(
                f"{entry.image} is {width}x{height}, but {entry.source} labels it as {entry.size[0]}x{entry.size[1]}; "
                "it was resized or turned after labelling, so use the original or correct the labels"
            )
            boxes = []
    fitted = [box for given in boxes if (box := _fit(given, entry, width, height, problems))]
    distinct = list({box[:6]: box for box in fitted}.values())
    if len(distinct) < len(fitted):
        problems.warnings.append(f"{entry.image}: {len(fitted) - len(distinct)} repeated box(es) left out")
    if entry.twin:
        entry.twin.image = entry.image
        if not _agree(distinct, make_record(entry.twin, facts, orientation, Problems()).boxes):
            problems.errors.append(f"{entry.source} and {entry.twin.source} label {entry.image} differently; keep one")
    copy = _ROBOFLOW_COPY.fullmatch(entry.image.stem)
    part = entry.part or (copy[1] if copy else "")
    return Record(entry.image, facts, distinct, entry.scene, part, entry.image_id, entry.embedded)


def _agree(first: list[Box], second: list[Box]) -> bool:
    def is_among(box: Box, others: list[Box]) -> bool:
        return any(
            box.label == other.label
            and all(abs(a - b) <= TWIN_TOLERANCE for a, b in zip(box.corners, other.corners, strict=True))
            for other in others
        )

    return all(is_among(box, second) for box in first) and all(is_among(box, first) for box in second)


def join_copies(records: list[Record]) -> list[Record]:
    """An image that was copied into two classes' folders is one image. Apart, each would hide the other's defects."""
    first_copies: dict[str, Record] = {}
    joined = []
    for record in records:
        first = first_copies.setdefault(record.facts.digest, record)
        if first.boxes and record.boxes and first.path.parent != record.path.parent:
            first.boxes = list(dict.fromkeys(first.boxes + record.boxes))
        else:
            joined.append(record)
    return joined


def warn_of_class_names(records: Sequence[Record], problems: Problems) -> None:
    places = {label: record.path for record in reversed(records) for label in record.labels}
    for label in filter(means_good, sorted(places)):
        problems.warnings.append(
            f"boxes named {label!r}, as in {places[label]}, train as a defect; a good part takes no box"
        )
    for one, other in likely_typos(places):
        problems.warnings.append(
            f"the classes {one!r} ({places[one]}) and {other!r} ({places[other]}) are one letter apart; is one a typo?"
        )


def _make_upright(box: Box, orientation: int, width: int, height: int) -> Box:
    """For a tool that ignored the EXIF rotation and labelled the pixels as stored."""
    x0, y0, x1, y1 = box.y0, box.x0, box.y1, box.x1
    if orientation in (6, 7):
        x0, x1 = width - x1, width - x0
    if orientation in (7, 8):
        y0, y1 = height - y1, height - y0
    return box._replace(x0=x0, y0=y0, x1=x1, y1=y1)


def _fit(box: Box, entry: Entry, width: int, height: int, problems: Problems) -> Box | None:
    """Clip a box to the image. No box is dropped in a way that would pass a bad part as good."""
    x0, y0, x1, y1 = max(box.x0, 0), max(box.y0, 0), min(box.x1, width), min(box.y1, height)
    if (x0, y0, x1, y1) == box.corners and min(x1 - x0, y1 - y0) >= 1:
        return box
    what = f"{entry.source}: the {box.label} box ({', '.join(f'{v:g}' for v in box.corners)}) of {entry.image}"
    if x1 < x0 or y1 < y0 or x0 >= width or y0 >= height:
        problems.errors.append(f"{what} lies outside the {width}x{height} image; correct or delete it")
        return None
    if max(x1 - x0, y1 - y0) < 0.99:
        if any(max(other.x1 - other.x0, other.y1 - other.y0) >= 1 for other in entry.boxes):
            problems.warnings.append(f"{what} is a stray click, smaller than a pixel, and is left out")
        else:
            problems.errors.append(f"{what} is smaller than a pixel; correct or delete it")
        return None
    if max(-box.x0, -box.y0, box.x1 - width, box.y1 - height) > OVERHANG_TOLERANCE:
        problems.warnings.append(f"{what} was clipped to the image")
    x0, y0 = min(x0, width - 1), min(y0, height - 1)
    return box._replace(x0=x0, y0=y0, x1=max(x1, x0 + 1), y1=max(y1, y0 + 1))


def check_across(records: Sequence[Record], problems: Problems) -> None:
    copies, spellings = defaultdict(list), defaultdict(dict)  # type: ignore[var-annotated]
    for record in records:
        copies[record.facts.digest].append(record)
        for label in record.labels:
            spellings[label.casefold()].setdefault(label, record.path)
    for same in copies.values():
        names = " and ".join(str(record.path) for record in same)
        if len({bool(record.boxes) for record in same}) > 1:
            problems.errors.append(f"{names} are the same image, labelled once as good and once with defects")
        elif len(same) > 1:
            problems.warnings.append(f"{names} are the same image")
    for variants in spellings.values():
        if len(variants) > 1:
            places = " and ".join(f"{label!r} ({path})" for label, path in variants.items())
            problems.errors.append(f"the classes {places} differ only in case; use one spelling")


def check_apart(training: Sequence[Record], tested: Sequence[Record], problems: Problems) -> None:
    trained = {record.facts.digest: record.path for record in training}
    problems.errors += [
        f"the same image is in the training and the test data: {trained[record.facts.digest]} and {record.path}"
        for record in tested
        if record.facts.digest in trained
    ]
    parts = {record.part for record in training if record.part}
    if shared := [record for record in tested if record.part in parts]:
        problems.warnings.append(
            f"{len(shared)} test image(s) show a part that is in the training data too, such as {shared[0].path}; "
            "scores on them are too high, and `cwcn split` keeps parts apart"
        )

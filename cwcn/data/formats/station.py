"""A station's record: only the pictures that a person reviewed, with that person's boxes."""

from pathlib import Path

from ...station.reviewed_parts import labelled_pictures
from ..records import Box
from .entry import Entry


def read_station(folder: Path, held_out: bool) -> list[Entry]:
    entries = []
    for picture in labelled_pictures(folder, "detection", held_out):
        boxes = [Box(each.label, each.box[0], each.box[1], each.box[2], each.box[3]) for each in picture.review.boxes]
        entries.append(Entry(folder, picture.name, boxes, part=picture.part, image=picture.path))
    return entries

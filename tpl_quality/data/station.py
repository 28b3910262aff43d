"""Training data from class folders and from stations' records, of which only what a person reviewed is taken."""

from collections.abc import Sequence
from pathlib import Path

from cwcn.core.io.files import PathLike
from cwcn.core.io.problems import Problems
from cwcn.station.database import is_station
from cwcn.station.reviewed_parts import labelled_pictures

from .folders import Example, read_class_folders, read_labelled


def read_examples(source: PathLike, held_out: bool = False) -> list[Example]:
    if not is_station(source):
        return read_class_folders(source)
    labels = {picture.path: picture.review.label for picture in labelled_pictures(source, "quality", held_out)}
    return read_labelled(labels, Problems(), Path(source))


def read_together(sources: Sequence[PathLike]) -> list[Example]:
    """An image that several of them hold counts once."""
    problems, examples = Problems(), dict[str, Example]()
    for example in (example for source in sources for example in read_examples(source)):
        first = examples.setdefault(example.facts.digest, example)
        if first.label != example.label:
            problems.errors.append(f"{first.name} and {example.name} are the same image in different classes; keep one")
    problems.raise_errors(" and ".join(map(str, sources)))
    return list(examples.values())

"""Keeping what a model was trained on out of the data that scores it."""

from collections.abc import Iterable, Sequence

from ..core.console import note
from ..core.runs.folder import refuse_shared_images
from ..data.records import Dataset


def part_marks(dataset: Dataset) -> list[str]:
    """What a run remembers of its images' physical parts, beside their pixel digests."""
    return [record.part_key for record in dataset.records if record.part]


def check_held_out(dataset: Dataset, classes: Sequence[str], trained: Iterable[str]) -> None:
    dataset.problems.tell_warnings()
    trained = set(trained)
    refuse_shared_images(trained, ((record.path, record.facts.digest) for record in dataset.records))
    shared = sorted(trained.intersection(part_marks(dataset)))
    if shared:  # not an error: two data sets may well number their parts alike
        note(f"warning: {len(shared)} part name(s) also occur in the training data, such as {shared[0]}")
    if classes and dataset.classes and not set(dataset.classes) & set(classes):
        note(
            f"warning: {dataset.source} has the classes {', '.join(dataset.classes)}, and the model "
            f"{', '.join(classes)}; classes are matched by name, so all count as unseen kinds"
        )

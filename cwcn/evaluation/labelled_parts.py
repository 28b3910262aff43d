"""Labelled data under a factory's rules: which images form a part, and which defects make it bad."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import require
from ..data.records import Dataset, Record
from ..deploy.findings import Detection
from ..deploy.rules import Rules


def with_names(dataset: Dataset, rules: Rules) -> Dataset:
    """With the parts and scenes that the rules' patterns find in the file names, as `predict` would."""
    for key, name_of in (("part", rules.part_of), ("scene", rules.scene_of)):
        pattern = getattr(rules, key)
        require(
            pattern is None or any(name_of(record.path) for record in dataset.records),
            f"the {key} pattern {pattern!r} matches no file name in {dataset.source}",
        )
    records = [
        replace(
            record, part=rules.part_of(record.path) or record.part, scene=rules.scene_of(record.path) or record.scene
        )
        for record in dataset.records
    ]
    return replace(dataset, records=records)


def faults_of(record: Record, rules: Rules) -> list[Detection]:
    """The labelled defects that the rules do not allow."""
    defects = [rules.measured(Detection(box.label, 1.0, box.corners)) for box in record.defects]
    return rules.sort_out(defects, (record.facts.width, record.facts.height))[0]


def is_bad(record: Record, rules: Rules) -> bool | None:
    """None where only a region to ignore might make it so."""
    if faults_of(record, rules):
        return True
    return None if any(box.crowd for box in record.boxes) else False


def part_truths(records: Sequence[Record], rules: Rules) -> dict[str, bool | None]:
    """Whether each part is bad: it is if any of its photographs is."""
    seen = defaultdict(set)
    for record in records:
        seen[record.part_key].add(is_bad(record, rules))
    return {part: True if True in truths else None if None in truths else False for part, truths in seen.items()}

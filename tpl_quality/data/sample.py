"""The images that a run folder carries: some that it trained on, and some that no training ever sees."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from cwcn.core.errors import require
from cwcn.core.grouping import group_indices
from cwcn.core.io.images import ImageFacts, encode, resize

from .folders import Example

REHEARSAL, CALIBRATION = "rehearsal.zip", "calibration.zip"
MAX_UNPACKED_BYTES = 4 << 30
_INDEX = "index.json"
_HELD_OUT_RUNS = 4


def _groups(examples: Sequence[Example]) -> list[list[Example]]:
    groups = group_indices([(example.label, example.domain) for example in examples]).values()
    return [[examples[index] for index in group] for group in groups]


def hold_out(
    examples: Sequence[Example], share: float, most: int, always_train: int, seed: int
) -> tuple[list[Example], list[Example]]:
    """(training, calibration). Runs of neighbours are held out, since one lot's images flatter each other."""
    rng, held = np.random.default_rng([seed, 2]), []
    for group in _groups(examples):
        count = max(0, min(most, round(share * len(group)), len(group) - always_train))
        stretches = np.array_split(np.arange(len(group)), _HELD_OUT_RUNS)
        for stretch, run in zip(stretches, np.array_split(np.arange(count), _HELD_OUT_RUNS), strict=True):
            start = rng.integers(len(stretch) - len(run) + 1)
            held += [group[index] for index in stretch[start : start + len(run)]]
    return without(examples, held), held


def without(examples: Sequence[Example], others: Sequence[Example]) -> list[Example]:
    digests = {example.facts.digest for example in others}
    return [example for example in examples if example.facts.digest not in digests]


def bounded(examples: Sequence[Example], most: int, seed: int) -> list[Example]:
    """At most `most` of each class, shared evenly among its domains, in their old order."""
    rng, kept = np.random.default_rng([seed, 3]), []
    for members in group_indices([example.label for example in examples]).values():
        domains = group_indices([examples[index].domain for index in members]).values()
        # Each domain's images are ranked at random, and the best ranks of all domains are kept.
        ranked = sorted((rank, members[i]) for group in domains for rank, i in enumerate(rng.permutation(group)))
        kept += [index for _, index in ranked[:most]]
    return [examples[index] for index in sorted(kept)]


def pack(examples: Sequence[Example], size: int) -> bytes:
    """A zip of lossless images at the network's input size. It keeps the originals' digests and not their paths."""
    archive, index = io.BytesIO(), []
    with zipfile.ZipFile(archive, "w") as file:
        for number, example in enumerate(examples):
            name = f"{number:05d}.{'tif' if example.facts.span else 'png'}"
            file.writestr(zipfile.ZipInfo(name), example.content or encode(resize(example.pixels(), size, size)))
            index.append(
                {"name": name, "label": example.label, "domain": example.domain, "facts": asdict(example.facts)}
            )
        file.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index))
    return archive.getvalue()


def unpack(path: Path) -> list[Example]:
    with zipfile.ZipFile(path) as file:
        require(sum(item.file_size for item in file.infolist()) < MAX_UNPACKED_BYTES, f"{path} unpacks to over 4 GB")
        return [
            Example(
                f"{path}/{item['name']}",
                item["label"],
                ImageFacts(**item["facts"]),
                file.read(item["name"]),
                item["domain"],
            )
            for item in json.loads(file.read(_INDEX))
        ]


def in_domain(examples: Sequence[Example], domain: int) -> list[Example]:
    return [replace(example, domain=domain) for example in examples]

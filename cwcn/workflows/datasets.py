"""Checking, converting and splitting labelled data. None of it needs torch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..core.drawing import class_colour, crop_around, draw_boxes, drawable, sheet
from ..core.errors import require
from ..core.files import PathLike, claim_outputs, refuse_existing, write_file
from ..core.images import choose_white_level, encode, to_display
from ..core.problems import Problems
from ..core.report import text_table
from ..data.checks import check_apart
from ..data.discovery import discover
from ..data.reading import read_dataset, read_split
from ..data.records import Dataset
from ..data.scale import choose_scale, warn_of_small_boxes
from ..data.shots import draw_shots, hold_out
from ..data.writing import write_coco

SHEET, GOOD_PARTS = "crops.jpg", "good.json"
CROPS_A_CLASS, CROP_SIZE = 10, 120


@dataclass
class CheckResult:
    problems: Problems
    splits: dict[str, Dataset] = field(default_factory=dict)  # "" where the data has no named splits
    sheet: Path | None = None

    def summary(self) -> str:
        parts = []
        for name, dataset in self.splits.items():
            good = sum(not record.boxes for record in dataset.records)
            parts.append(
                f"{name or dataset.source}: {len(dataset.records) - good} images with defects, {good} confirmed good, "
                f"{len(dataset.unlabelled)} not labelled\n{text_table(*count_table(dataset))}"
            )
        lines = [f"warning: {text}" for text in self.problems.warnings] + [f"error: {e}" for e in self.problems.errors]
        lines.append(f"{len(self.problems.errors)} error(s), {len(self.problems.warnings)} warning(s).")
        return "\n\n".join([*parts, "\n".join(lines)]) + (f" Crops of the boxes: {self.sheet}" if self.sheet else "")


def count_table(dataset: Dataset) -> tuple[list[str], list[list[object]]]:
    """Boxes and images by class, and the images by scene."""
    scenes, boxes = sorted({record.scene for record in dataset.records} - {""}), dataset.box_counts
    images = Counter((label, record.scene) for record in dataset.records for label in record.labels or ["(good parts)"])
    rows: list[list[object]] = [
        [label, boxes[label], sum(images[label, scene] for scene in ["", *scenes]), *(images[label, s] for s in scenes)]
        for label in sorted({label for label, _ in images}, key=lambda label: (label not in boxes, label))
    ]
    return ["Class", "Boxes", "Images", *scenes], rows


def check(
    data: PathLike,
    *,
    images: PathLike | None = None,
    good: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> CheckResult:
    """Find every problem of every split in one pass. With `out`, also draw a sheet of crops there."""
    folder = claim_outputs(out, [SHEET], overwrite) if out else None
    export = discover(Path(data), Path(images) if images else None)
    result, training = CheckResult(export.problems), export.choose_split("train")
    for name in sorted(export.splits, key=lambda name: name != training):
        dataset = result.splits[name] = read_split(export, name, good if name == training else None)
        if name == training and dataset.classes:
            warn_of_small_boxes(dataset, choose_scale(dataset.records))
        result.problems.errors += dataset.problems.errors
        result.problems.warnings += dataset.problems.warnings
    for name in result.splits.keys() - {training, ""}:
        check_apart(result.splits[training].records, result.splits[name].records, result.problems)
    if folder and result.splits[training].classes:
        result.sheet = folder / SHEET
        write_file(result.sheet, encode(sheet(class_crops(result.splits[training], captions=True)), ".jpg"))
    return result


def class_crops(dataset: Dataset, captions: bool = False) -> list[list[np.ndarray]]:
    """For each class, crops of boxes from all over the data set."""
    white_level, rows = choose_white_level(record.facts for record in dataset.records), []
    for index, label in enumerate(dataset.classes):
        boxes = [(record, box) for record in dataset.records for box in record.defects if box.label == label]
        row = [
            crop_around(to_display(record.pixels(), white_level), box.corners, class_colour(index), CROP_SIZE)
            for record, box in boxes[:: max(1, len(boxes) // CROPS_A_CLASS)][:CROPS_A_CLASS]
        ]
        blank = np.full((CROP_SIZE, CROP_SIZE, 3), 255, np.uint8)
        title = draw_boxes(blank, [((0, 70, CROP_SIZE, 70), drawable(label, index), class_colour(index))])
        rows.append([title, *row] if captions else row)
    return rows


def convert(
    data: PathLike,
    *,
    out: PathLike,
    images: PathLike | None = None,
    good: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Write the records as the trainer sees them, as a COCO file."""
    require(Path(out).resolve() != Path(data).resolve(), f"{out} is the input; choose another --out")
    refuse_existing([Path(out)], overwrite)
    dataset = read_dataset(data, images, good)
    dataset.problems.tell_warnings()
    write_coco(Path(out), dataset.records, dataset.classes)
    return dataset


def split(
    data: PathLike,
    *,
    out: PathLike,
    images: PathLike | None = None,
    shots: Sequence[int] = (1, 5, 10),
    seeds: Sequence[int] = (0,),
    all_boxes: bool = False,
    test_share: float = 0.3,
    overwrite: bool = False,
) -> list[Path]:
    """Hold out `test_share` of the parts as test.json, write the rest as pool.json, and draw k-shot files from it.

    The pool's good parts go in good.json. All seeds share the one test set, so that their scores can be compared.
    """
    require(0 <= test_share < 1, f"--test-share lies between 0 and 1; got {test_share}")
    dataset = read_dataset(data, images)
    dataset.problems.tell_warnings()
    require(dataset.classes, f"{data} holds no boxes")
    pool, test = hold_out(dataset.records, test_share, seed=0)
    files = {"pool.json": pool, "test.json": test} if test else {}
    if good := [record for record in pool if not record.boxes]:
        files[GOOD_PARTS] = good
    for seed in seeds:
        for count in shots:
            files[f"{count}_{'images' if all_boxes else 'shot'}_seed{seed}.json"] = draw_shots(
                pool, count, seed, all_boxes
            )
    folder = claim_outputs(out, files, overwrite)
    require(
        Path(data).resolve() not in [(folder / name).resolve() for name in files],
        f"{data} would be replaced; choose another --out",
    )
    for name, records in files.items():
        write_coco(folder / name, records, dataset.classes)
    return [folder / name for name in files]

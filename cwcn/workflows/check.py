"""Listing every problem in labelled data. It needs no torch."""

from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from ..core.io.files import PathLike, atomic_open
from ..core.io.outputs import Output, claim_folder
from ..core.io.problems import Problems
from ..core.reporting.drawing import sheet
from ..core.reporting.report import text_table
from ..data.checks import check_apart
from ..data.discovery import discover
from ..data.reading import read_split
from ..data.records import Dataset
from ..data.scale import choose_scale, warn_of_small_boxes
from ..evaluation.data_summary import class_crops, count_table

SHEET, _SHEET_MARK = "crops.jpg", b"Written by cwcn check"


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


def check(
    data: PathLike,
    *,
    images: PathLike | None = None,
    good: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> CheckResult:
    """Find every problem of every split in one pass. With `out`, also draw a sheet of crops there."""
    folder = claim_folder(out, [Output(SHEET, _SHEET_MARK)], overwrite) if out else None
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
        with atomic_open(result.sheet) as file:
            crops = Image.fromarray(sheet(class_crops(result.splits[training], captions=True)))
            crops.save(file, "JPEG", quality=95, comment=_SHEET_MARK)
    return result

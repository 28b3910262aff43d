"""Writing labelled data as the trainer sees it."""

from pathlib import Path

from ..core.errors import require
from ..core.io.files import PathLike
from ..core.io.outputs import claim_file
from ..data.reading import read_dataset
from ..data.records import Dataset
from ..data.writing import coco_mark, write_coco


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
    claim_file(out, coco_mark("convert"), overwrite)
    dataset = read_dataset(data, images, good)
    dataset.problems.tell_warnings()
    write_coco(Path(out), dataset.records, dataset.classes, "convert")
    return dataset

"""Training a detector, a good-parts model, or both."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..config import detection_request
from ..core.engine.config import Overrides, with_arguments
from ..core.errors import UserError, require
from ..core.io.files import PathLike, as_paths
from ..core.runs.folder import Run
from ..data.reading import merge, read_dataset, read_good
from ..data.records import Dataset
from ..training.job import DetectorJob


def train(
    data: PathLike | None = None,
    *,
    out: PathLike,
    images: PathLike | None = None,
    val: PathLike | None = None,
    good: PathLike | None = None,
    unlabelled: PathLike | None = None,
    also: PathLike | Sequence[PathLike] = (),
    start_from: PathLike | None = None,
    rules: PathLike | None = None,
    recipe: PathLike = "default",
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    overrides: Overrides = None,
) -> Run:
    """Train on `data` (and `also`), on the `good` parts, or on both. `val` is only scored, never used to choose."""
    sources = [*([data] if data else []), *as_paths(also)]
    require(sources or good, "give labelled DATA, or --good DIR, or both")
    given = {"OUTPUT_DIR": out, "SEED": seed, "MODEL.WEIGHTS": start_from, "DATASETS.UNLABELLED": unlabelled}
    given |= {"DATASETS.GOOD": good, "DATASETS.RULES": rules}
    names = {"DATASETS.TRAIN": list(map(str, sources)), "DATASETS.TEST": [str(val)] if val else []}
    request = detection_request(recipe, with_arguments(given, overrides) | names)
    good = request.cfg.DATASETS.GOOD or None
    first = [read_dataset(data, images, good)] if data else [read_good(Path(good))] if good else []
    dataset = merge([*first, *(_read_other(path, images, "train") for path in as_paths(also))])
    held_out = _read_other(val, images, "val") if val else None
    return DetectorJob(request, dataset, held_out).run(resume, overwrite)


def _read_other(data: PathLike, images: PathLike | None, purpose: str) -> Dataset:
    """--images belongs to the main data. Other data uses it only where it has no images of its own."""
    if images:
        with suppress(UserError):
            return read_dataset(data, purpose=purpose)
    return read_dataset(data, images, purpose=purpose)

"""The whole job on synthetic sensor chips: draw, train, evaluate, and save pictures of the detections."""

import itertools
from pathlib import Path
from typing import Any

from ..core.console import note
from ..core.engine.config import Overrides, as_mapping
from ..core.io.files import PathLike, write_file
from ..core.io.images import encode
from ..core.io.outputs import fresh_folder
from ..core.reporting.drawing import sheet
from ..data.reading import read_dataset
from ..data.synthetic import CLASSES, UNSEEN_CLASS, write_chips
from ..deploy.overlay import overlay
from ..loading import load
from .train import train

SHOTS, GOOD_CHIPS, STEPS = 6, 30, 400


def demo(out: PathLike | None = None, overrides: Overrides = None) -> tuple[Path, dict[str, Any]]:
    """Returns the folder that it wrote, and the metrics."""
    folder = fresh_folder(out, Path("runs/demo"))
    note(f"Drawing synthetic sensor chips in {folder}: {SHOTS} for each defect, and {GOOD_CHIPS} good ones.")
    support = [[label] for label in CLASSES for _ in range(SHOTS)] + [[]] * GOOD_CHIPS
    mixes = [*itertools.combinations(CLASSES, 2), CLASSES, (), ()]
    training = write_chips(folder / "train.json", support, seed=0)
    test = write_chips(folder / "test.json", [mix for mix in mixes * 4 for _ in range(3)], seed=1)
    write_chips(folder / "good.json", [[]] * GOOD_CHIPS, seed=3)  # for trying good parts alone
    settings = {"SOLVER.MAX_ITER": STEPS, "INPUT.PARTIAL_LABELS": "no"} | as_mapping(overrides)
    run = train(training, val=test, out=folder / "run", overrides=settings)
    unseen = write_chips(folder / "unseen.json", [[UNSEEN_CLASS]] * 3, seed=2)
    known = read_dataset(test).records
    records = [*known[:3], *known[9:15], *read_dataset(unseen).records]  # two defects, all three, none, a new kind
    detector = load(run.folder)
    pictures = [overlay(record.pixels(), detector.predict(record.path), detector.settings) for record in records]
    write_file(folder / "detections.jpg", encode(sheet([pictures[scene::3] for scene in range(3)]), ".jpg"))
    return folder, run.metrics

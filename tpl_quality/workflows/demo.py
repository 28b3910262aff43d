"""The whole life cycle on synthetic hemispheres and cubes."""

from pathlib import Path

from cwcn.core.engine.config import Overrides
from cwcn.core.io.files import PathLike
from cwcn.core.io.outputs import fresh_folder

from ..data.synthetic import GRADES, write_parts
from .adapt import adapt
from .add_class import add_class
from .novelty import check_batches, describe
from .train import train


def demo(out: PathLike | None = None, overrides: Overrides = None) -> Path:
    """Prints each step's result, and returns the folder that it wrote."""
    folder, (good, minor, damaged) = fresh_folder(out, Path("runs/quality-demo")), GRADES
    print(f"All images here are synthetic. They and the runs are in {folder}.", flush=True)

    def draw(name: str, shape: str, seed: int, counts: dict[str, int]) -> Path:
        return write_parts(folder / "synthetic" / name, shape, counts, seed)

    known = draw("known", "hemisphere", 0, {good: 80, damaged: 50})
    first = train(
        known,
        val=draw("known_test", "hemisphere", 1, {good: 30, damaged: 30}),
        out=folder / "trained",
        overrides=overrides,
    )
    print(
        f"1. Trained on {good} and {damaged} hemispheres: balanced accuracy {first.metrics['balanced_accuracy']:.0f}%."
    )

    batches = draw("batches", "hemisphere", 2, {good: 20, minor: 20})
    results = check_batches(first.folder, [batches / good, batches / minor], out=folder / "novelty")
    print("2. Two batches arrive.", *map(describe, results), sep="\n", flush=True)

    test = draw("test", "hemisphere", 3, dict.fromkeys(GRADES, 30))
    new = draw("new_class", "hemisphere", 4, {minor: 20})
    second = add_class(first.folder, new, val=test, out=folder / "extended", overrides=overrides)
    print(f"3. Added {minor} from 20 images: balanced accuracy {second.metrics['balanced_accuracy']:.0f}%.", flush=True)

    cubes, cube_test = (
        draw("cubes", "cube", 5, dict.fromkeys(GRADES, 5)),
        draw("cube_test", "cube", 6, dict.fromkeys(GRADES, 30)),
    )
    third = adapt(second.folder, cubes, val=cube_test, out=folder / "adapted", overrides=overrides)
    after = third.metrics["balanced_accuracy"]
    before = sum(recall["before"] for recall in third.metrics["recall_change"].values()) / len(GRADES)
    print(f"4. Moved to cubes from 5 images a class: balanced accuracy {before:.0f}% before, {after:.0f}% after.")
    print(f"Each step's report: {folder}/*/report.html")
    return folder

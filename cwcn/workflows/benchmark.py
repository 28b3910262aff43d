"""Recipes x shots x seeds in one table. Finished cells are kept, so it can be stopped and continued."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..config import detection_request
from ..core.console import note
from ..core.engine.benchmark_cache import BenchmarkCache
from ..core.engine.config import Overrides, as_mapping, recipe_path
from ..core.errors import require
from ..core.io.files import PathLike
from ..core.io.images import find_images
from ..core.runs.folder import Run
from ..data.reading import read_dataset
from ..data.records import Dataset
from ..data.shots import draw_by_class, draw_shots
from ..deploy.settings import TASK
from ..training.job import DetectorJob
from .benchmark_report import TABLE, Row, write_report


class Recipe(NamedTuple):
    label: str
    path: Path
    settings: dict[str, Any]


class Draw(NamedTuple):
    """The training data of one seed at one number of shots."""

    shots: int
    seed: int
    support: Dataset
    for_gap: tuple[Dataset, Dataset] | None = None  # equally many images from one scene and from all


def benchmark(
    data: PathLike,
    test: PathLike,
    *,
    out: PathLike,
    images: PathLike | None = None,
    recipes: Sequence[str] = ("default",),
    shots: Sequence[int] = (1, 5, 10),
    seeds: Sequence[int] = (0, 1, 2),
    all_boxes: bool = False,
    single_scene: str | None = None,
    unlabelled: PathLike | None = None,
    overrides: Overrides = None,
) -> str:
    """Returns the main table.

    `data` is a pool to draw from, or the path of saved draws with {shots} and {seed} in it. A recipe may carry
    its own overrides, as in "default MODEL.PROSL.LOSS none". `single_scene` adds the models that Gap_AP needs,
    and `unlabelled` a row with self-training after each recipe's own.
    """
    cache = BenchmarkCache(out, TABLE)
    # All input is read first, so that a slip is known before hours of training.
    compared = _read_recipes(recipes, as_mapping(overrides), unlabelled)
    draws = _draw(data, images, shots, seeds, all_boxes, single_scene)
    tested = read_dataset(test, images, purpose="test")
    cells = _Cells(cache, tested, single_scene or "", _in_scene(tested, single_scene or ""))
    rows: list[Row] = []
    embedded: dict[str, Run] = {}
    for recipe, count in itertools.product(compared, shots):
        row, embedded[recipe.label] = cells.row(recipe, [draws[count, seed] for seed in seeds])
        rows.append(row)
        cache.write_summary(rows)
    return write_report(cache, rows, embedded, tested)


def _read_recipes(texts: Sequence[str], overrides: dict[str, Any], unlabelled: PathLike | None) -> list[Recipe]:
    recipes = []
    if unlabelled:
        find_images([unlabelled])
    for text in texts:
        name, *own = text.split() or [""]
        recipe = Recipe(text, recipe_path(TASK, name), overrides | as_mapping(own))
        detection_request(recipe.path, recipe.settings)
        recipes.append(recipe)
        if unlabelled:
            settings = recipe.settings | {"DATASETS.UNLABELLED": unlabelled}
            recipes.append(Recipe(f"{text} + unlabelled", recipe.path, settings))
    return recipes


def _draw(
    data: PathLike,
    images: PathLike | None,
    shots: Sequence[int],
    seeds: Sequence[int],
    all_boxes: bool,
    scene: str | None,
) -> dict[tuple[int, int], Draw]:
    saved = "{" in str(data)
    require(not (saved and scene), "--single-scene draws its own shots; give a pool as DATA")
    pool = None if saved else read_dataset(data, images)

    def draw(count: int, seed: int) -> Draw:
        if pool is None:
            path = str(data).replace("{shots}", str(count)).replace("{seed}", str(seed))
            return Draw(count, seed, read_dataset(path, images))
        support = replace(pool, records=draw_shots(pool.records, count, seed, all_boxes))
        return Draw(count, seed, support, _equal_draws(pool, scene, count, seed, all_boxes) if scene else None)

    return {cell: draw(*cell) for cell in itertools.product(shots, seeds)}


def _equal_draws(pool: Dataset, scene: str, shots: int, seed: int, all_boxes: bool) -> tuple[Dataset, Dataset]:
    """Draws from one scene and from all. Where the scene has too few images of a class, both take that many."""
    alone = draw_by_class(_in_scene(pool, scene).records, shots, seed, all_boxes)
    mixed = draw_by_class(pool.records, shots, seed, all_boxes)
    for label in mixed:
        require(alone.get(label), f"the scene {scene} has no image of {label} to draw; choose another --single-scene")
    one, many = ([record for label in alone for record in draw[label][: len(alone[label])]] for draw in (alone, mixed))
    return replace(pool, records=one), replace(pool, records=many)


def _in_scene(dataset: Dataset, scene: str) -> Dataset:
    records = [record for record in dataset.records if scene in ("", record.scene)]
    require(records, f"{dataset.source} has no scene named {scene}")
    return replace(dataset, records=records)


@dataclass
class _Cells:
    cache: BenchmarkCache
    tested: Dataset
    scene: str
    tested_in_scene: Dataset

    def row(self, recipe: Recipe, draws: Sequence[Draw]) -> tuple[Row, Run]:
        """The row, and its first seed's run."""
        runs = [self._train(recipe, draw, "", draw.support, self.tested) for draw in draws]
        row: Row = {"recipe": recipe.label, "shots": draws[0].shots, "seeds": [draw.seed for draw in draws]}
        row["runs"] = [run.metrics for run in runs]
        for draw, run in zip(draws, runs, strict=True):
            for key, value in self._gap(recipe, draw, run).items():
                row.setdefault(key, []).append(value)
        return row, runs[0]

    def _gap(self, recipe: Recipe, draw: Draw, mixed_run: Run) -> dict[str, float]:
        if draw.for_gap is None:
            return {}
        one_scene, mixed = draw.for_gap
        alone = self._train(recipe, draw, f"_{self.scene}", one_scene, self.tested_in_scene)
        if len(mixed.records) < len(draw.support.records):
            mixed_run = self._train(recipe, draw, f"_as_many_as_{self.scene}", mixed, self.tested)
        one, many = alone.metrics["AP"], mixed_run.metrics["AP"]
        return {"gap_images": len(mixed.records), "single_scene_AP": one, "mixed_AP": many, "Gap_AP": one - many}

    def _train(self, recipe: Recipe, draw: Draw, suffix: str, support: Dataset, scored: Dataset) -> Run:
        def make_job(cell: dict[str, Any]) -> DetectorJob:
            return DetectorJob(detection_request(recipe.path, recipe.settings | cell), support, scored)

        run = self.cache.run([recipe.label, f"{draw.shots}_shot{suffix}_seed{draw.seed}"], draw.seed, make_job)
        note(f"{run.folder}: mAP {run.metrics['AP']:.1f}")
        return run

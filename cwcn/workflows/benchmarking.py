"""Recipes x shots x seeds in one table. Finished cells are kept, so it can be stopped and continued."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..config import add_cwcn_config
from ..core.config import Overrides, as_mapping, load_config, recipe_path
from ..core.console import note
from ..core.errors import require
from ..core.files import PathLike, claim_outputs, write_file, write_json
from ..core.images import rescale, to_rgb
from ..core.report import Report, embed_2d, spread, text_table
from ..core.runs import REPORT, Run
from ..data.reading import read_dataset
from ..data.records import Dataset, corner_array
from ..data.shots import draw_by_class, draw_shots
from ..deploy.detector import pad_to_grid
from ..modeling.inference import box_features
from .building import load_model
from .loading import TASK
from .training import train_config

SUMMARY, TABLE = "benchmark.json", "table.md"
EMBEDDED_IMAGES = 200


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
    overrides: Overrides = None,
) -> str:
    """Returns the main table.

    `data` is a pool to draw from, or the path of saved draws with {shots} and {seed} in it. A recipe may carry
    its own overrides, as in "default MODEL.PROSL.LOSS none". `single_scene` adds the models that Gap_AP needs.
    """
    folder = Path(out)
    claim_outputs(folder, [TABLE, REPORT], overwrite=(folder / SUMMARY).exists())
    saved = "{" in str(data)
    require(not (saved and single_scene), "--single-scene draws its own shots; give a pool as DATA")
    pool, tested = None if saved else read_dataset(data, images), read_dataset(test, images, purpose="test")

    def train_cell(recipe: str, cell: str, seed: int, support: Dataset, scene: str = "") -> Run:
        (name, *own), scored = recipe.split(), _in_scene(tested, scene)
        place = folder / "runs" / _plain(recipe) / _plain(f"{cell}_seed{seed}")
        settings = as_mapping(overrides) | as_mapping(own) | {"SEED": seed, "OUTPUT_DIR": place}
        cfg = load_config(add_cwcn_config, recipe_path(TASK, name), settings)
        run = train_config(cfg, support, scored, settings, resume=True, overwrite=False)
        same_test = run.metrics.get("test_data") == scored.digest
        require(same_test, f"{place} was scored on other test data; choose another --out")
        note(f"{place}: mAP {run.metrics['AP']:.1f}")
        return run

    # Everything is drawn first, so that a draw that cannot be made is known before hours of training.
    supports, scene_supports = {}, {}
    for count, seed in itertools.product(shots, seeds):
        if pool is None:
            path = str(data).replace("{shots}", str(count)).replace("{seed}", str(seed))
            supports[count, seed] = read_dataset(path, images)
            continue
        supports[count, seed] = replace(pool, records=draw_shots(pool.records, count, seed, all_boxes))
        if single_scene:
            _in_scene(tested, single_scene)
            scene_supports[count, seed] = _equal_draws(pool, single_scene, count, seed, all_boxes)
    rows = []
    for recipe, count in itertools.product(recipes, shots):
        runs = [train_cell(recipe, f"{count}_shot", seed, supports[count, seed]) for seed in seeds]
        row: dict[str, Any] = {"recipe": recipe, "shots": count, "seeds": list(seeds)}
        row["runs"] = [run.metrics for run in runs]
        for seed, run in zip(seeds, runs, strict=True) if single_scene else ():
            one_scene, mixed = scene_supports[count, seed]
            alone = train_cell(recipe, f"{count}_shot_{single_scene}", seed, one_scene, str(single_scene))
            if len(mixed.records) < len(supports[count, seed].records):
                run = train_cell(recipe, f"{count}_shot_as_many_as_{single_scene}", seed, mixed)
            one, many = alone.metrics["AP"], run.metrics["AP"]
            gap = {"gap_images": len(mixed.records), "single_scene_AP": one, "mixed_AP": many, "Gap_AP": one - many}
            for key, value in gap.items():
                row.setdefault(key, []).append(value)
        rows.append((row, runs[0]))
        write_json(folder / SUMMARY, [row for row, _ in rows])
    return _write_report(folder, rows, tested)


def _plain(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name)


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


def _write_report(folder: Path, rows: list[tuple[dict[str, Any], Run]], tested: Dataset) -> str:
    def table(header: list[str], cells: Any) -> tuple[list[str], list[list[Any]]]:
        return ["Recipe", "Shots", *header], [[row["recipe"], row["shots"], *cells(row)] for row, _ in rows]

    columns = {"AP": "mAP", "AP50": "AP50", "APs": "APs", "APm": "APm", "APl": "APl"}
    columns |= {"training_seconds": "Training, s", "images_per_second": "Images/s"}
    tables = {
        "Results": table(list(columns.values()), lambda row: [spread(run[k] for run in row["runs"]) for k in columns])
    }
    if "Gap_AP" in rows[0][0]:
        tables["Gap_AP: one scene less mixed scenes"] = table(
            ["Training images", "One scene", "Mixed", "Gap_AP"],
            lambda row: [min(row["gap_images"]), *(spread(row[k]) for k in ("single_scene_AP", "mixed_AP", "Gap_AP"))],
        )
    for title, key in (("AP by class", "AP_by_class"), ("AP by scene", "AP_by_scene")):
        if names := list(rows[0][0]["runs"][0][key]):
            tables[title] = table(
                names, lambda row, k=key, n=names: [spread(run[k][x] for run in row["runs"]) for x in n]
            )
    best = max((row for row, _ in rows), key=lambda row: sum(run["AP"] for run in row["runs"]))
    answer = f"Best: {best['recipe']} at {best['shots']} shot(s), mAP {spread(run['AP'] for run in best['runs'])}."
    report = Report(
        f"Benchmark on {tested.source}", answer, f"Mean ± standard deviation over the seeds {best['seeds']}."
    )
    for title, (header, cells) in tables.items():
        report.table(title, header, cells)
    for recipe, run in {row["recipe"]: run for row, run in rows}.items():
        _add_embedding(report, recipe, run, tested)
    write_file(
        folder / TABLE, "\n\n".join(f"{title}\n\n{text_table(*parts)}" for title, parts in tables.items()) + "\n"
    )
    write_file(folder / REPORT, report.html())
    return text_table(*tables["Results"])


def _add_embedding(report: Report, recipe: str, run: Run, tested: Dataset) -> None:
    cfg, model = load_model(run)
    records = [record for record in tested.records if record.defects]
    records = [records[index] for index in np.random.default_rng(0).permutation(len(records))[:EMBEDDED_IMAGES]]
    features = []
    for record in records:
        image = to_rgb(rescale(record.pixels(), cfg.INPUT.SCALE), cfg.INPUT.WHITE_LEVEL)
        features.append(box_features(model, pad_to_grid(image), corner_array(record.defects) * cfg.INPUT.SCALE))
    boxes = [(box.label, record.scene) for record in records for box in record.defects]
    if len(boxes) > 4:
        labels, scenes = zip(*boxes, strict=True)
        note_text = f"Average-pooled features of labelled test boxes, from {run.folder}. Colour: class. Marker: scene."
        report.scatter(
            f"t-SNE of ROI features: {recipe}", embed_2d(np.concatenate(features)), labels, scenes, note_text
        )

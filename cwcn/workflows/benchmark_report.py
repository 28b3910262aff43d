"""The detection benchmark's tables and figures."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ..core.engine.benchmark_cache import BenchmarkCache
from ..core.io.images import rescale, to_rgb
from ..core.reporting.report import Report, embed_2d, spread, text_table
from ..core.runs.folder import Run
from ..data.records import Dataset, corner_array
from ..deploy.detector import pad_to_grid
from ..modeling.inference import box_features
from ..networks import load_model

Row = dict[str, Any]  # a recipe at one number of shots; its lists have an entry for each seed
Table = tuple[list[str], list[list[Any]]]

TABLE = "table.md"
EMBEDDED_IMAGES = 200
_COLUMNS = {
    **{"AP": "mAP", "AP50": "AP50", "APs": "APs", "APm": "APm", "APl": "APl"},
    **{"training_seconds": "Training, s", "images_per_second": "Images/s"},
}


def write_report(cache: BenchmarkCache, rows: Sequence[Row], embedded: dict[str, Run], tested: Dataset) -> str:
    """Returns the main table. `embedded` has the run of each recipe whose features are drawn."""
    best = max(rows, key=lambda row: fmean(_over_seeds(row, "AP")))
    answer = f"Best: {best['recipe']} at {best['shots']} shot(s), mAP {spread(_over_seeds(best, 'AP'))}."
    report = Report(
        f"Benchmark on {tested.source}", answer, f"Mean ± standard deviation over the seeds {best['seeds']}."
    )
    tables = _tables(rows)
    for title, table in tables.items():
        report.table(title, *table)
    for recipe, run in embedded.items():
        _add_embedding(report, recipe, run, tested)
    cache.write_report("\n".join(f"{title}\n\n{text_table(*table)}\n" for title, table in tables.items()), report)
    return text_table(*tables["Results"])


def _over_seeds(row: Row, key: str) -> list[Any]:
    return [metrics[key] for metrics in row["runs"]]


def _tables(rows: Sequence[Row]) -> dict[str, Table]:
    def table(header: Sequence[str], cells: Callable[[Row], list[Any]]) -> Table:
        return ["Recipe", "Shots", *header], [[row["recipe"], row["shots"], *cells(row)] for row in rows]

    def by_name(key: str) -> Table:
        names = list(rows[0]["runs"][0][key])
        return table(names, lambda row: [spread(aps[name] for aps in _over_seeds(row, key)) for name in names])

    def change(row: Row) -> list[str]:
        """Seed by seed, since the draws differ more than most recipes do."""
        first = next(other for other in rows if other["shots"] == row["shots"])
        return ["" if row is first else spread(np.subtract(_over_seeds(row, "AP"), _over_seeds(first, "AP")))]

    def gap(row: Row) -> list[Any]:
        return [min(row["gap_images"]), *(spread(row[key]) for key in ("single_scene_AP", "mixed_AP", "Gap_AP"))]

    tables = {"Results": table([*_COLUMNS.values()], lambda row: [spread(_over_seeds(row, key)) for key in _COLUMNS])}
    if rows[-1]["recipe"] != rows[0]["recipe"]:
        tables[f"Against {rows[0]['recipe']}, paired by seed"] = table(["Change in mAP"], change)
    if "Gap_AP" in rows[0]:
        tables["Gap_AP: one scene less mixed scenes"] = table(["Training images", "One scene", "Mixed", "Gap_AP"], gap)
    for title, key in (("AP by class", "AP_by_class"), ("AP by scene", "AP_by_scene")):
        if rows[0]["runs"][0][key]:
            tables[title] = by_name(key)
    return tables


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

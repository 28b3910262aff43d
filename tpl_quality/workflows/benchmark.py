"""The paper's tables and figures, as means and deviations over seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cwcn.core.engine.benchmark_cache import BenchmarkCache
from cwcn.core.engine.config import Overrides, as_mapping
from cwcn.core.errors import require, require_choice
from cwcn.core.io.files import PathLike
from cwcn.core.reporting.report import Report, embed_2d, spread, text_table
from cwcn.core.runs.folder import Run, refuse_shared_images

from ..config import NOVELTY_METHODS
from ..data.folders import Example, class_counts, read_class_folders, require_known
from ..data.sample import bounded
from ..modeling.patch_memory import remembering_patches
from .adapt import METHODS as ADAPT_METHODS
from .benchmark_experiments import MIXTURE, Experiments, embed
from .novelty import NoveltyChecker

TABLES = "tables.md"
PARTS = ("train", "novelty", "add-class", "add-class-baseline", "adapt")
EMBEDDED_A_CLASS = 60


@remembering_patches()
def benchmark(
    data: PathLike,
    *,
    out: PathLike,
    target: PathLike | None = None,
    parts: Sequence[str] | None = None,
    held_out: Sequence[str] | None = None,
    seeds: Sequence[int] = (0, 1, 2),
    shots: Sequence[int] = (5, 10, 15, 20),
    adapt_shots: Sequence[int] = (1, 2, 3, 4, 5),
    recipe: PathLike = "default",
    overrides: Overrides = None,
) -> str:
    """`data` and `target` each hold train/ and test/, with class folders inside. Returns the tables as Markdown.

    Finished runs below `out` are reused, so run it again to go on or to widen it. The tables show what was asked for.
    """
    cache = BenchmarkCache(out, TABLES)
    parts = parts or [part for part in PARTS if target or part != "adapt"]
    for part in parts:
        require_choice("a part of the benchmark", part, PARTS)
    require(target or "adapt" not in parts, "the adapt part needs --target DIR")
    train, test = _read_domain(data)
    classes = list(class_counts(train))
    for name in held_out or ():
        require_choice("a held-out class", name, classes)
    require(len(classes) > 2 or set(parts) <= {"train", "adapt"}, "holding a class out takes at least three classes")
    book = _Book(Experiments(cache, train, test, recipe, as_mapping(overrides)), seeds, str(data))
    if "train" in parts:
        book.training()
    if "novelty" in parts:
        book.novelty(held_out or classes)
    if {"add-class", "add-class-baseline"} & set(parts):
        book.adding(held_out or classes, shots, "add-class-baseline" in parts)
    if target and "adapt" in parts:
        book.adapting(*_read_domain(target), adapt_shots)
    cache.write_summary(book.results)
    cache.write_report("\n\n".join(book.tables) + "\n", book.report)
    return "\n\n".join(book.tables)


def _read_domain(folder: PathLike) -> tuple[list[Example], list[Example]]:
    train, test = (read_class_folders(Path(folder, split)) for split in ("train", "test"))
    require(len(class_counts(test)) > 1, f"{Path(folder, 'test')} needs images of at least two classes")
    require_known(test, list(class_counts(train)), Path(folder, "test"))
    refuse_shared_images((example.facts.digest for example in train), ((e.name, e.facts.digest) for e in test))
    return train, test


class _Book:
    """Runs each part, and gathers its raw results, its tables and its figures. Figures show the first seed."""

    def __init__(self, experiments: Experiments, seeds: Sequence[int], name: str) -> None:
        self.experiments, self.seeds = experiments, seeds
        self.results: dict[str, Any] = {"seeds": list(seeds)}
        self.tables: list[str] = []
        self.report = Report(f"Benchmark on {name}", f"Means ± standard deviations over the seeds {list(seeds)}, in %.")

    def _table(self, title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        self.tables.append(f"{title}\n\n{text_table(header, rows)}")
        self.report.table(title, header, rows)

    def _confusion(self, title: str, metrics: dict[str, Any]) -> None:
        self.report.confusion(title, metrics["classes"], metrics["classes"], metrics["confusion"])

    def _tsne(self, title: str, run: Run, domains: dict[str, list[Example]]) -> None:
        shown = [(name, e) for name, examples in domains.items() for e in bounded(examples, EMBEDDED_A_CLASS, 0)]
        points = embed_2d(embed(run, [example for _, example in shown]))
        self.report.scatter(
            title, points, [str(e.label) for _, e in shown], [name for name, _ in shown], "z of test images."
        )

    def training(self) -> None:
        runs = [self.experiments.base(seed) for seed in self.seeds]
        scores = self.results["train"] = [self.experiments.score(run) for run in runs]
        recalls = list(scores[0]["recall"])
        row = [spread(score[key] for score in scores) for key in ("balanced_accuracy", "accuracy", "calibration_error")]
        row += [spread(score["recall"][name] for score in scores) for name in recalls]
        header = ["Balanced accuracy", "Accuracy", "Calibration error", *(f"Recall: {name}" for name in recalls)]
        self._table("Training on every class", header, [row])
        self._confusion("Training on every class", scores[0])

    def novelty(self, held_out: Sequence[str]) -> None:
        experiments, columns = self.experiments, [*class_counts(self.experiments.test), MIXTURE]
        results = self.results["novelty"] = {
            method: {new: [experiments.flag_rates(seed, new, method) for seed in self.seeds] for new in held_out}
            for method in NOVELTY_METHODS
        }
        for method, by_class in results.items():
            rows = [
                [new, *(spread(seed[name] for seed in rates) for name in columns)] for new, rates in by_class.items()
            ]
            self._table(
                f"Table 2: batches of {experiments.batch_size} called new, {method} method",
                ["New class", *columns],
                rows,
            )
        labels = np.array([example.label for example in experiments.test])
        for new in held_out:
            run = experiments.base(self.seeds[0], new)
            vote = NoveltyChecker(run, "paper").test
            axis = vote.project(embed(run, experiments.test))[:, 0]
            with self.report.chart(f"LDA projection, with {new} unknown", "first LDA axis", "test images") as axes:
                for name in columns[:-1]:
                    axes.hist(axis[labels == name], np.histogram_bin_edges(axis, 40), alpha=0.55, label=f" {name}")
            with self.report.chart(
                f"Vote calibration, with {new} unknown", "vote threshold", "known batches flagged, %"
            ) as axes:
                size, unusual = (
                    experiments.batch_size,
                    vote.score(embed(run, experiments.test))[labels != new] > vote.threshold,
                )
                axes.plot(100 * vote.false_alarms(size), marker="o", label="training images")
                axes.plot(100 * vote.false_alarms(size, float(unusual.mean())), marker="x", label="test images")

    def adding(self, held_out: Sequence[str], shots: Sequence[int], with_baseline: bool) -> None:
        experiments, rows = self.experiments, []
        makers = {"add-class": experiments.add_class} | (
            {"baseline": experiments.add_class_baseline} if with_baseline else {}
        )
        results = self.results["add_class"] = {}
        for new in held_out:
            results[new] = {
                name: {count: [experiments.score(make(seed, new, count)) for seed in self.seeds] for count in shots}
                for name, make in makers.items()
            }
            with self.report.chart(f"Accuracy against shots, adding {new}", "shots", "balanced accuracy, %") as axes:
                for name, by_shots in results[new].items():
                    values = np.array(
                        [[score["balanced_accuracy"] for score in scores] for scores in by_shots.values()]
                    )
                    axes.errorbar(list(by_shots), values.mean(1), values.std(1), marker="o", capsize=3, label=name)
                    for count, scores in by_shots.items():
                        cells = [spread(score[key] for score in scores) for key in ("balanced_accuracy", "accuracy")]
                        rows.append([new, count, name, *cells, spread(score["recall"].get(new) for score in scores)])
            after = experiments.add_class(self.seeds[0], new, max(shots))
            self._confusion(f"After adding {new} from {max(shots)} images", experiments.score(after))
            for moment, run in (("before", experiments.base(self.seeds[0], new)), ("after", after)):
                self._tsne(f"t-SNE {moment} adding {new}", run, {"": experiments.test})
        self._table(
            "Adding a class", ["New class", "Shots", "Method", "Balanced accuracy", "Accuracy", "Its recall"], rows
        )

    def adapting(self, pool: list[Example], test: list[Example], shots: Sequence[int]) -> None:
        experiments, rows = self.experiments, []
        results = self.results["adapt"] = {}
        for count in shots:
            runs = [experiments.adapt(seed, pool, count) for seed in self.seeds]
            scores = results[count] = {
                method: [
                    {"target": experiments.score(each[method], test), "source": experiments.score(each[method])}
                    for each in runs
                ]
                for method in ADAPT_METHODS
            }
            for method, title in ADAPT_METHODS.items():
                cells = [
                    spread(s[domain]["balanced_accuracy"] for s in scores[method]) for domain in ("target", "source")
                ]
                pairs = zip(scores["dann"], scores[method], strict=True)
                lead = [a["target"]["balanced_accuracy"] - b["target"]["balanced_accuracy"] for a, b in pairs]
                accuracy = spread(s["target"]["accuracy"] for s in scores[method])
                rows.append([count, title, *cells, accuracy, "" if method == "dann" else spread(lead)])
        header = ["Shots", "Method", "Target, balanced", "Source, balanced", "Target accuracy", "DANN's lead, paired"]
        self._table("Table 3: adapting to the target", header, rows)
        for domain in ("source", "target"):
            self._confusion(f"DANN at {shots[-1]} shots: {domain}", scores["dann"][0][domain])
        self._tsne(
            f"t-SNE after DANN at {shots[-1]} shots", runs[0]["dann"], {"source": experiments.test, "target": test}
        )

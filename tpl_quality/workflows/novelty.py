"""Asking whether batches hold a class that a run does not know."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cwcn.core.errors import require, require_choice
from cwcn.core.io.files import PathLike, as_paths, json_text
from cwcn.core.io.images import ImageLike, WhiteLevel, find_images, image_name, read_image, to_display
from cwcn.core.io.masks import without_masks
from cwcn.core.io.outputs import Output, claim_folder, write_files
from cwcn.core.novelty.batch_mean import BatchMeanTest
from cwcn.core.novelty.outcome import Outcome
from cwcn.core.reporting.report import REPORT, REPORT_OUTPUT, Report
from cwcn.core.runs.folder import Run
from cwcn.core.runs.header import read_settings
from cwcn.core.runtime.torch_network import TorchNetwork

from ..config import FALSE_ALARM_RATE, NOVELTY_METHODS
from ..deploy.batches import run_prepared
from ..deploy.grader import TASK, GraderSettings
from ..modeling.grading import EmbeddingNetwork
from ..networks import load_model
from ..novelty.known_images import NoveltyReference

RESULTS = "novelty.json"
MOST_UNUSUAL = 5
NEW, KNOWN, CANNOT_TELL = "new", "known", "cannot tell"
_IN_WORDS = {NEW: "NEW: unlike the known classes", KNOWN: "no sign of a new class", CANNOT_TELL: CANNOT_TELL}


class NoveltyChecker:
    """A run's novelty test, loaded once for any number of batches."""

    def __init__(self, run: Run, method: str | None = None, false_alarm_rate: float | None = None) -> None:
        cfg, model = load_model(run)
        novelty, reference = cfg.QUALITY.NOVELTY, NoveltyReference.open(cfg, model, run)
        self.method = method or novelty.METHOD
        self.false_alarm_rate = novelty.FALSE_ALARM_RATE if false_alarm_rate is None else false_alarm_rate
        self.caveat = run.metrics.get("novelty_caveat", "")
        FALSE_ALARM_RATE.check("the false-alarm rate", self.false_alarm_rate)
        require_choice("--method", self.method, NOVELTY_METHODS)
        self.settings, arrays = read_settings(GraderSettings, run.manifest, run.folder), reference.arrays
        self.test: Any
        if self.method == "paper":
            from ..novelty.paper import VoteTest  # scikit-learn takes a second to import

            require(len(arrays["z"]) > len(run.classes), "the paper's method needs more than one image a class")
            self.network, self.output = TorchNetwork(EmbeddingNetwork(model)), "z"
            self.test = VoteTest(arrays["z"], arrays["z_labels"], self.false_alarm_rate)
        else:
            self.network, self.output = reference.network, "features"
            self.test = BatchMeanTest(
                arrays, reference.group_names(run.classes), novelty.RUN_LENGTH, self.false_alarm_rate
            )

    def features(self, images: Sequence[ImageLike]) -> np.ndarray:
        prepared = (self.settings.prepare(read_image(image), image_name(image)) for image in images)
        return run_prepared(self.network, prepared)[self.output]

    def check(self, batch: ImageLike | Sequence[ImageLike]) -> dict[str, Any]:
        """`batch` is a folder, one image, or a list of files, PIL images or arrays."""
        images: Sequence[ImageLike]
        if isinstance(batch, str | os.PathLike):
            images = without_masks(find_images([batch]), Path(batch)) if Path(batch).is_dir() else [Path(batch)]
        else:
            images = batch if isinstance(batch, Sequence) else [batch]
        require(len(images), "the batch holds no images")
        outcome: Outcome = self.test(self.features(images))
        names = [str(image) if isinstance(image, str | Path) else str(index) for index, image in enumerate(images)]
        caveat = outcome.caveat or self.caveat
        # The paper's method keeps its vote, with its caveat: it is there to be compared.
        answer = CANNOT_TELL if caveat and self.method != "paper" else NEW if outcome.is_new else KNOWN
        return {
            "batch": str(batch) if isinstance(batch, str | Path) else None,
            "answer": answer,
            "is_new": answer == NEW,
            "p_value": round(outcome.p_value, 6),
            "images": len(images),
            "method": self.method,
            "false_alarm_rate": self.false_alarm_rate,
            "rate_promised": not caveat,
            "caveat": caveat,
            **outcome.details,
            "most_unusual": [names[index] for index in np.argsort(-outcome.scores, kind="stable")[:MOST_UNUSUAL]],
            "scores": {name: round(float(score), 3) for name, score in zip(names, outcome.scores, strict=True)},
        }


def load_novelty(run: PathLike, method: str | None = None, false_alarm_rate: float | None = None) -> NoveltyChecker:
    require(Path(run).suffix.lower() != ".onnx", "the novelty test needs the run folder, not an exported file")
    return NoveltyChecker(Run.open(run, TASK), method, false_alarm_rate)


def check_batches(
    run: PathLike,
    batches: PathLike | Sequence[PathLike],
    *,
    method: str | None = None,
    false_alarm_rate: float | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """One result for each folder, in order. With `out`, also write novelty.json and report.html."""
    folder = claim_folder(out, (REPORT_OUTPUT, Output(RESULTS, rb'"is_new"')), overwrite) if out else None
    given = [batches] if isinstance(batches, str | Path) else batches
    for path in as_paths(batches):
        require(path.exists(), f"{path}: no such folder; check the path")
    checker = load_novelty(run, method, false_alarm_rate)
    results = [checker.check(batch) for batch in given]  # type: ignore[union-attr]
    if folder:
        report = _report(run, results, checker.settings.white_level)
        write_files(folder, {RESULTS: json_text(results), REPORT: report.html()})
    return results


def describe(result: dict[str, Any]) -> str:
    answer = _IN_WORDS[result["answer"]]
    line = f"{result['batch']}: {answer} (p = {result['p_value']:.3g}, {result['images']} images)"
    line += f"\n  most unusual: {', '.join(Path(name).name for name in result['most_unusual'][:3])}"
    return line + (f"\n  caution: {result['caveat']}" if result["caveat"] else "")


def _report(run: PathLike, results: list[dict[str, Any]], white_level: WhiteLevel) -> Report:
    caveats = sorted({f"Caution: {result['caveat']}." for result in results if result["caveat"]})
    answer = f"{sum(result['is_new'] for result in results)} of {len(results)} batch(es) look like a new class."
    if undecided := sum(result["answer"] == CANNOT_TELL for result in results):
        answer += f" For {undecided}, the run cannot tell."
    rule = f"A batch is new when its p-value is at most {results[0]['false_alarm_rate']:g}."
    report = Report(f"Novelty test with {run}", answer, rule, *caveats)
    rows = [[r["batch"], "NEW" if r["is_new"] else r["answer"], f"{r['p_value']:.3g}", r["images"]] for r in results]
    report.table("Batches", ["Batch", "Result", "p-value", "Images"], rows)
    with report.chart("Scores of single images", "share of the batch", "score", "Higher is more unusual.") as axes:
        for result in results[:10]:
            scores = sorted(result["scores"].values())
            axes.plot(np.linspace(0, 1, len(scores)), scores, marker=".", label=f" {Path(result['batch']).name}")
    for result in sorted(results, key=lambda result: result["p_value"])[:10]:
        pictures = [
            (to_display(read_image(name), white_level), f"{result['scores'][name]:.2f}: {Path(name).name}")
            for name in result["most_unusual"]
        ]
        report.gallery(f"Most unusual in {result['batch']}", pictures)
    return report

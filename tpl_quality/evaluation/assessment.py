"""A classifier's metrics and its report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cwcn.core.io.images import to_display
from cwcn.core.reporting.drawing import draw_heat
from cwcn.core.reporting.rates import describe_rate, rate
from cwcn.core.reporting.report import Report

from ..data.folders import Example, digest_of
from ..deploy.batches import in_batches, prepare_all
from ..deploy.grader import Grade, Grader

PICTURES_SHOWN = 12
CONFIDENCE_BINS = 5
NOT_TESTED = "Not tested yet: score it with `tpl-quality evaluate`."
SCORED_ON_CALIBRATION = "The scores are from the run's own calibration images, which are few; test on others."


def summarise(metrics: dict[str, Any]) -> list[str]:
    recalls = ", ".join(f"{name} {recall:.0f}%" for name, recall in metrics["recall"].items())
    absent = ", ".join(name for name in metrics["classes"] if name not in metrics["recall"])
    if metrics["balanced_accuracy"] is None:
        headline = f"The accuracy is unknown: the {metrics['images']} scored images hold no {absent}."
    else:
        headline = (
            f"Balanced accuracy {metrics['balanced_accuracy']:.1f}%, accuracy {metrics['accuracy']:.1f}%, "
            f"on {metrics['images']} images" + (f" that hold no {absent}." if absent else ".")
        )
    lines = [headline, f"Recall: {recalls}. {metrics['review_share']:.0f}% go to REVIEW."]
    if metrics["miss"] and metrics["false_reject"]:
        lines.append(f"Bad parts passed as OK: {describe_rate(metrics['miss'])}.")
        lines.append(f"Good parts called NG: {describe_rate(metrics['false_reject'])}.")
    return lines


def recall_table(change: dict[str, dict[str, float | None]]) -> tuple[list[str], list[list[Any]]]:
    return ["Class", "Recall before, %", "Recall after, %"], [
        [name, *recall.values()] for name, recall in change.items()
    ]


@dataclass
class Assessment:
    grader: Grader
    examples: Sequence[Example]
    grades: list[Grade]
    fewest_classes: int = 2  # that the images must show, for a balanced accuracy

    @classmethod
    def of(cls, grader: Grader, examples: Sequence[Example], fewest_classes: int = 2) -> "Assessment":
        batches = in_batches(prepare_all(grader.settings, examples))
        return cls(grader, examples, [grade for batch in batches for grade in grader.grades(batch)], fewest_classes)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Accuracies and recalls are on the 0-100 scale."""
        settings = self.grader.settings
        classes, confusion = settings.classes, np.zeros((len(settings.classes),) * 2, int)
        for example, grade in zip(self.examples, self.grades, strict=True):
            confusion[classes.index(str(example.label)), classes.index(grade.label)] += 1
        totals = confusion.sum(1)
        recall = {name: 100 * float(confusion[k, k] / totals[k]) for k, name in enumerate(classes) if totals[k]}
        good = np.array([example.label in settings.good_classes for example in self.examples])
        verdicts = np.array([grade.verdict for grade in self.grades])
        balanced = round(float(np.mean(list(recall.values()))), 2)
        return {
            "balanced_accuracy": balanced if len(recall) >= self.fewest_classes else None,
            "accuracy": round(100 * float(confusion.trace() / totals.sum()), 2),
            "recall": {name: round(value, 2) for name, value in recall.items()},
            "calibration_error": round(sum(n * abs(said - was) for said, was, n in self._bins()) / len(good), 2),
            "review_share": round(100 * float((verdicts == "REVIEW").mean()), 2),
            "miss": rate(int((verdicts[~good] == "OK").sum()), int((~good).sum())),
            "false_reject": rate(int((verdicts[good] == "NG").sum()), int(good.sum())),
            "classes": classes,
            "confusion": confusion.tolist(),
            "images": len(self.examples),
            "test_data": digest_of(self.examples),
        }

    def _bins(self) -> list[tuple[float, float, int]]:
        """(mean confidence, accuracy, count) in bins of equal size."""
        pairs = np.array([(g.confidence, g.label == e.label) for g, e in zip(self.grades, self.examples, strict=True)])
        bins = np.array_split(pairs[pairs[:, 0].argsort(kind="stable")], min(CONFIDENCE_BINS, len(pairs)))
        return [(100 * float(part[:, 0].mean()), 100 * float(part[:, 1].mean()), len(part)) for part in bins]

    def report(self, title: str, *remarks: str) -> Report:
        first, *rest = summarise(self.metrics)
        report = Report(title, first, self.grader.describe(), *remarks, *rest)
        self.add_to(report)
        return report

    def add_to(self, report: Report) -> None:
        metrics, rows = self.metrics, []
        for name, recall in metrics["recall"].items():
            verdicts = [g.verdict for g, e in zip(self.grades, self.examples, strict=True) if e.label == name]
            rows.append([name, len(verdicts), recall, *map(verdicts.count, ("OK", "REVIEW", "NG"))])
        report.table("By class", ["Class", "Images", "Recall, %", "OK", "REVIEW", "NG"], rows)
        report.confusion("Confusion matrix", metrics["classes"], metrics["classes"], metrics["confusion"])
        note = "On the diagonal, a confidence of 80% is right 80% of the time."
        if not self.grader.settings.calibrated:
            note = "The confidence is uncalibrated."
        with report.chart("Confidence against accuracy", "confidence, %", "right, %", note) as axes:
            axes.plot([0, 100], [0, 100], color="0.8")
            axes.plot(*np.array(self._bins())[:, :2].T, marker="o")
        report.gallery(
            "Most confident mistakes", self._mistakes(), "Colour marks the evidence for the predicted class."
        )

    def _mistakes(self) -> Iterator[tuple[np.ndarray, str]]:
        wrong = [(g, e) for g, e in zip(self.grades, self.examples, strict=True) if g.label != e.label]
        for grade, example in sorted(wrong, key=lambda pair: -pair[0].confidence)[:PICTURES_SHOWN]:
            pixels = example.pixels()
            picture = to_display(pixels, self.grader.settings.white_level)
            if self.grader.can_explain:
                picture = draw_heat(picture, self.grader.heat_map(pixels, grade.label))
            name = example.name.replace("\\", "/").rpartition("/")[2]
            yield picture, f"{example.label}, called {grade.label} ({grade.confidence:.0%}): {name}"

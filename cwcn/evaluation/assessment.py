"""A detector's predictions on labelled data, with their metrics and their report."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.console import progress_bar
from ..core.errors import UserError
from ..core.io.images import to_display
from ..core.io.threads import map_ahead
from ..core.reporting.drawing import class_colour, crop_around
from ..core.reporting.report import Report, cell_text
from ..data.records import Dataset, Record
from ..deploy.detector import Detector
from ..deploy.settings import DetectorSettings
from ..deploy.verdicts import Prediction, judge
from .coco import average_precision
from .mistakes import Mistake, find_mistakes
from .operating_point import PartScores, describe_rates, part_rates, score_parts

PICTURES_SHOWN = 12
UNCALIBRATED = "The thresholds are uncalibrated: set them on held-out parts with `cwcn calibrate`."


def predict_records(detector: Detector, records: Sequence[Record], label: str = "predicting") -> list[Prediction]:
    predictions = []
    for record, pixels in progress_bar(map_ahead(Record.pixels, records), label, total=len(records)):
        if isinstance(pixels, UserError):
            raise pixels
        predictions.append(detector.predict_pixels(pixels, record.path))
    return predictions


def summarise(metrics: dict[str, Any]) -> list[str]:
    """The result in a few sentences."""
    lines = describe_rates(metrics["parts"])
    if metrics["AP"] is not None:
        lines.append(
            f"mAP {cell_text(metrics['AP'])}, AP50 {cell_text(metrics['AP50'])} on {metrics['images']} images."
        )
    if metrics["calibration_images"]:
        lines.append(
            f"{metrics['calibration_images']} of these images set the thresholds, so they are no independent test."
        )
    if metrics["unknown_classes"]:
        lines.append(f"The model was not trained on {', '.join(metrics['unknown_classes'])}; these count as AP 0.")
    return lines if metrics["calibrated"] else [*lines, UNCALIBRATED]


@dataclass
class Assessment:
    dataset: Dataset
    settings: DetectorSettings
    predictions: list[Prediction]
    seconds: float

    @classmethod
    def of(cls, detector: Detector, dataset: Dataset) -> "Assessment":
        start = time.perf_counter()
        predictions = predict_records(detector, dataset.records)
        return cls(dataset, detector.settings, predictions, time.perf_counter() - start)

    def under(self, settings: DetectorSettings) -> "Assessment":
        """The same findings, judged by other thresholds."""
        predictions = [judge(prediction.findings, settings) for prediction in self.predictions]
        return Assessment(self.dataset, settings, predictions, self.seconds)

    @cached_property
    def parts(self) -> PartScores:
        return score_parts(self.dataset.records, [prediction.score for prediction in self.predictions])

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return {
            **average_precision(self.dataset.records, self.predictions),
            "parts": part_rates(self.parts, self.settings.review_threshold, self.settings.ng_threshold),
            "calibrated": self.settings.calibrated,
            "unknown_classes": sorted(set(self.dataset.classes) - set(self.settings.classes)),
            "calibration_images": len(
                {r.facts.digest for r in self.dataset.records} & set(self.settings.calibration_images)
            ),
            "test_data": self.dataset.digest,
            "images": len(self.predictions),
            "images_per_second": round(len(self.predictions) / self.seconds, 2),
        }

    def report(self, title: str, *remarks: str) -> Report:
        metrics, records = self.metrics, self.dataset.records
        counts = [
            f"{measured['count']} of {measured['of']} {what}"
            for key, what in (("miss", "bad parts got through"), ("false_reject", "good parts were rejected"))
            if (measured := metrics["parts"][key])
        ]
        if reviewed := sum(prediction.verdict == "REVIEW" for prediction in self.predictions):
            counts.append(f"{reviewed} of {len(records)} images need a person's review")
        report = Report(title, "; ".join(counts) + ".", *remarks, *summarise(metrics))
        header = ["Images", "OK", "REVIEW", "NG"]
        rows = [
            [name, *self._verdicts([name in record.labels for record in records]), ap, metrics["AP50_by_class"][name]]
            for name, ap in metrics["AP_by_class"].items()
        ]
        rows.append(["(good parts)", *self._verdicts([not record.boxes for record in records]), None, None])
        report.table("By class", ["Class", *header, "AP", "AP50"], rows)
        rows = [
            [scene, *self._verdicts([record.scene == scene for record in records]), ap]
            for scene, ap in metrics["AP_by_scene"].items()
        ]
        report.table("By scene", ["Scene", *header, "AP"], rows)
        self._add_curves(report)
        classes = sorted({*self.settings.classes, *self.dataset.classes})
        confusion, misses, false_alarms = find_mistakes(records, self.predictions, classes)
        note = "Boxes that reach the review threshold, matched to the labels at IoU 0.3."
        report.confusion("Confusion matrix", [*classes, "(no defect)"], [*classes, "(missed)"], confusion, note)
        report.gallery("Worst misses", self._crops(misses, 2), "Labelled defects, with the best score found there.")
        report.gallery(
            "Worst false alarms", self._crops(false_alarms, 0), "The highest scores where nothing is labelled."
        )
        return report

    def _verdicts(self, chosen: list[bool]) -> list[int]:
        verdicts = [prediction.verdict for prediction, take in zip(self.predictions, chosen, strict=True) if take]
        return [len(verdicts), *map(verdicts.count, ("OK", "REVIEW", "NG"))]

    def _add_curves(self, report: Report) -> None:
        bad, good = self.parts
        thresholds = np.linspace(0, 1, 201)
        note = "A part counts once, by its worst photograph. The grey band is REVIEW."
        with report.chart("What another threshold would do", "threshold", "% of parts", note) as axes:
            if len(bad):
                axes.plot(thresholds, 100 * (bad < thresholds[:, None]).mean(1), label="bad parts passed")
            if len(good):
                axes.plot(thresholds, 100 * (good >= thresholds[:, None]).mean(1), label="good parts rejected")
            axes.axvspan(self.settings.review_threshold, self.settings.ng_threshold, color="0.85")
        if self.dataset.classes:
            with report.chart("Precision and recall of boxes at IoU 0.5", "recall", "precision") as axes:
                for name, precision in self.metrics["precision_by_recall"].items():
                    axes.plot(np.linspace(0, 1, len(precision)), precision, label=f" {name}")

    def _crops(self, mistakes: list[Mistake], colour: int) -> Iterator[tuple[np.ndarray, str]]:
        for record, label, box, score in mistakes[:PICTURES_SHOWN]:
            picture = to_display(record.pixels(), self.settings.white_level)
            yield crop_around(picture, box, class_colour(colour)), f"{label}, {score:.2f}: {record.path.name}"

"""A detector's predictions on labelled data, with their metrics and their report."""

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.console import progress_bar
from ..core.errors import UserError
from ..core.io.images import to_display
from ..core.io.threads import map_ahead
from ..core.policy import NG, OK, REVIEW
from ..core.reporting.drawing import class_colour, crop_around, draw_zones
from ..core.reporting.report import Report, cell_text
from ..data.records import Dataset, Record
from ..deploy.detector import Detector
from ..deploy.settings import DetectorSettings
from ..deploy.verdicts import Prediction, judge
from .coco import average_precision
from .image_rates import describe_image_rates, image_rates
from .mistakes import Mistake, find_mistakes
from .operating_point import JudgedParts, count_verdicts, describe_rates, judge_labelled_parts, part_rates

PICTURES_SHOWN = 12
UNCALIBRATED = "The thresholds are uncalibrated: set them on held-out parts with `cwcn calibrate`."


def predict_records(detector: Detector, records: Sequence[Record], label: str = "predicting") -> list[Prediction]:
    def predict(loaded: tuple[Record, np.ndarray | UserError]) -> Prediction:
        record, pixels = loaded
        if isinstance(pixels, UserError):
            raise pixels
        return detector.predict_pixels(pixels, record.path)

    predictions, answers = [], detector.in_flight(predict, map_ahead(Record.pixels, records))
    for _, answer in progress_bar(answers, label, total=len(records)):
        if isinstance(answer, UserError):
            raise answer
        predictions.append(answer)
    return predictions


def summarise(metrics: dict[str, Any]) -> list[str]:
    """The result in a few sentences."""
    lines = describe_rates(metrics["parts"]) + describe_image_rates(metrics)
    if metrics["AP"] is not None:
        lines.append(
            f"mAP {cell_text(metrics['AP'])}, AP50 {cell_text(metrics['AP50'])} on {metrics['images']} images."
        )
    if metrics["calibration_images"]:
        lines.append(
            f"{metrics['calibration_images']} of these images set the thresholds, so they are no independent test."
        )
    if metrics["unknown_classes"] and metrics["AP"] is not None:
        lines.append(f"The model was not trained on {', '.join(metrics['unknown_classes'])}; these count as AP 0.")
    return lines if metrics["calibrated"] else [*lines, UNCALIBRATED]


@dataclass
class Assessment:
    dataset: Dataset
    detector: Detector
    predictions: list[Prediction]
    seconds: float

    @classmethod
    def of(cls, detector: Detector, dataset: Dataset) -> "Assessment":
        start = time.perf_counter()
        predictions = predict_records(detector, dataset.records)
        return cls(dataset, detector, predictions, time.perf_counter() - start)

    @property
    def settings(self) -> DetectorSettings:
        return self.detector.settings

    def under(self, settings: DetectorSettings) -> "Assessment":
        """The same findings, judged by other limits."""
        predictions = [judge(prediction.findings, settings) for prediction in self.predictions]
        return Assessment(self.dataset, self.detector.under(settings), predictions, self.seconds)

    @cached_property
    def parts(self) -> JudgedParts:
        return judge_labelled_parts(self.dataset.records, self.predictions, self.settings.acceptance)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        records, settings = self.dataset.records, self.settings
        digests = {record.facts.digest for record in records}
        boxed = len(records) if settings.classes else 0  # a model of good parts alone has no AP
        return {
            **average_precision(records[:boxed], self.predictions[:boxed]),
            "parts": part_rates(self.parts, settings.thresholds),
            **image_rates(records, self.predictions, settings),
            "calibrated": settings.calibrated,
            "unknown_classes": sorted(set(self.dataset.classes) - set(settings.classes)),
            "calibration_images": len(digests.intersection(settings.calibration_images)),
            "test_data": self.dataset.digest,
            "images": len(self.predictions),
            "images_per_second": round(len(self.predictions) / self.seconds, 2),
        }

    def report(self, title: str, *remarks: str) -> Report:
        metrics, records = self.metrics, self.dataset.records
        report = Report(title, _headline(metrics["parts"]), self.detector.describe(), *remarks, *summarise(metrics))
        header = ["Images", "OK", "REVIEW", "NG"]
        rows = [
            [name, *self._verdicts(name in record.labels for record in records)]
            + [metrics[key].get(name) for key in ("AP_by_class", "AP50_by_class")]
            for name in self.dataset.classes
        ]
        rows.append(["(good parts)", *self._verdicts(not record.boxes for record in records), None, None])
        report.table("By class", ["Class", *header, "AP", "AP50"], rows)
        rows = [
            [scene, *self._verdicts(record.scene == scene for record in records), metrics["AP_by_scene"].get(scene)]
            for scene in sorted({record.scene for record in records} - {""})
        ]
        report.table("By scene", ["Scene", *header, "AP"], rows)
        self._add_rules(report)
        self._add_curves(report)
        self._add_mistakes(report)
        return report

    def _verdicts(self, chosen: Iterable[bool]) -> list[int]:
        predictions = list(itertools.compress(self.predictions, chosen))
        return [len(predictions), *count_verdicts(predictions).values()]

    def _add_rules(self, report: Report) -> None:
        rules = dict(self.settings.rules)
        zones, by_class = rules.pop("ignore", []), rules.pop("classes", {})
        rules |= {f"{name}: {key}": value for name, rule in by_class.items() for key, value in rule.items()}
        report.facts("Rules", {key: str(value) for key, value in rules.items()})
        if zones:
            record = self.dataset.records[0]
            picture = draw_zones(to_display(record.pixels(), self.settings.white_level), zones)
            report.gallery(
                "Ignore zones", [(picture, record.path.name)], "A finding that reaches outside still counts."
            )

    def _add_curves(self, report: Report) -> None:
        bad, good = self.parts.scores
        thresholds = np.linspace(0, 1, 201)
        note = "A part counts once, by its worst photograph. The grey band is REVIEW."
        with report.chart("What another threshold would do", "threshold", "% of parts", note) as axes:
            if len(bad):
                axes.plot(thresholds, 100 * (bad < thresholds[:, None]).mean(1), label="bad parts passed")
            if len(good):
                axes.plot(thresholds, 100 * (good >= thresholds[:, None]).mean(1), label="good parts rejected")
            axes.axvspan(*self.settings.thresholds, color="0.85")
        if self.metrics["precision_by_recall"]:
            with report.chart("Precision and recall of boxes at IoU 0.5", "recall", "precision") as axes:
                for name, precision in self.metrics["precision_by_recall"].items():
                    axes.plot(np.linspace(0, 1, len(precision)), precision, label=f" {name}")

    def _add_mistakes(self, report: Report) -> None:
        classes = sorted({*self.settings.labels, *self.dataset.classes})
        confusion, misses, false_alarms = find_mistakes(self.dataset.records, self.predictions, classes)
        note = "The findings that count or that the rules allow, matched to the labels."
        report.confusion("Confusion matrix", [*classes, "(no defect)"], [*classes, "(missed)"], confusion, note)
        report.gallery("Worst misses", self._crops(misses, 2), "Labelled defects, with the best score found there.")
        report.gallery(
            "Worst false alarms", self._crops(false_alarms, 0), "The highest scores where nothing is labelled."
        )

    def _crops(self, mistakes: list[Mistake], colour: int) -> Iterator[tuple[np.ndarray, str]]:
        rules = self.settings.acceptance
        for record, finding in mistakes[:PICTURES_SHOWN]:
            picture = draw_zones(to_display(record.pixels(), self.settings.white_level), rules.ignore)
            caption = f"{finding.label}, {rules.measured(finding).score_and_size()}: {record.path.name}"
            yield crop_around(picture, finding.box, class_colour(colour)), caption


def _headline(parts: Mapping[str, Any]) -> str:
    verdicts = parts["verdicts"]
    outcome = f"{verdicts[OK]} passed, {verdicts[NG]} were rejected and {verdicts[REVIEW]} need a person's review"
    errors = [
        f" {parts[key]['count']} of {parts[key]['of']} {what}."
        for key, what in (("miss", "bad parts got through"), ("good_not_passed", "good parts were stopped"))
        if parts[key]
    ]
    return f"Of {sum(verdicts.values())} parts, {outcome}." + "".join(errors)

"""Self-training: part of the way through, the model labels defects that have no box, and then learns from them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.engine import HookBase

from ..data.records import Box, Record, corner_array
from ..deploy.boxes import share_of_smaller
from ..deploy.findings import Findings
from ..evaluation.assessment import predict_records
from ..networks import build_detector
from .builders import build_loader, detector_settings

MOST_SHARED = 0.25  # of the smaller box; a new box that overlaps a kept one more is the same defect
MOST_PIXELS = 150_000_000  # looked at in one round, which keeps it to about a minute
UNLABELLED_FOR_EACH = 10  # the most unlabelled images that are used, for each labelled one
SHOWS_A_DEFECT = 0.3  # the best score from which an unlabelled image is used at all
TEACHER_ZOOMS = (1.5, 1.25, 1.0)  # of an unlabelled image's mirror images: votes over sizes give better extents
HARDEST_SHARE = 0.25  # of the good parts
DOUBTFUL = 0.4  # of the bar: on an unlabelled image, a box that reaches only this is neither defect nor background


def labelling_points(cfg: CfgNode) -> Sequence[float]:
    """Shares of the run: those of an ordinary run within the first round, and then each round's end."""
    first_round = min(cfg.SOLVER.RESTARTS, default=1)
    return [*(share * first_round for share in cfg.SOLVER.SELF_LABEL.AT), *cfg.SOLVER.RESTARTS]


class SelfLabelling(HookBase):
    """At each of the `labelling_points`, labels `records` if they are partly labelled, and the `unlabelled` images.

    Those wait for the end of the first round, if there are several: only a finished model is a good teacher.
    It also marks the good parts on which it raises the strongest false alarms, so that they come more often.
    The new boxes are model-labelled. They last for this run only, and never replace a given box.
    """

    def __init__(
        self, cfg: CfgNode, records: Sequence[Record], unlabelled: Sequence[Record], classes: list[str]
    ) -> None:
        self.cfg, self.classes, self.given = cfg, classes, len(records)
        order = np.random.default_rng(cfg.SEED).permutation(len(unlabelled))
        self.records = [*records, *(unlabelled[index] for index in order[: UNLABELLED_FOR_EACH * len(records)])]
        last = cfg.SOLVER.MAX_ITER
        self.steps = {min(round(share * last), last - 1) for share in labelling_points(cfg)}
        self.teaches_from = min(round(min(cfg.SOLVER.RESTARTS, default=0) * last), last - 1)
        self.added: dict[int, list[Box]] = {}
        self.false_alarms: dict[int, list[Box]] = {}

    @property
    def box_count(self) -> int:
        return sum(not box.crowd for boxes in self.added.values() for box in boxes)

    @property
    def unlabelled_used(self) -> int:
        return sum(index >= self.given and any(not box.crowd for box in boxes) for index, boxes in self.added.items())

    def before_step(self) -> None:
        if self.trainer.iter in self.steps:
            self.added = self._complete_labelled()
            if self.trainer.iter >= self.teaches_from:
                self.added |= self._label_unlabelled()
            self.false_alarms = self._find_false_alarms()
            self._feed_trainer()

    def _find_false_alarms(self) -> dict[int, list[Box]]:
        good = [index for index in range(self.given) if not self.records[index].boxes]
        found = self._predict(good, flipped_pixels=0) if self.cfg.SOLVER.FALSE_ALARM_REPEATS > 1 else {}
        worst = sorted(found, key=lambda index: -found[index].best_score)[: math.ceil(HARDEST_SHARE * len(found))]
        return {index: [Box(each.label, *each.box) for each in found[index].boxes[:2]] for index in worst}

    def _complete_labelled(self) -> dict[int, list[Box]]:
        settings = self.cfg.SOLVER.SELF_LABEL
        partial = settings.COMPLETE and self.cfg.INPUT.PARTIAL_LABELS == "yes"
        found = self._predict([i for i in range(self.given) if partial and self.records[i].defects], MOST_PIXELS / 16)
        bars = class_bars(list(found.values()), self.classes, settings.SHARE, settings.LEAST_SCORE)
        return {index: new_boxes(self.records[index], findings, bars) for index, findings in found.items()}

    def _label_unlabelled(self) -> dict[int, list[Box]]:
        """Nothing says that these images hold a defect at all, so the bar is higher, and good parts do not set it."""
        settings = self.cfg.SOLVER.SELF_LABEL
        found = self._predict(range(self.given, len(self.records)), MOST_PIXELS / 4, TEACHER_ZOOMS)
        found = {index: findings for index, findings in found.items() if findings.best_score >= SHOWS_A_DEFECT}
        bars = class_bars(list(found.values()), self.classes, settings.UNLABELLED_SHARE, settings.LEAST_SCORE)
        return {
            index: new_boxes(self.records[index], findings, bars) + doubtful_boxes(findings, bars)
            for index, findings in found.items()
        }

    def _predict(
        self, indices: Sequence[int], flipped_pixels: float, zooms: Sequence[float] = ()
    ) -> dict[int, Findings]:
        """As many as fit in MOST_PIXELS; with their mirror images if all have fewer than `flipped_pixels`."""
        records = [self.records[index] for index in indices]
        if not records:
            return {}
        pixels = np.cumsum([record.facts.width * record.facts.height * self.cfg.INPUT.SCALE**2 for record in records])
        settings = detector_settings(self.cfg, self.classes)
        mirror_zooms = settings.mirror_zooms or list(zooms)
        settings = replace(settings, flips=bool(pixels[-1] < flipped_pixels), mirror_zooms=mirror_zooms)
        detector = build_detector(self.trainer.model.eval(), settings)
        predictions = predict_records(detector, records[: np.searchsorted(pixels, MOST_PIXELS)], "self-labelling")
        self.trainer.model.train()
        return {index: prediction.findings for index, prediction in zip(indices, predictions, strict=False)}

    def _feed_trainer(self) -> None:
        records = [
            replace(
                record, boxes=record.boxes + self.added.get(index, []), false_alarms=self.false_alarms.get(index, ())
            )
            for index, record in enumerate(self.records)
        ]
        model_labelled = [record for record in records[self.given :] if record.defects]
        self.trainer.use_loader(build_loader(self.cfg, records[: self.given], self.classes, model_labelled))

    def state_dict(self) -> dict[str, Any]:
        both = self.added | self.false_alarms  # no image has both: a good part gains no boxes
        return {str(index): [list(box) for box in boxes] for index, boxes in both.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, boxes in state.items():
            is_good_part = int(key) < self.given and not self.records[int(key)].boxes
            (self.false_alarms if is_good_part else self.added)[int(key)] = [Box(*box) for box in boxes]
        self._feed_trainer()


def class_bars(seen: Sequence[Findings], classes: Sequence[str], share: float, least: float) -> dict[str, float]:
    """The score that a new box needs. Each class has its own, since a rare or faint class scores lower everywhere."""

    def bar(label: str) -> float:
        leading = [each.best_score for each in seen if each.boxes and each.boxes[0].label == label]
        return max(least, share * float(np.median(leading))) if leading else 1.0

    return {label: bar(label) for label in classes}


def new_boxes(record: Record, findings: Findings, bars: dict[str, float]) -> list[Box]:
    """Confident boxes clear of the given ones. A labelled image only gains boxes of the classes that it has."""
    added: list[Box] = []
    for label, score, corners, _ in findings.boxes:
        if score >= bars[label] and (not record.labels or label in record.labels):
            box, kept = np.array([corners]), corner_array(record.boxes + added)
            if (share_of_smaller(box, kept) <= MOST_SHARED).all():
                added.append(Box(label, *corners))
    return added


def doubtful_boxes(findings: Findings, bars: dict[str, float]) -> list[Box]:
    """Regions to ignore. As background, they would teach the model to miss what it already finds hard."""
    return [
        Box(label, *corners, crowd=True)
        for label, score, corners, _ in findings.boxes
        if DOUBTFUL * bars[label] <= score < bars[label]
    ]

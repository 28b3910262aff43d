"""Self-training: part of the way through, the model labels defects that have no box, and then learns from them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.engine import HookBase

from ..data.records import Box, Record, corner_array
from ..deploy.boxes import area, intersection
from ..deploy.detector import Prediction
from ..evaluation.assessment import predict_records
from .building import build_detector, build_loader, detector_settings

MOST_SHARED = 0.25  # of the smaller box; a new box that overlaps a kept one more is the same defect
MOST_PIXELS = 150_000_000  # looked at in one round, which keeps it to about half a minute
UNLABELLED_FOR_EACH = 20  # the most unlabelled images that are used, for each labelled one


class SelfLabelling(HookBase):
    """At each of SOLVER.SELF_LABEL.AT, labels the `unlabelled` images and, if they are partly labelled, `records`.

    The new boxes are model-labelled. They last for this run only, and never replace a given box.
    """

    def __init__(
        self, cfg: CfgNode, records: Sequence[Record], unlabelled: Sequence[Record], classes: list[str]
    ) -> None:
        self.cfg, self.classes, self.given = cfg, classes, len(records)
        stride = -(-len(unlabelled) // (UNLABELLED_FOR_EACH * len(records))) or 1
        self.records = [*records, *unlabelled[::stride]]
        partial = cfg.INPUT.PARTIAL_LABELS == "yes"
        wanted = [i for i, record in enumerate(self.records) if i >= self.given or (partial and record.defects)]
        pixels = np.cumsum(
            [self.records[i].facts.width * self.records[i].facts.height * cfg.INPUT.SCALE**2 for i in wanted]
        )
        self.open = wanted[: np.searchsorted(pixels, MOST_PIXELS)]
        self.settings = replace(detector_settings(cfg, classes), flips=bool(wanted and pixels[-1] * 16 < MOST_PIXELS))
        self.steps = {round(share * cfg.SOLVER.MAX_ITER) for share in cfg.SOLVER.SELF_LABEL.AT}
        self.added: dict[int, list[Box]] = {}

    def before_step(self) -> None:
        if self.trainer.iter not in self.steps or not self.open:
            return
        detector = build_detector(self.trainer.model.eval(), self.settings)
        predictions = predict_records(detector, [self.records[index] for index in self.open], "self-labelling")
        self.trainer.model.train()
        # Each class has its own bar, since a rare or faint class scores lower everywhere.
        bars = {label: self._bar(label, predictions) for label in self.classes}
        self.added = {
            index: new_boxes(self.records[index], prediction, bars)
            for index, prediction in zip(self.open, predictions, strict=True)
        }
        self._feed_trainer()

    def _bar(self, label: str, predictions: Sequence[Prediction]) -> float:
        settings = self.cfg.SOLVER.SELF_LABEL
        leading = [p.score for p in predictions if p.candidates and p.candidates[0].label == label]
        return max(settings.LEAST_SCORE, settings.SHARE * float(np.median(leading))) if leading else 1.0

    def _feed_trainer(self) -> None:
        records = [
            replace(record, boxes=record.boxes + self.added.get(index, []))
            for index, record in enumerate(self.records)
            if index < self.given or self.added.get(index)
        ]
        self.trainer.use_loader(build_loader(self.cfg, records, self.classes))

    def state_dict(self) -> dict[str, Any]:
        return {str(index): [list(box) for box in boxes] for index, boxes in self.added.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added = {int(index): [Box(*box) for box in boxes] for index, boxes in state.items()}
        self._feed_trainer()


def new_boxes(record: Record, prediction: Prediction, bars: dict[str, float]) -> list[Box]:
    """Confident boxes clear of the given ones. A labelled image only gains boxes of the classes that it has."""
    added: list[Box] = []
    for label, score, corners in prediction.candidates:
        if score >= bars[label] and (not record.labels or label in record.labels):
            box, kept = np.array([corners]), corner_array(record.boxes + added)
            if (intersection(box, kept)[0] <= MOST_SHARED * np.minimum(area(box), area(kept))).all():
                added.append(Box(label, *corners))
    return added

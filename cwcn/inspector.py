"""A detector, as the station sees it."""

from pathlib import Path
from typing import Any

import numpy as np

from .core.novelty.drift_reference import Traits
from .deploy.detector import Detector
from .deploy.rules_file import RulesLike
from .deploy.settings import TASK
from .deploy.traits import picture_traits
from .deploy.verdicts import Prediction
from .loading import load
from .station.answers import Judgement
from .station.inspector import Inspector


class DetectorInspector(Inspector[Prediction]):
    task, reviews_by = TASK, "boxes"

    def __init__(self, detector: Detector) -> None:
        super().__init__(detector)
        self.rules = detector.settings.acceptance
        self.photographs = self.rules.photographs or 1
        self.groups_parts = bool(self.rules.part or self.rules.photographs)

    def judgement(self, result: Prediction) -> Judgement:
        label, defects = result.defects[0].label if result.defects else "", [each._asdict() for each in result.defects]
        return Judgement.model_validate(vars(result) | {"label": label, "defects": defects})

    def traits(self, result: Prediction) -> Traits:
        return picture_traits(result.findings.picture, result.findings.patches)

    def picture_fault(self, result: Prediction) -> str:
        return result.picture_fault

    def heat(self, pixels: np.ndarray, result: Prediction) -> np.ndarray | None:
        return result.heat

    def standard(self) -> dict[str, Any]:
        names = ("classes", "review_threshold", "ng_threshold", "calibrated", "rules")
        return {name: getattr(self.settings, name) for name in names}

    def part_of(self, name: str) -> str:
        return self.rules.part_of(name)


def open_inspector(model: Path, rules: RulesLike | None) -> DetectorInspector:
    return DetectorInspector(load(model, rules=rules))

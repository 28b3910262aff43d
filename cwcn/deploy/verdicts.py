"""From an image's findings to its verdict."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.policy import Decision, decide
from .settings import DetectorSettings


class Detection(NamedTuple):
    label: str
    score: float
    box: tuple[float, float, float, float]  # x0, y0, x1, y1 in the image's own pixels


@dataclass(frozen=True)
class Findings:
    """What the networks saw in one image, before any threshold."""

    boxes: list[Detection]  # best first
    width: int
    height: int


@dataclass(frozen=True)
class Prediction:
    verdict: str  # OK, REVIEW or NG
    reason: str  # in words; empty for OK
    score: float  # higher is worse
    defects: list[Detection]  # those that reach the review threshold, best first
    candidates: list[Detection]  # those and the low-scoring rest, for computing AP
    findings: Findings = field(repr=False)

    @property
    def width(self) -> int:
        return self.findings.width

    @property
    def height(self) -> int:
        return self.findings.height


def judge(findings: Findings, settings: DetectorSettings) -> Prediction:
    boxes, thresholds = findings.boxes, settings.thresholds
    defects = [box for box in boxes if box.score >= thresholds.review]
    candidates = [box for box in boxes if box.score >= min(settings.least_score, thresholds.review)]
    score, reason = (boxes[0].score, boxes[0].label) if boxes else (0.0, "the thresholds pass nothing")
    decision = decide([Decision(thresholds.verdict(score), reason)])
    return Prediction(*decision, score, defects, candidates, findings)

"""Miss and false-reject rates by physical part, and the thresholds that meet wanted rates.

A part counts by the verdict that the line would give it, from all its photographs.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.policy import NG, OK, REVIEW, Decision, PartVerdict, Photograph, Thresholds, judge_parts, view_of
from ..core.reporting.rates import describe_rate, errors_allowed, rate, trials_needed
from ..data.records import Record
from ..deploy.rules import Rules
from ..deploy.settings import SCORE_STEP
from ..deploy.verdicts import Prediction
from .labelled_parts import part_truths


class PartScores(NamedTuple):
    bad: np.ndarray  # each bad part's highest score
    good: np.ndarray  # each good part's


class JudgedParts(NamedTuple):
    bad: list[PartVerdict]
    good: list[PartVerdict]
    everything: list[PartVerdict]  # those too whose labels leave it open

    @property
    def scores(self) -> PartScores:
        return PartScores(np.array([part.score for part in self.bad]), np.array([part.score for part in self.good]))


def judge_labelled_parts(records: Sequence[Record], predictions: Sequence[Prediction], rules: Rules) -> JudgedParts:
    photographs = [
        Photograph(
            record.part_key,
            Decision(prediction.verdict, prediction.reason),
            prediction.score,
            view_of(record.path, record.part),
        )
        for record, prediction in zip(records, predictions, strict=True)
    ]
    verdicts, truths = judge_parts(photographs, rules.expected_photographs), part_truths(records, rules)
    bad = [verdicts[part] for part, truth in truths.items() if truth]
    good = [verdicts[part] for part, truth in truths.items() if truth is False]
    return JudgedParts(bad, good, list(verdicts.values()))


def share_with(verdicts: Collection[str], judged: Sequence[Any]) -> dict[str, Any] | None:
    """The rate at which parts or images got one of these verdicts."""
    return rate(sum(each.verdict in verdicts for each in judged), len(judged))


def count_verdicts(judged: Sequence[Any]) -> dict[str, int]:
    return {verdict: sum(each.verdict == verdict for each in judged) for verdict in (OK, REVIEW, NG)}


def part_rates(parts: JudgedParts, thresholds: Thresholds) -> dict[str, Any]:
    return {
        "review_threshold": thresholds.review,
        "ng_threshold": thresholds.ng,
        "verdicts": count_verdicts(parts.everything),
        "miss": share_with([OK], parts.bad),
        "false_reject": share_with([NG], parts.good),
        "good_not_passed": share_with([REVIEW, NG], parts.good),
    }


def choose_thresholds(parts: PartScores, miss: float | None, false_reject: float | None) -> tuple[float, float]:
    """(review, ng): below the first a part is OK, and from the second it is NG. At least one rate must be wanted.

    Each is an order statistic, chosen so that the upper end of the rate's interval is at most the wanted rate.
    """
    limits = []
    if miss is not None:
        limits.append(float(np.sort(parts.bad)[errors_allowed(len(parts.bad), miss)]))
    if false_reject is not None:
        highest = np.sort(parts.good)[::-1][errors_allowed(len(parts.good), false_reject)]
        limits.append(round(float(highest) + SCORE_STEP, 5))
    review, ng = limits[0], limits[-1]
    if review > ng:  # any threshold between them meets both rates
        review = ng = round((review + ng) / 2, 5)
    return review, ng


def shortfalls(parts: PartScores, miss: float | None, false_reject: float | None) -> list[str]:
    """Where there are too few parts to show a wanted rate, how many are needed."""
    return [
        f"Too few {kind} parts to show a {name} rate of at most {100 * wanted:g}%: "
        f"there are {len(scores)}, and it takes {trials_needed(wanted)}."
        for kind, name, wanted, scores in (
            ("bad", "miss", miss, parts.bad),
            ("good", "false-reject", false_reject, parts.good),
        )
        if wanted is not None and len(scores) < trials_needed(wanted)
    ]


def describe_rates(rates: dict[str, Any]) -> list[str]:
    """Sentences for the terminal and the report."""
    lines = [
        f"Miss rate (bad parts passed as OK): {describe_rate(rates['miss'])}"
        + ("." if rates["miss"] else ", since the data holds no bad parts."),
        f"False-reject rate (good parts called NG): {describe_rate(rates['false_reject'])}"
        + ("." if rates["false_reject"] else ", since the data holds no good parts."),
    ]
    if rates["good_not_passed"] and rates["review_threshold"] < rates["ng_threshold"]:
        lines.append(f"Good parts called NG or REVIEW: {describe_rate(rates['good_not_passed'])}.")
    return lines

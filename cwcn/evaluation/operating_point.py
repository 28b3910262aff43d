"""Miss and false-reject rates by physical part, and the thresholds that meet wanted rates.

Each photograph is judged alone, and a part counts by its worst one. The rates therefore also bound those of a line
that takes a single photograph of each part.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.reporting.rates import describe_rate, errors_allowed, rate, trials_needed
from ..data.records import Record
from ..deploy.settings import SCORE_STEP


class PartScores(NamedTuple):
    bad: np.ndarray  # each bad part's lowest score, among the images that show a defect
    good: np.ndarray  # each good part's highest score


def score_parts(records: Sequence[Record], scores: Sequence[float]) -> PartScores:
    bad: dict[str, float] = {}
    good: dict[str, float] = {}
    for record, score in zip(records, scores, strict=True):
        if record.defects:
            bad[record.part_key] = min(score, bad.get(record.part_key, score))
        elif not record.boxes:
            good[record.part_key] = max(score, good.get(record.part_key, score))
    return PartScores(np.array(list(bad.values())), np.array([good[part] for part in good if part not in bad]))


def part_rates(parts: PartScores, review: float, ng: float) -> dict[str, Any]:
    return {
        "review_threshold": review,
        "ng_threshold": ng,
        "miss": rate(int((parts.bad < review).sum()), len(parts.bad)),
        "false_reject": rate(int((parts.good >= ng).sum()), len(parts.good)),
        "good_not_passed": rate(int((parts.good >= review).sum()), len(parts.good)),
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

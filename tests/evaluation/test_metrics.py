from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score

from cwcn.core.io.images import ImageFacts
from cwcn.core.policy import Thresholds
from cwcn.core.reporting.rates import errors_allowed, interval, rate, trials_needed
from cwcn.data.records import Box, Record
from cwcn.deploy.rules import Rules
from cwcn.evaluation.coco import average_precision
from cwcn.evaluation.image_rates import auroc
from cwcn.evaluation.operating_point import PartScores, choose_thresholds, judge_labelled_parts, part_rates, shortfalls
from tests.helpers import predicted


def record(name, labels="", scene="", part=""):
    return Record(
        Path(name), ImageFacts(99, 99, name, 0), [Box(label, 10, 10, 50, 50) for label in labels], scene, part
    )


def found(*labels):
    return predicted(*((label, 0.9, (10, 10, 50, 50)) for label in labels))


def test_ap_by_class_and_scene():
    records = [record("1", "a", "day"), record("2", "b", "night")]
    assert average_precision(records, [found("a"), found("b")])["AP"] == 100
    half = average_precision(records, [found("a"), found("unknown")])
    assert (half["AP"], half["AP_by_class"], half["AP_by_scene"]) == (50, {"a": 100, "b": 0}, {"day": 100, "night": 0})
    assert half["APs"] is None


def test_no_predictions_score_zero_and_no_boxes_have_no_ap():
    assert average_precision([record("1", "a")], [found()])["AP"] == 0
    assert average_precision([record("1")], [found("a")])["AP"] is None


@pytest.mark.parametrize(("errors", "trials"), [(0, 5), (3, 40), (7, 7)])
def test_intervals_are_clopper_pearson(errors, trials):
    assert interval(errors, trials) == pytest.approx(tuple(binomtest(errors, trials).proportion_ci()), abs=1e-6)


def test_the_number_of_parts_needed_is_the_least_that_will_do():
    assert trials_needed(0.05) == 72 and interval(0, 72)[1] <= 0.05 < interval(0, 71)[1]
    allowed = errors_allowed(500, 0.05)
    assert interval(allowed, 500)[1] <= 0.05 < interval(allowed + 1, 500)[1]
    assert "there are 3, and it takes 72" in shortfalls(PartScores(np.ones(3), np.ones(99)), 0.05, 0.05)[0]


def test_a_part_counts_once_by_the_verdict_of_all_its_photographs():
    records = [record("1", "a", part="p"), record("2", "a", part="p"), record("3", part="p")]
    records += [record("4", part="q"), record("5", part="q")]
    predictions = [predicted(("a", score, (0, 0, 9, 9))) for score in (0.9, 0.1, 0.01, 0.1, 0.25)]
    parts = judge_labelled_parts(records, predictions, Rules())
    assert [(part.verdict, part.score) for part in parts.bad + parts.good] == [("NG", 0.9), ("REVIEW", 0.25)]
    rates = part_rates(parts, Thresholds(0.2, 0.3))
    assert [rates[name]["count"] for name in ("miss", "false_reject", "good_not_passed")] == [0, 0, 1]


def test_auroc_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    bad, good = rng.integers(3, 12, 40).tolist(), rng.integers(0, 8, 70).tolist()
    assert auroc(bad, good) == pytest.approx(100 * roc_auc_score([1] * 40 + [0] * 70, bad + good), abs=0.01)


@pytest.mark.parametrize("separation", [1.0, 3.0, 5.0])
@pytest.mark.parametrize("wanted", [(0.1, None), (None, 0.1), (0.1, 0.1)])
@pytest.mark.parametrize("count", [12, 150])
def test_intervals_cover_although_the_thresholds_come_from_the_same_parts(separation, wanted, count):
    rng, covered, kept = np.random.default_rng(0), [], []
    for _ in range(1000):
        parts = PartScores(rng.normal(separation, 1, count), rng.normal(0, 1, count))
        review, ng = choose_thresholds(parts, *wanted)
        rates = {
            "miss": rate(int((parts.bad < review).sum()), count),
            "false_reject": rate(int((parts.good >= ng).sum()), count),
        }
        truth = {"miss": norm.cdf(review - separation), "false_reject": norm.sf(ng)}
        covered.append([rates[name]["low"] <= true <= rates[name]["high"] for name, true in truth.items()])
        kept.append([limit is None or true <= limit for true, limit in zip(truth.values(), wanted, strict=True)])
    assert np.mean(covered, 0).min() >= 0.94  # 95%, less the simulation's own noise
    assert count < trials_needed(0.1) or np.mean(kept, 0).min() >= 0.95

import math

import numpy as np
import pytest
import torch
from scipy.special import softmax

from cwcn.core.io.images import ImageFacts
from cwcn.core.novelty import batch_mean
from tpl_quality.data.folders import Example
from tpl_quality.data.pairing import TargetPairing
from tpl_quality.data.sample import bounded, hold_out
from tpl_quality.modeling.classifier import consistency_loss, pyramid_pool
from tpl_quality.modeling.dann import ramp, reverse_gradient
from tpl_quality.modeling.discriminant import fit_discriminant
from tpl_quality.novelty.paper import VoteTest
from tpl_quality.training.confidence import fit_temperature


def examples(labels, domain=0):
    return [
        Example(str(n), label, ImageFacts(1, 1, f"{domain} {n}", 0), domain=domain) for n, label in enumerate(labels)
    ]


def test_the_pyramid_has_21_bins():
    pooled = pyramid_pool(torch.arange(16.0).view(1, 1, 4, 4), (4, 2, 1))
    assert pooled[0].tolist() == [*range(16), 2.5, 4.5, 10.5, 12.5, 7.5]


def test_consistency_ignores_length():
    assert consistency_loss(torch.tensor([[3.0, 0]]), torch.tensor([[0, 7.0]])).item() == pytest.approx(1)


def test_the_reversal_applies_lambda_once():
    x = torch.tensor([2.0], requires_grad=True)
    y = reverse_gradient(x, 0.3)
    (5 * y).backward()
    assert (y.item(), x.grad.item()) == pytest.approx((2, -1.5))
    assert (ramp(0), ramp(0.1)) == pytest.approx((0, math.tanh(0.5)))


def test_source_images_pair_with_their_class_or_an_unlabelled_image():
    rng = np.random.default_rng(0)
    for targets, expected in ((["b", "a"], [{3}, {2}]), (["a", None], [{2, 3}, {3}]), (["a"], [{2}, {2}])):
        rule = TargetPairing(examples(["a", "b", *targets]), 2)
        assert [{rule(index, rng) for _ in range(30)} for index in (0, 1)] == expected


def test_the_sample_is_bounded_and_keeps_a_small_domain():
    kept = bounded(examples("a" * 500) + examples("aaab", domain=1), 20, seed=0)
    assert len(kept) == 21 and sum(example.domain for example in kept) == 4


@pytest.mark.parametrize("count", [1, 8, 9, 11, 100, 1000])
def test_holding_out_never_starves_a_class(count):
    training, held = hold_out(examples("a" * count), 0.3, 50, 8, seed=0)
    assert len(held) == min(50, max(0, min(count - 8, round(0.3 * count)))) == count - len(training)


def test_temperature_recovers_a_known_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 3))
    labels = (softmax(logits, 1).cumsum(1) < rng.random((4000, 1))).sum(1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.15)


def test_temperature_trusts_a_close_class_that_is_always_right_but_claims_no_certainty():
    logits = np.array([[30.0, 0]] * 40 + [[0, 1]] * 10)
    confidence = softmax(logits / fit_temperature(logits, logits.argmax(1)), 1).max(1)
    assert 0.85 < confidence.min() < 0.95


def test_the_papers_vote_threshold_is_3_for_20_images():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 3
    test = VoteTest(rng.normal(size=(600, 5)) + 8 * np.eye(5)[labels], labels, 0.05)
    assert test.means.shape == (3, 2)
    far, near = np.tile(-20 * np.eye(5)[0], (4, 1)), np.tile(8 * np.eye(5)[0], (20, 1))
    outcomes = [test(np.concatenate([far[:votes], near[votes:]])) for votes in (3, 4)]
    assert [(outcome.is_new, outcome.details["vote_threshold"]) for outcome in outcomes] == [(False, 3), (True, 3)]


def test_the_nearest_mixture_is_exact():
    shares, distance = batch_mean.nearest_mixture(np.array([1.0, 3]), np.array([[0.0, 0], [4, 0], [2, -5]]))
    assert (*shares, distance) == pytest.approx((0.75, 0.25, 0, 9))


class World:
    """Three known classes of unequal spread and a fourth, in 40 correlated, heavy-tailed features. Lots hold 5."""

    def __init__(self, seed, lot_effect=0.0):
        self.rng, self.lot_effect = np.random.default_rng(seed), lot_effect
        self.means, self.mixing = self.rng.normal(0, 1.5, (4, 2, 40)), self.rng.normal(0, 0.2, (40, 40))

    def draw(self, labels):
        noise = self.rng.standard_t(5, (len(labels), 2, 40)) * np.array([0.6, 1, 1.6, 1])[labels, None, None]
        lots = self.rng.normal(0, self.lot_effect, (len(labels) // 5 + 1, 2, 40)).repeat(5, 0)[: len(labels)]
        return self.means[labels] + (noise + lots) @ self.mixing

    def fit(self, count, lot=10):
        labels = np.repeat([0, 1, 2], count)
        return batch_mean.BatchMeanTest(batch_mean.fit(self.draw(labels), labels, lot), list("abc"), lot, 0.05)


@pytest.mark.parametrize(("size", "lot_effect"), [(1, 0), (5, 0), (20, 0), (200, 0), (20, 0.7)])
def test_the_default_test_holds_its_rate_and_has_power(size, lot_effect):
    flagged = []
    for seed in range(6):
        world = World(seed, lot_effect)
        test = world.fit(80)
        batches = [np.full(size, label) for label in range(4)] + [np.arange(size) % 3]
        flagged.append([np.mean([test(world.draw(labels)).is_new for _ in range(40)]) for labels in batches])
    *known, new, mixture = np.mean(flagged, 0)
    assert max(*known, mixture) <= 0.05
    assert new >= (0.99 if size >= 20 else 0.5)


@pytest.mark.parametrize("count", [1, 6, 30])
def test_with_too_few_images_it_says_so_and_calls_nothing_new(count):
    world = World(0)
    outcome = world.fit(count)(world.draw(np.full(20, 3)))
    assert "too few images" in outcome.caveat and not outcome.is_new
    assert not world.fit(40)(world.draw(np.zeros(20, int))).caveat


def test_the_read_out_follows_a_geometry_that_shifts_the_features_past_the_classes():
    rng, centres = np.random.default_rng(0), 3 * np.eye(3, 20)

    def draw(counts):
        cells = np.repeat(np.arange(6), np.ravel(counts))
        shift = np.outer(cells // 3, 4 * centres[0] + 2)  # every part of the second geometry looks like class 0
        return centres[cells % 3] + shift + rng.normal(0, 0.7, (len(cells), 20)), cells

    counts = np.array([[200, 200, 200], [5, 5, 0]])  # the last class was never seen in the second geometry
    weights, biases = fit_discriminant(*draw(counts), counts)
    features, cells = draw(np.full(6, 100))
    right = (features @ weights.T + biases).argmax(1) == cells
    assert right.reshape(6, 100).mean(1).min() > 0.9

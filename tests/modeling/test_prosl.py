import math

import pytest
import torch

from cwcn.modeling import PairCosineLoss, ProSL


def test_prosl_equals_a_worked_example():
    prosl = ProSL(classes=2, width=2, warmup_steps=1)
    prosl.prototypes.copy_(torch.tensor([[1.0, 0], [0, 1], [-1, 0]]))
    features = torch.tensor([[1.0, 2], [-1, 0], [1, 0]], requires_grad=True)  # two ROIs of A, and one of B
    loss = prosl(features, torch.tensor([0, 2, 0]), torch.tensor([0, 0, 1]), 2)

    moved = [(1.0, 0.1), (0.0, 1.0), (-1.0, 0.0)]  # 0.9 * (1, 0) + 0.1 * mean((1, 2), (1, 0)); class 1 is absent

    def term(x, y, label):
        powers = [math.exp((x * a + y * b) / math.hypot(x, y) / math.hypot(a, b) / 0.1) for a, b in moved]
        return -math.log(powers[label] / sum(powers))

    torch.testing.assert_close(prosl.prototypes, torch.tensor(moved))
    assert loss.item() == pytest.approx((term(1, 2, 0) + term(-1, 0, 2)) / 2 + term(1, 0, 0), rel=1e-5)
    loss.backward()
    assert features.grad[0].any() and not prosl.prototypes.requires_grad

    prosl(torch.tensor([[101.0, 0.1]]), torch.tensor([0]), torch.tensor([0]), 2)  # after the warm-up, beta is 0.01
    torch.testing.assert_close(prosl.prototypes[0], torch.tensor([2.0, 0.1]))


def test_first_prototypes_are_means_over_the_whole_pass():
    prosl = ProSL(classes=1, width=1)
    with prosl.collecting():
        prosl(torch.tensor([[1.0], [2], [7]]), torch.tensor([0, 0, 1]), torch.zeros(3), 2)
        prosl(torch.tensor([[6.0]]), torch.tensor([0]), torch.zeros(1), 2)
    assert prosl.state_dict()["prototypes"].tolist() == [[3.0], [7.0]]


def test_cosine_loss_compares_each_pairs_mean_foreground():
    features = torch.tensor([[1.0, 0], [0, 1], [9, -9], [1, 0], [5, 5]])
    labels, images = torch.tensor([0, 0, 1, 0, 0]), torch.tensor([0, 0, 0, 2, 1])  # image 3 has no foreground
    assert PairCosineLoss(1)(features, labels, images, 4).item() == pytest.approx(1 - math.sqrt(0.5))

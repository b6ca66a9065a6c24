"""Worked examples of DrowsyDG-Phys's losses."""

import math

import numpy as np
import pytest
import torch

from support.networks import make_random_batch, make_random_network
from takeover.models.networks.drowsydg import (
    DrowsyDG,
    compute_center_loss,
    compute_contrastive_loss,
    compute_ramp,
    compute_truncated_gce,
    delay_signal,
)

LOSSES_DISABLED = {"gce_q": None, "contrast_weight": 0, "centre_weight": 0}
FEATURES = torch.tensor([[2.0, 0], [0, 3], [1, 1]])
VIEWS = torch.tensor([[[1.0, 0], [0, 1], [1, 0]], [[0, 1], [0, 5], [2, 2]]])


def test_truncated_gce_ignores_an_unlikely_label():
    probabilities = torch.tensor([[0.81, 0.19], [0.36, 0.64], [0.09, 0.91]], requires_grad=True)
    loss = compute_truncated_gce(probabilities.log(), torch.tensor([0, 1, 0]), q=0.5, min_probability=0.25)
    assert loss.item() == pytest.approx(((0.2 - 1) + (0.4 - 1) + 0) / 3)  # (1 - √p) / 0.5, minus the threshold 1
    loss.backward()
    assert probabilities.grad.any(1).tolist() == [True, True, False]


def test_contrastive_loss_equals_equation_5():
    orthogonal, diagonal, parallel = np.exp(np.array([0, math.sqrt(0.5), 1]) / 0.1)
    ratios = [
        (parallel + orthogonal) / (orthogonal + diagonal),
        (parallel + parallel) / orthogonal,
        (diagonal + parallel) / diagonal,
    ]
    loss = compute_contrastive_loss(FEATURES, VIEWS, torch.tensor([0, 1, 1]))
    assert loss.item() == pytest.approx(-np.log(ratios).mean(), 1e-5)


def test_contrastive_loss_is_zero_for_a_single_class():
    assert compute_contrastive_loss(FEATURES, VIEWS, torch.tensor([1, 1, 1])) == 0


def test_center_loss_is_spread_minus_separation():
    features = torch.tensor([[0.0, 0], [2, 0], [4, 2], [4, 6]])
    loss = compute_center_loss(features, torch.tensor([0, 0, 1, 1]))
    assert loss.item() == pytest.approx((1 + 1 + 2 + 2) / 4 - 5)


@pytest.mark.parametrize("progress", [0, 0.1, 1])
def test_ramp_is_a_hyperbolic_tangent(progress):
    assert compute_ramp(progress) == pytest.approx(math.tanh(5 * progress))


def test_delay_pads_with_nan():
    delayed = delay_signal(torch.arange(8.0).reshape(2, 4, 1), torch.tensor([0, 2]))
    np.testing.assert_array_equal(delayed[..., 0], [[0, 1, 2, 3], [np.nan, np.nan, 4, 5]])


def test_objective_is_cross_entropy_with_all_losses_disabled():
    network = make_random_network(DrowsyDG, **LOSSES_DISABLED)
    inputs, labels = make_random_batch()
    expected = torch.nn.functional.cross_entropy(network(inputs)["label"], labels["label"][:, 0].long())
    assert network.compute_objective(None, inputs, labels, 1.0).item() == pytest.approx(expected.item())


def test_each_loss_changes_the_objective():
    objectives = set()
    for enabled_name in (*LOSSES_DISABLED, None):
        overrides = {name: value for name, value in LOSSES_DISABLED.items() if name != enabled_name}
        network = make_random_network(DrowsyDG, **overrides)
        objectives.add(network.compute_objective(None, *make_random_batch(), 1.0).item())
    assert len(objectives) == 4

import pytest
import torch
from torch.nn import functional

from support.networks import make_random_batch, make_random_network
from takeover.models.baselines.domain_generalization import Adversarial, GroupDro, VRex

SATURATED_PROGRESS = 10  # The ramp is 1 here.


def compute_domain_risks(network, inputs, labels):
    losses = functional.cross_entropy(network(inputs)["label"], labels["label"][:, 0].long(), reduction="none")
    return losses.detach().reshape(2, 2).mean(1).tolist()


def test_vrex_adds_the_variance_of_the_risks():
    network = make_random_network(VRex)
    batch = make_random_batch()
    first, second = compute_domain_risks(network, *batch)
    expected = (first + second) / 2 + 3 * ((first - second) / 2) ** 2
    assert network.compute_objective(None, *batch, SATURATED_PROGRESS).item() == pytest.approx(expected, 1e-5)


def test_group_dro_moves_from_the_mean_risk_towards_the_highest():
    network = make_random_network(GroupDro)
    batch = make_random_batch()
    risks = compute_domain_risks(network, *batch)
    objectives = [network.compute_objective(None, *batch, 0).item() for _ in range(2)]
    assert sum(risks) / 2 < objectives[0] < objectives[1] < max(risks)


def test_adversary_gradient_reaches_the_backbone_reversed():
    network = make_random_network(Adversarial)
    inputs, labels = make_random_batch()
    weight = network.embeddings[0].time_projection.linear.weight
    [early_gradient] = torch.autograd.grad(network.compute_objective(None, inputs, labels, 0), weight)
    [late_gradient] = torch.autograd.grad(network.compute_objective(None, inputs, labels, SATURATED_PROGRESS), weight)
    domain_loss = functional.cross_entropy(network.adversary(network.encode(inputs)), labels["domain"][:, 0])
    [domain_gradient] = torch.autograd.grad(domain_loss, weight)
    torch.testing.assert_close(late_gradient - early_gradient, -0.3 * domain_gradient, atol=1e-5, rtol=1e-3)

"""Small networks with random weights, and a batch for them."""

import torch

from takeover.models.data.dataset import DatasetSchema, Task
from takeover.models.registry import get_preset

SCHEMA = DatasetSchema(
    shapes={"ecg": (100, 1), "eda": (100, 1)}, tasks={"label": Task(classes=("a", "b"))}, domain_count=2
)


def randomize_parameters(network, sd):
    """Heads are initialized to zero, which would hide every effect of the inputs."""
    torch.manual_seed(0)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=sd)
    return network


def make_random_network(network_class, **overrides):
    """Return a network for SCHEMA without dropout. The same arguments give the same weights."""
    hyperparameters = get_preset("drowsydg", "short").with_overrides(dropout=0, **overrides)
    return randomize_parameters(network_class(hyperparameters, SCHEMA), sd=0.3)


def make_random_batch():
    """Return inputs and labels for SCHEMA: two windows of each domain, one of each class."""
    torch.manual_seed(1)
    inputs = {name: torch.randn(4, *shape) for name, shape in SCHEMA.shapes.items()}
    labels = {"label": torch.tensor([[0.0], [1], [1], [0]]), "domain": torch.tensor([[0], [0], [1], [1]])}
    return inputs, labels

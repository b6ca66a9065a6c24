"""Calibrates class probabilities and prediction intervals on validation data."""

import math

import numpy as np
import torch
from torch.nn import functional

from takeover.models.data.augmentation import Batch
from takeover.models.data.dataset import INTERVAL_LEVEL
from takeover.models.networks.base import Network, apply_in_batches

TEMPERATURE_GRID = np.geomspace(0.25, 32, 71)
TEMPERATURE_PRIOR_WEIGHT = 2.0  # Keeps the temperature near 1 when there are few labels.


@torch.no_grad()
def fit_temperatures(network: Network, inputs: Batch, labels: Batch) -> None:
    """Set each classification task's temperature T (Guo et al., 2017) to minimize Σ CE(logits / T) + λ log² T."""
    outputs = apply_in_batches(network, inputs)
    penalties = TEMPERATURE_PRIOR_WEIGHT * np.log(TEMPERATURE_GRID) ** 2
    for index, (name, task) in enumerate(network.tasks.items()):
        finite_mask = labels[name][:, 0].isfinite()
        if task.classes and finite_mask.any():
            logits = outputs[name][finite_mask]
            classes = labels[name][finite_mask, 0].long()
            losses = [
                float(functional.cross_entropy(logits / temperature, classes, reduction="sum"))
                for temperature in TEMPERATURE_GRID
            ]
            network.temperatures[index] = TEMPERATURE_GRID[np.argmin(losses + penalties)]


def compute_conformal_half_widths(errors: np.ndarray) -> np.ndarray:
    """Return the half-width of a split-conformal interval for each column of `errors`, shape (rows, columns).

    It is the ⌈INTERVAL_LEVEL (n + 1)⌉-th smallest of the n finite absolute errors, or NaN if n is too small.
    """
    column_count = errors.shape[1]
    sorted_errors = np.vstack([np.sort(np.abs(errors), axis=0), np.full(column_count, np.nan)])
    indices = [math.ceil(INTERVAL_LEVEL * (count + 1)) - 1 for count in np.isfinite(errors).sum(axis=0)]
    return np.asarray(sorted_errors[indices, range(column_count)])

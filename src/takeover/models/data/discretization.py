"""Derives class labels from a regression task, with cut-offs that the training rows determine."""

from dataclasses import replace

import numpy as np

from takeover.labeling.settings import classify_tot, compute_tot_cutoffs_s
from takeover.models.data.dataset import Arrays, Dataset

CutoffRule = str | tuple[float, float]  # A key of TOT_SCHEMES, or fixed cut-offs in seconds.


def discretize_labels(dataset: Dataset, train_indices: np.ndarray, rule: CutoffRule) -> tuple[Dataset, Arrays]:
    """Return the dataset with class labels for each task that has a `source_task`, and those tasks' cut-offs."""
    labels = dict(dataset.labels)
    cutoffs = {}
    for name, task in dataset.tasks.items():
        if task.source_task:
            values = dataset.labels[task.source_task]
            bounds = compute_tot_cutoffs_s(rule, values[train_indices]) if isinstance(rule, str) else rule
            labels[name] = classify_tot(values, bounds).astype(np.float32)
            cutoffs[name] = np.array(bounds)
    return replace(dataset, labels=labels), cutoffs

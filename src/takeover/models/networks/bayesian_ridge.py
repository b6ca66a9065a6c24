"""Linear and multinomial ridge regression whose penalties maximize the evidence (MacKay, 1992)."""

import numpy as np
from scipy.special import softmax

ITERATION_COUNT = 30
PRIOR_SD_RANGE = (0.01, 4.0)
MIN_NOISE_VARIANCE = 1e-3
MIN_EFFECTIVE_COUNT = 1e-9


def fit_bayesian_ridge(
    features: np.ndarray,
    targets: np.ndarray,
    prior_sds: np.ndarray,
    groups: np.ndarray,
    *,
    is_classification: bool,
    variance_penalties: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Return the posterior mode of the weights, shape (outputs, features).

    Each iteration takes one Newton step, and then re-estimates the noise variance σ² and the prior variances v:

        Σ = (XᵀX / σ² + diag(1 / v))⁻¹
        w ← w + Σ (Xᵀ(y - ŷ) / σ² - w / v)
        g = 1 - diag(Σ) / v
        σ² = |y - Xw|² / (n - sum(g))
        v solves σ² sum(w² / σ²) = v sum(g) + 2λv², with sums over a group's features and means over the outputs

    Args:
        features: Shape (rows, features).
        targets: Shape (rows, outputs), NaN where missing. One-hot rows for classification, which keeps σ² = 1.
        prior_sds: The initial prior SD of each feature's weights, shape (features,).
        groups: Shape (features,). Features with the same positive number share a learned prior. Group 0 keeps its own.
        variance_penalties: The rate λ of an exponential prior on v, for each group from 1 on.
    """
    labeled_rows = np.isfinite(targets).any(axis=1)
    used_mask = features[labeled_rows].any(axis=0)
    features = features[labeled_rows][:, used_mask]
    finite_mask = np.isfinite(targets[labeled_rows]).T  # (outputs, rows)
    targets = np.nan_to_num(targets[labeled_rows]).T  # (outputs, rows)
    membership = groups[used_mask, None] == np.unique(groups[groups > 0])  # (features, groups)

    prior_variances = np.tile(prior_sds[used_mask] ** 2.0, (len(targets), 1))  # (outputs, features)
    noise_variances = np.ones((len(targets), 1))
    weights = np.zeros_like(prior_variances)
    hessians = _compute_gram_matrices(features, finite_mask)  # (outputs, features, features)
    for _ in range(ITERATION_COUNT):
        fitted = weights @ features.T  # (outputs, rows)
        if is_classification:  # Twice the diagonal bounds the softmax's Hessian, so each class can step independently.
            fitted = softmax(fitted, axis=0)
            hessians = _compute_gram_matrices(features, 2 * fitted * (1 - fitted) + MIN_NOISE_VARIANCE)
        prior_precisions = np.eye(len(membership)) / prior_variances[:, None]
        covariances = np.linalg.inv(hessians / noise_variances[..., None] + prior_precisions)
        gradient = ((targets - fitted) * finite_mask / noise_variances) @ features - weights / prior_variances
        weights = weights + (covariances @ gradient[..., None])[..., 0]

        effective_counts = 1 - np.diagonal(covariances, axis1=1, axis2=2) / prior_variances
        if not is_classification:
            squared_errors = ((targets - weights @ features.T) * finite_mask) ** 2
            degrees_of_freedom = np.maximum(finite_mask.sum(1) - effective_counts.sum(1), 1)
            noise_variances = np.maximum(squared_errors.sum(1) / degrees_of_freedom, MIN_NOISE_VARIANCE)[:, None]
        norms = noise_variances * (weights**2 / noise_variances @ membership).mean(0)  # (outputs, groups)
        counts = np.maximum((effective_counts @ membership).mean(0), MIN_EFFECTIVE_COUNT)
        group_variances = 2 * norms / (counts + np.sqrt(counts**2 + 8 * variance_penalties * norms))
        group_variances = np.clip(group_variances, *np.square(PRIOR_SD_RANGE))
        prior_variances = np.where(membership.any(axis=1), group_variances @ membership.T, prior_variances)

    all_weights = np.zeros((len(weights), len(used_mask)))
    all_weights[:, used_mask] = weights
    return all_weights


def _compute_gram_matrices(features: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Return Xᵀ diag(w) X for each row w of `row_weights`. Broadcasting would hold a copy of X for each."""
    return np.stack([(features.T * weights) @ features for weights in row_weights])

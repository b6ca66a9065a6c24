import numpy as np
import torch
from scipy.stats import multivariate_normal

from takeover.models.networks.class_gaussians import CORRELATION_SHRINKAGE, VARIANCE_FLOOR, ClassGaussians


def test_outputs_equal_scipys_log_densities():
    rng = np.random.default_rng(0)
    classes = np.arange(40_000) % 2
    covariances = np.array([[[1, 0.8], [0.8, 1]], [[0.2, 0], [0, 3]], np.eye(2)])  # Class 2 has no rows.
    means = np.array([[1, 0], [-1, 0.5], [0, 0]])
    rows = means[classes] + np.matvec(np.linalg.cholesky(covariances)[classes], rng.normal(size=(len(classes), 2)))
    gaussians = ClassGaussians(feature_count=2, class_count=3)
    gaussians.fit(torch.tensor(rows), torch.tensor(classes))
    points = rng.normal(0, 0.5, size=(5, 2))
    shrunk = covariances * np.where(np.eye(2), 1, 1 - CORRELATION_SHRINKAGE) + VARIANCE_FLOOR * np.eye(2)
    expected = np.column_stack([multivariate_normal(*pair).logpdf(points) for pair in zip(means, shrunk, strict=True)])
    np.testing.assert_allclose(gaussians(torch.tensor(points).float()), expected + np.log(2 * np.pi), atol=0.1)

"""Regularized quadratic discriminant analysis, in operations that export to ONNX."""

import torch
from torch import Tensor, nn

CORRELATION_SHRINKAGE = 0.7  # A few participants do not determine the covariances between many features.
VARIANCE_FLOOR = 0.01  # Of z-scores.


class ClassGaussians(nn.Module):
    """One normal distribution of z-scores per class."""

    means: Tensor  # (classes, 1, features)
    whitening: Tensor  # (classes, features, features): maps deviations from the mean to independent z-scores.
    log_determinants: Tensor  # (classes,): of the covariances.

    def __init__(self, feature_count: int, class_count: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(class_count, 1, feature_count))
        self.register_buffer("whitening", torch.eye(feature_count).repeat(class_count, 1, 1))
        self.register_buffer("log_determinants", torch.zeros(class_count))

    def forward(self, z_scores: Tensor) -> Tensor:
        """(batch, features) -> twice each class's log density per feature, up to a constant: (batch, classes)."""
        squared_distances = ((z_scores - self.means) @ self.whitening).square().sum(-1).T
        return -(squared_distances + self.log_determinants) / z_scores.shape[1]

    def fit(self, z_scores: Tensor, classes: Tensor) -> None:
        """Each class also gets one row of the standard normal distribution, so a class without rows has that."""
        identity = torch.eye(z_scores.shape[1], dtype=torch.double)
        for index in range(len(self.means)):
            rows = z_scores[classes == index].double()
            mean = rows.sum(0) / (len(rows) + 1)
            covariance = ((rows - mean).T @ (rows - mean) + identity) / (len(rows) + 1)
            covariance = covariance.lerp(covariance * identity, CORRELATION_SHRINKAGE) + VARIANCE_FLOOR * identity
            factor = torch.linalg.cholesky(covariance)
            self.means[index] = mean
            self.whitening[index] = torch.linalg.solve_triangular(factor, identity, upper=False).T
            self.log_determinants[index] = 2 * factor.diagonal().log().sum()

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge

from takeover.models.networks.bayesian_ridge import fit_bayesian_ridge


@pytest.fixture
def regression_data():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 8))
    return features, features @ rng.normal(0, 0.3, 8) + rng.normal(size=200)


def test_regression_with_a_learned_prior_equals_scikit_learn(regression_data):
    features, values = regression_data
    weights = fit_bayesian_ridge(features, values[:, None], np.ones(8), groups=np.ones(8), is_classification=False)
    np.testing.assert_allclose(weights[0], BayesianRidge(fit_intercept=False).fit(features, values).coef_, atol=1e-4)


def test_classification_with_a_fixed_prior_equals_scikit_learn(regression_data):
    features, values = regression_data
    classes = np.digitize(values, [-0.5, 0.5])
    targets = np.eye(3)[classes]
    weights = fit_bayesian_ridge(features, targets, np.full(8, 0.5), groups=np.zeros(8), is_classification=True)
    reference = LogisticRegression(alpha=4.0, fit_intercept=False, tol=1e-8).fit(features, classes)
    np.testing.assert_allclose(weights, reference.coef_, atol=2e-3)


def test_penalized_prior_variance_maximizes_the_log_posterior(regression_data):
    features, values = regression_data
    penalty = 100.0

    def compute_cost(log_variances):
        prior_variance, noise_variance = np.exp(log_variances)
        covariance = prior_variance * features @ features.T + noise_variance * np.eye(len(values))
        log_evidence = -(np.linalg.slogdet(covariance)[1] + values @ np.linalg.solve(covariance, values)) / 2
        return penalty * prior_variance - log_evidence

    prior_variance, noise_variance = np.exp(minimize(compute_cost, [-3, 0]).x)
    expected = Ridge(alpha=noise_variance / prior_variance, fit_intercept=False).fit(features, values).coef_
    weights = fit_bayesian_ridge(
        features, values[:, None], np.ones(8), groups=np.ones(8), is_classification=False, variance_penalties=penalty
    )
    np.testing.assert_allclose(weights[0], expected, atol=1e-5)

"""The REML solver against its defining equations and against closed-form answers."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from support.simulated_trials import make_balanced_table
from takeover.analysis.statistics.hypothesis_tests import MixedModelAnalysis
from takeover.analysis.statistics.mixed_model import MixedModel

ROW_COUNT = 90


def make_unbalanced_data(seed):
    """Return the arguments of `MixedModel`, with two nested terms and a crossed one."""
    rng = np.random.default_rng(seed)
    participants, tasks, scenarios = (rng.integers(level_count, size=ROW_COUNT) for level_count in (9, 2, 5))
    groupings = [pd.factorize(codes)[0] for codes in (participants, 2 * participants + tasks, scenarios)]
    x = np.c_[np.ones(ROW_COUNT), tasks, rng.normal(size=ROW_COUNT)]
    y = rng.normal(size=ROW_COUNT) + sum(rng.normal(0, 0.7, ROW_COUNT)[codes] for codes in groupings)
    return y, x, groupings[0], groupings


def compute_dense_deviance(ratios, y, x, groupings):
    """The REML criterion as `MixedModel.compute_deviance` documents it, with (n, n) matrices."""
    v = np.eye(len(y)) + sum(ratio * (codes[:, None] == codes) for ratio, codes in zip(ratios, groupings, strict=True))
    v_inverse = np.linalg.inv(v)
    information = x.T @ v_inverse @ x
    p = v_inverse - v_inverse @ x @ np.linalg.solve(information, x.T @ v_inverse)
    return np.linalg.slogdet(v)[1] + np.linalg.slogdet(information)[1] + (len(y) - x.shape[1]) * np.log(y @ p @ y)


def test_deviance_equals_dense_formula_up_to_constant():
    y, x, participants, groupings = make_unbalanced_data(0)
    model = MixedModel(y, x, participants, groupings)
    points = np.array([[0, 0, 0], [0.5, 0, 2], [30, 0.1, 0.01]])
    offsets = [model.compute_deviance(point)[0] - compute_dense_deviance(point, y, x, groupings) for point in points]
    assert np.ptp(offsets) < 1e-8


def test_gradient_equals_finite_differences_of_dense_formula():
    y, x, participants, groupings = make_unbalanced_data(0)
    ratios = np.array([0.5, 0.2, 2.0])
    _, gradient = MixedModel(y, x, participants, groupings).compute_deviance(ratios)
    expected = optimize.approx_fprime(ratios, compute_dense_deviance, 1e-6, y, x, groupings)
    np.testing.assert_allclose(gradient, expected, atol=1e-3)


@pytest.mark.parametrize("initial_ratio", [0.0, 1e4])
def test_fit_does_not_depend_on_initial_ratios(initial_ratio):
    data = make_unbalanced_data(1)
    actual = MixedModel(*data).fit(np.full(3, initial_ratio)).variance_ratios
    np.testing.assert_allclose(actual, MixedModel(*data).fit().variance_ratios, atol=1e-5)


@pytest.mark.parametrize("sds", [(0.09, 0.075, 0.07), (3, 2, 1), (300, 100, 1), (1e4, 1, 1), (1e4, 1e4, 1)])
def test_slope_model_equals_repeated_measures_anova(sds):
    for seed in range(4):
        table = make_balanced_table(np.random.default_rng(seed), sds)
        analysis = MixedModelAnalysis(table, "y", ["task"], random_terms=[("participant", "task")])
        cells = table.groupby(["participant", "task"])["y"]
        means = cells.mean().unstack()
        paired = stats.ttest_rel(means["phone"], means["none"])
        test = analysis.test_term("task")
        np.testing.assert_allclose([test.f, test.df_error], [paired.statistic**2, 23], rtol=1e-3)
        residual_variance = cells.var().mean()
        cell_variance = (means["phone"] - means["none"]).var() / 2
        participant_variance = means.mean(axis=1).var() - cell_variance / 2
        expected = [participant_variance, cell_variance - residual_variance / 6, residual_variance]
        np.testing.assert_allclose(np.square(list(analysis.standard_deviations.values())), expected, rtol=1e-3)


@pytest.mark.parametrize("scenario_sd", [1, 100, 1e4])
def test_crossed_model_equals_two_way_anova(scenario_sd):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, 8)) + rng.normal(0, 2, (12, 1)) + rng.normal(0, scenario_sd, 8)
    table = pd.DataFrame(product(range(12), range(8)), columns=["participant", "scenario"]).assign(y=values.ravel())
    residuals = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
    residual_variance = (residuals**2).sum() / (11 * 7)
    expected = [
        values.mean(axis=1).var(ddof=1) - residual_variance / 8,
        values.mean(axis=0).var(ddof=1) - residual_variance / 12,
        residual_variance,
    ]
    sds = MixedModelAnalysis(table, "y", [], random_terms=[("scenario",)]).standard_deviations
    np.testing.assert_allclose(np.square(list(sds.values())), expected, rtol=1e-3)

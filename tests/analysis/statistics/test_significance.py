import numpy as np
import pytest
from scipy import stats

from takeover.analysis.statistics.significance import adjust_holm, compute_partial_eta_squared


def test_holm_adjustment_ignores_missing_p_values():
    np.testing.assert_allclose(adjust_holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])


def test_partial_eta_squared_follows_from_f():
    assert compute_partial_eta_squared(6.0, 2, 40).value == pytest.approx(12 / 52)


def test_partial_eta_squared_interval_inverts_noncentral_f():
    _, *limits = compute_partial_eta_squared(6.0, 2, 40)
    assert [stats.ncf.cdf(6, 2, 40, 40 * limit / (1 - limit)) for limit in limits] == pytest.approx([0.975, 0.025])


def test_partial_eta_squared_interval_of_small_f_starts_at_zero():
    assert compute_partial_eta_squared(1.0, 2, 40).ci_low == 0

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from takeover.analysis.statistics.correlation import (
    compute_participant_correlations,
    compute_repeated_measures_correlation,
    compute_spearman_correlation,
)


@pytest.fixture
def table():
    """x and y correlate positively within the 6 participants, and negatively between them."""
    rng = np.random.default_rng(0)
    participants = np.repeat(range(6), 8)
    x = rng.normal(size=48) + participants
    y = rng.normal(size=48) - participants + 0.5 * x
    return pd.DataFrame({"participant": participants, "x": x, "y": y})


def test_repeated_measures_correlation_equals_ancova(table):
    indicators = np.eye(6)[table["participant"]]
    null_squares, full_squares = (
        np.linalg.lstsq(design, table["y"])[1][0] for design in (indicators, np.c_[indicators, table["x"]])
    )
    result = compute_repeated_measures_correlation(table, "x", "y")
    assert result.r == pytest.approx(np.sqrt(1 - full_squares / null_squares))
    assert result.df == 41
    assert result.p == pytest.approx(stats.f.sf((null_squares - full_squares) / (full_squares / 41), 1, 41))


def test_spearman_correlation_equals_scipy(table):
    result = compute_spearman_correlation(table, "x", "y")
    assert (result.r, result.p) == pytest.approx(tuple(stats.spearmanr(table["x"], table["y"])))


def test_participant_correlation_equals_scipy(table):
    rows = table.query("participant == 2")
    expected = stats.spearmanr(rows["x"], rows["y"]).statistic
    assert compute_participant_correlations(table, "x", "y")[2] == pytest.approx(expected)


def test_participant_with_four_pairs_has_no_correlation(table):
    table.loc[:3, "x"] = np.nan
    assert compute_participant_correlations(table, "x", "y").index.tolist() == [1, 2, 3, 4, 5]

"""Correlations within and between participants. Rows with a missing value are left out."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from takeover.analysis.statistics.significance import ALPHA

MIN_PAIRS = 5
MIN_SUM_OF_SQUARES = 1e-12
MAX_ABS_R = 1 - 1e-12  # keeps Fisher's z finite
SPEARMAN_VARIANCE_FACTOR = 1.06  # Fieller, Hartley and Pearson, 1957


class Correlation(NamedTuple):
    """A coefficient with its 95% interval and its test against 0. The fields are CSV columns."""

    r: float = np.nan
    ci_low: float = np.nan
    ci_high: float = np.nan
    df: float = np.nan
    p: float = np.nan


def compute_repeated_measures_correlation(table: pd.DataFrame, x_column: str, y_column: str) -> Correlation:
    """Return Pearson's r after subtracting each participant's means (Bakdash and Marusich, 2017).

    It has rows - participants - 1 degrees of freedom.
    """
    columns = [x_column, y_column]
    pairs = table[["participant", *columns]].dropna()
    centered = pairs[columns] - pairs.groupby("participant")[columns].transform("mean")
    return _correlate_centered_columns(centered, df=len(pairs) - pairs["participant"].nunique() - 1)


def compute_spearman_correlation(table: pd.DataFrame, x_column: str, y_column: str) -> Correlation:
    """Return Pearson's r of the ranks, with rows - 2 degrees of freedom."""
    ranks = table[[x_column, y_column]].dropna().rank()
    return _correlate_centered_columns(ranks - ranks.mean(), len(ranks) - 2, SPEARMAN_VARIANCE_FACTOR)


def compute_participant_correlations(table: pd.DataFrame, x_column: str, y_column: str) -> pd.Series:
    """Return Spearman's rho of each participant who has `MIN_PAIRS` rows, and variation in both columns."""
    pairs = table[["participant", x_column, y_column]].dropna()
    participants = pairs["participant"]
    ranks = pairs.groupby(participants)[[x_column, y_column]].rank()
    centered = ranks - ranks.groupby(participants).transform("mean")
    sums_of_squares = (centered**2).groupby(participants).sum()
    sums_of_products = centered.prod(axis=1).groupby(participants).sum()
    correlations = sums_of_products / np.sqrt(sums_of_squares.prod(axis=1))
    return correlations[participants.value_counts().sort_index() >= MIN_PAIRS].dropna()


def _correlate_centered_columns(centered: pd.DataFrame, df: int, variance_factor: float = 1.0) -> Correlation:
    """Return r = x'y / √(x'x · y'y) for the two columns of `centered`, or NaN with too few rows or no variation.

    The test is t = r √(df / (1 - r²)). The interval is that of artanh r, with variance `variance_factor` / (df - 1).
    """
    x, y = centered.to_numpy(float).T
    if df < MIN_PAIRS - 2 or min(x @ x, y @ y) < MIN_SUM_OF_SQUARES:
        return Correlation()
    r = np.clip(x @ y / np.sqrt((x @ x) * (y @ y)), -MAX_ABS_R, MAX_ABS_R)
    half_width = stats.norm.isf(ALPHA / 2) * np.sqrt(variance_factor / (df - 1))
    ci_low, ci_high = np.tanh(np.arctanh(r) + np.array([-half_width, half_width]))
    t = r * np.sqrt(df / (1 - r**2))
    return Correlation(r, ci_low, ci_high, df, 2 * stats.t.sf(abs(t), df))

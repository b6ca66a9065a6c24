"""The agreement between two methods of measurement, as in the MUST paper's Appendices A and C."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from takeover.experiment.surveys.answers import SCALES
from takeover.labeling.settings import classify_rating
from takeover.recording.phases import PHASES

HEART_MEASURES = ("hr_bpm", "rmssd_ms", "sdnn_ms")
MIN_PEARSON_PAIRS = 3


class RatingAgreement(NamedTuple):
    # A row per pair of ratings: participant, scale, and the absolute point_difference and class_difference.
    pairs: pd.DataFrame
    # A row per participant whose ratings have a Pearson correlation: r and p.
    correlations: pd.DataFrame


def compute_heart_agreement(ppg: pd.DataFrame, ecg: pd.DataFrame) -> pd.DataFrame:
    """Compare two tables with a row per window. Return a row per measure, over the windows in which both have it.

    With the error e = PPG - ECG, `mae` is the mean of |e| and `bias` the mean of e. `r` is Pearson's.
    """
    rows = []
    for name in HEART_MEASURES:
        pairs = pd.DataFrame({"ecg": ecg[name], "ppg": ppg[name]}).dropna()
        errors = pairs["ppg"] - pairs["ecg"]
        r, _ = _compute_pearson_correlation(pairs["ecg"], pairs["ppg"])
        rows.append(
            {
                "measure": name,
                "windows": len(pairs),
                "ecg_mean": pairs["ecg"].mean(),
                "ecg_sd": pairs["ecg"].std(),
                "ppg_mean": pairs["ppg"].mean(),
                "ppg_sd": pairs["ppg"].std(),
                "mae": errors.abs().mean(),
                "bias": errors.mean(),
                "r": r,
            }
        )
    return pd.DataFrame(rows)


def compute_rating_agreement(events: pd.DataFrame) -> RatingAgreement | None:
    """Compare the ratings in situ with those by cued recall. Return None if nothing was rated both ways."""
    ratings = pd.concat(
        events[["participant"]].assign(
            scale=scale, recalled=events[f"{scale}_{phase}"], in_situ=events[f"{scale}_{phase}_in_situ"]
        )
        for scale in SCALES
        for phase in PHASES
    ).dropna()
    if ratings.empty:
        return None
    recalled = ratings["recalled"].to_numpy(float)
    in_situ = ratings["in_situ"].to_numpy(float)
    pairs = ratings[["participant", "scale"]].assign(
        point_difference=np.abs(recalled - in_situ),
        class_difference=np.abs(classify_rating(recalled) - classify_rating(in_situ)),
    )
    correlations = [
        _compute_pearson_correlation(rows["recalled"], rows["in_situ"]) for _, rows in ratings.groupby("participant")
    ]
    return RatingAgreement(pairs, pd.DataFrame(correlations, columns=["r", "p"]).dropna())


def _compute_pearson_correlation(x: pd.Series, y: pd.Series) -> tuple[float, float]:
    """Return r and its p-value, or NaN with too few pairs or no variation."""
    if len(x) < MIN_PEARSON_PAIRS or x.nunique() < 2 or y.nunique() < 2:
        return np.nan, np.nan
    result = stats.pearsonr(x, y)
    return float(result.statistic), float(result.pvalue)

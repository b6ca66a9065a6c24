"""Confidence intervals that resample whole participants, because one participant's trials are not independent."""

from collections.abc import Callable

import numpy as np

RESAMPLE_COUNT = 1000
MIN_PARTICIPANT_COUNT = 3
INTERVAL_PERCENTILES = (2.5, 97.5)


def bootstrap_participant_interval(
    statistic: Callable[[np.ndarray], np.ndarray], participants: np.ndarray, seed: int = 0
) -> tuple[float, float, float]:
    """Return a statistic and the bounds of its 95% percentile interval, which are NaN for under three participants.

    Args:
        statistic: Maps the number of times that each row is drawn, shape (resamples, rows), to shape (resamples,).
        participants: Each row's participant.
    """
    names, participant_indices = np.unique(participants, return_inverse=True)
    value = float(statistic(np.ones((1, len(participants))))[0])
    if len(names) < MIN_PARTICIPANT_COUNT or np.isnan(value):
        return value, np.nan, np.nan
    probabilities = np.full(len(names), 1 / len(names))
    draw_counts = np.random.default_rng(seed).multinomial(len(names), probabilities, RESAMPLE_COUNT)
    low, high = np.nanpercentile(statistic(draw_counts[:, participant_indices].astype(float)), INTERVAL_PERCENTILES)
    return value, float(low), float(high)

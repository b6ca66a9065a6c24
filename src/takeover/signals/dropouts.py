"""Finds and interpolates the samples of a biosignal that carry no signal: lost ones, and those of a stuck sensor."""

import numpy as np

from takeover.signals.resampling import find_true_runs

MAX_SHORT_DROPOUT_S = 0.135  # A cubic approximates a pulse wave for this long, except across its foot.
CUBIC_CONTEXT_S = 0.05


def find_dropouts(values: np.ndarray, rate_hz: float, min_gap_s: float, min_constant_s: float) -> np.ndarray:
    """Return the spans of `values` without signal, as start and end in seconds, shape (spans, 2), sorted by start.

    These are the non-finite runs longer than `min_gap_s`, and the constant runs longer than `min_constant_s`.
    """
    gaps = find_true_runs(~np.isfinite(values))
    constant_runs = find_true_runs(values[1:] == values[:-1]) + np.array([0, 1])
    spans = np.concatenate(
        [
            gaps[np.diff(gaps)[:, 0] > round(min_gap_s * rate_hz)],
            constant_runs[np.diff(constant_runs)[:, 0] > round(min_constant_s * rate_hz)],
        ]
    )
    return np.asarray(spans[np.argsort(spans[:, 0])] / rate_hz)


def overlaps_dropout(dropouts_s: np.ndarray, starts_s: np.ndarray, ends_s: np.ndarray) -> np.ndarray:
    """Return, for each span from `starts_s` to `ends_s`, whether it overlaps one of the disjoint `dropouts_s`."""
    return np.asarray(np.searchsorted(dropouts_s[:, 0], ends_s) > np.searchsorted(dropouts_s[:, 1], starts_s, "right"))


def is_short_dropout(dropouts_s: np.ndarray) -> np.ndarray:
    """Return which of `dropouts_s`, shape (spans, 2), `interpolate_dropouts` fills with a cubic."""
    return np.asarray(dropouts_s[:, 1] - dropouts_s[:, 0] < MAX_SHORT_DROPOUT_S)


def interpolate_dropouts(values: np.ndarray, rate_hz: float, dropouts_s: np.ndarray) -> np.ndarray:
    """Return `values` minus its first value, with `dropouts_s` and all non-finite samples interpolated.

    Short dropouts get the cubic that fits the CUBIC_CONTEXT_S on both sides, which leaves no kink. The rest is linear.
    """
    spans = np.round(dropouts_s * rate_hz).astype(int)
    is_valid = np.isfinite(values)
    for start, end in spans:
        is_valid[start:end] = False
    if not is_valid.any():
        return np.zeros(len(values))
    if not is_valid.all():
        values = np.interp(np.arange(len(values)), np.flatnonzero(is_valid), values[is_valid])
    values = values - values[0]
    context_length = max(round(CUBIC_CONTEXT_S * rate_hz), 2)
    for start, end in spans[is_short_dropout(dropouts_s)]:
        context = np.r_[start - context_length : start, end : end + context_length]
        if context[0] >= 0 and context[-1] < len(values):
            cubic = np.polyfit(context - start, values[context], 3)
            values[start:end] = np.polyval(cubic, np.arange(end - start))
    return np.asarray(values)

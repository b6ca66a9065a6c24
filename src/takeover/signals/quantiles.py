"""A quantile for the monitor's hot path, where numpy's has more overhead than work."""

import numpy as np


def select_quantile(values: np.ndarray, probability: float = 0.5) -> float:
    """Return the lower `probability` quantile, by default the median, of a non-empty 1-D array without NaN."""
    index = int(probability * (len(values) - 1))
    return float(np.partition(values, index)[index])

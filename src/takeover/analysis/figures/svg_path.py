"""Converts a curve to compact SVG path data."""

import numpy as np

from takeover.signals.resampling import find_true_runs

TARGET_POINT_COUNT = 120  # per segment of a curve


def format_svg_path(x_px: np.ndarray, y_px: np.ndarray) -> str:
    """Return the `d` attribute of a path through the points, decimated, with a gap at each point that is not finite."""
    segments = []
    for start, end in find_true_runs(np.isfinite(x_px + y_px)):
        indices = start + _select_points(y_px[start:end])
        points = zip(x_px[indices].tolist(), y_px[indices].tolist(), strict=True)
        segments.append("M" + " ".join(f"{x:.0f},{y:.1f}" for x, y in points))
    return "".join(segments)


def _select_points(y_px: np.ndarray) -> np.ndarray:
    """Return the indices of both ends, and of the minimum and maximum of each block, so that no peak is lost."""
    block_size = max(2 * len(y_px) // TARGET_POINT_COUNT, 1)
    block_count = len(y_px) // block_size
    blocks = y_px[: block_count * block_size].reshape(block_count, block_size)
    offsets = block_size * np.arange(block_count)
    indices = np.unique(np.r_[0, offsets + blocks.argmin(axis=1), offsets + blocks.argmax(axis=1), len(y_px) - 1])
    is_horizontal = np.diff(y_px[indices].round(1)) == 0
    is_redundant = np.zeros(len(indices), bool)
    is_redundant[1:-1] = is_horizontal[:-1] & is_horizontal[1:]
    return np.asarray(indices[~is_redundant])

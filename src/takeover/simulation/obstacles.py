"""Fixed objects beside the road that a simulator has and the OpenDRIVE lacks. The planner keeps actors off them."""

import numpy as np

from takeover.simulation.geometry import compute_overlaps

MAX_LEVEL_DIFFERENCE_M = 3.0  # distinguishes a bridge from the road beneath it


class Obstacles:
    """`rows` has shape (obstacle_count, 7): a Box, and the height of the road beside it."""

    def __init__(self, rows: np.ndarray | None = None) -> None:
        self.rows = np.empty((0, 7)) if rows is None else rows

    def overlap_any(self, boxes: np.ndarray, z_m: float) -> bool:
        """Return whether any of `boxes`, shape (box_count, 6), touches an obstacle on the level of `z_m`."""
        radii_m = np.hypot(self.rows[:, 4], self.rows[:, 5]) + np.hypot(boxes[:, 4], boxes[:, 5]).max()
        nearest_points = np.clip(self.rows[:, :2], boxes[:, :2].min(axis=0), boxes[:, :2].max(axis=0))
        is_near = np.linalg.norm(self.rows[:, :2] - nearest_points, axis=1) < radii_m
        nearby = self.rows[is_near & (np.abs(self.rows[:, 6] - z_m) < MAX_LEVEL_DIFFERENCE_M), :6]
        return bool(compute_overlaps(np.repeat(nearby, len(boxes), axis=0), np.tile(boxes, (len(nearby), 1))).any())

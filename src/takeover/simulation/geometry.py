"""Poses and oriented boxes in the plane: the distance between two boxes, its rate of change, and the time to contact.

The Numba kernels assign the x and y components of a vector in one statement.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

TIE_TOLERANCE_M = 1e-9  # Points whose distances differ by less are all nearest, as along two parallel edges.

# x, y, cosine and sine of the heading, half length, half width
Box = tuple[float, float, float, float, float, float]
# vx, vy, yaw rate
BoxVelocity = tuple[float, float, float]


class Pose(NamedTuple):
    """A position, and a heading counter-clockwise from the x axis."""

    x_m: float
    y_m: float
    heading_rad: float

    def offset_by(self, ahead_m: float = 0.0, left_m: float = 0.0, turn_rad: float = 0.0) -> Pose:
        """Return this pose translated in its own frame, and then rotated by `turn_rad`."""
        cos = math.cos(self.heading_rad)
        sin = math.sin(self.heading_rad)
        return Pose(
            self.x_m + ahead_m * cos - left_m * sin,
            self.y_m + ahead_m * sin + left_m * cos,
            self.heading_rad + turn_rad,
        )

    def locate_point(self, x_m: float, y_m: float) -> tuple[float, float]:
        """Return a point's coordinates in this pose's frame: (ahead_m, left_m)."""
        cos = math.cos(self.heading_rad)
        sin = math.sin(self.heading_rad)
        dx_m = x_m - self.x_m
        dy_m = y_m - self.y_m
        return dx_m * cos + dy_m * sin, dy_m * cos - dx_m * sin

    def to_box(self, length_m: float, width_m: float) -> Box:
        """Return a box of this size that is centred on this pose."""
        return self.x_m, self.y_m, math.cos(self.heading_rad), math.sin(self.heading_rad), length_m / 2, width_m / 2


def wrap_angle(angle_rad: float) -> float:
    """Return the equivalent angle in [-pi, pi]."""
    return math.remainder(angle_rad, math.tau)


def clamp(value: float, minimum: float, maximum: float) -> float:
    return value if minimum < value < maximum else max(minimum, min(maximum, value))  # The first is 3 times as fast.


def compute_corners(box: Box) -> list[tuple[float, float]]:
    """Return the four corners of `box`, clockwise from the front left."""
    x_m, y_m, cos, sin, half_length_m, half_width_m = box
    return [
        (
            x_m + end * half_length_m * cos - side * half_width_m * sin,
            y_m + end * half_length_m * sin + side * half_width_m * cos,
        )
        for end, side in ((1, 1), (1, -1), (-1, -1), (-1, 1))
    ]


def make_boxes(poses: np.ndarray, length_m: float | np.ndarray, width_m: float | np.ndarray) -> np.ndarray:
    """Return a `Box` per row, shape (count, 6), for `poses` of shape (count, 3)."""
    boxes = np.empty((len(poses), 6))
    boxes[:, :2] = poses[:, :2]
    boxes[:, 2] = np.cos(poses[:, 2])
    boxes[:, 3] = np.sin(poses[:, 2])
    boxes[:, 4] = length_m / 2
    boxes[:, 5] = width_m / 2
    return boxes


@njit(cache=True, forceinline=True, error_model="numpy")
def _clip_to_slab(offset: float, radius: float, speed: float, start: float, end: float) -> tuple[float, float]:
    """Narrow the interval (start, end) to the times t at which |offset + speed * t| <= radius."""
    inverse_speed = 1.0 / (speed if speed else 1.0)
    first = (-radius - offset) * inverse_speed
    second = (radius - offset) * inverse_speed
    first = first if speed else (-math.inf if abs(offset) <= radius else math.inf)
    second = second if speed else math.inf
    return max(start, min(first, second)), min(end, max(first, second))


@njit(cache=True, forceinline=True, error_model="numpy")
def compute_time_to_contact(a: Box, b: Box, vx: float, vy: float) -> float:
    """Return when `b`, moving at (vx, vy) relative to `a`, first touches it: 0 if it does already, infinite if never.

    By the separating axis theorem, the boxes touch while their projections overlap on both axes of both boxes.
    """
    dx, dy = b[0] - a[0], b[1] - a[1]
    cos, sin = abs(a[2] * b[2] + a[3] * b[3]), abs(a[2] * b[3] - a[3] * b[2])
    start, end = 0.0, math.inf
    start, end = _clip_to_slab(dx * a[2] + dy * a[3], a[4] + b[4] * cos + b[5] * sin, vx * a[2] + vy * a[3], start, end)
    start, end = _clip_to_slab(dy * a[2] - dx * a[3], a[5] + b[4] * sin + b[5] * cos, vy * a[2] - vx * a[3], start, end)
    start, end = _clip_to_slab(dx * b[2] + dy * b[3], b[4] + a[4] * cos + a[5] * sin, vx * b[2] + vy * b[3], start, end)
    start, end = _clip_to_slab(dy * b[2] - dx * b[3], b[5] + a[4] * sin + a[5] * cos, vy * b[2] - vx * b[3], start, end)
    return start if start <= end else math.inf


@njit(cache=True)
def boxes_overlap(a: Box, b: Box) -> bool:
    return bool(compute_time_to_contact(a, b, 0.0, 0.0) == 0.0)


@njit(cache=True)
def compute_overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return `boxes_overlap` for each pair of rows of `a` and `b`, both of shape (count, 6)."""
    overlap_mask = np.empty(len(a), np.bool_)
    for row in range(len(a)):
        p = a[row]
        q = b[row]
        overlap_mask[row] = boxes_overlap((p[0], p[1], p[2], p[3], p[4], p[5]), (q[0], q[1], q[2], q[3], q[4], q[5]))
    return overlap_mask


@njit(cache=True, forceinline=True, error_model="numpy")
def _find_nearest_corner(
    a: Box, b: Box, a_velocity: BoxVelocity, b_velocity: BoxVelocity
) -> tuple[float, float, float, float]:
    """Return the distance, closing speed and unit vector from `a` of the corner of `b` that is nearest to `a`."""
    hx, hy = a[2], a[3]
    dx, dy = b[0] - a[0], b[1] - a[1]
    wx, wy = b_velocity[0] - a_velocity[0], b_velocity[1] - a_velocity[1]
    # The centre, heading and relative velocity of b, in the frame of a.
    cx, cy = dx * hx + dy * hy, dy * hx - dx * hy
    cos, sin = hx * b[2] + hy * b[3], hx * b[3] - hy * b[2]
    vx, vy = wx * hx + wy * hy, wy * hx - wx * hy
    a_yaw_rate = a_velocity[2]
    b_yaw_rate = b_velocity[2]
    min_squared = math.inf
    best_closing = 0.0  # the closing speed times the distance
    gap_x, gap_y = 0.0, 0.0
    for corner in range(4):
        along, across = (1 - 2 * (corner & 1)) * b[4], (1 - (corner & 2)) * b[5]
        rx, ry = along * cos - across * sin, along * sin + across * cos
        px, py = cx + rx, cy + ry
        gx, gy = px - min(max(px, -a[4]), a[4]), py - min(max(py, -a[5]), a[5])
        squared = gx * gx + gy * gy
        tolerance = 2 * TIE_TOLERANCE_M * (abs(gx) + abs(gy))
        closing = -gx * (vx - b_yaw_rate * ry + a_yaw_rate * py) - gy * (vy + b_yaw_rate * rx - a_yaw_rate * px)
        # The branch predictor cannot foresee the nearest corner, so select it without a branch.
        is_best = (squared < min_squared - tolerance) | ((squared < min_squared + tolerance) & (closing > best_closing))
        min_squared = squared if is_best else min_squared
        best_closing = closing if is_best else best_closing
        gap_x, gap_y = gx if is_best else gap_x, gy if is_best else gap_y
    distance = math.sqrt(min_squared)
    scale = 1.0 / distance if distance else 0.0
    return distance, best_closing * scale, (gap_x * hx - gap_y * hy) * scale, (gap_x * hy + gap_y * hx) * scale


@njit(cache=True, forceinline=True, error_model="numpy")
def compute_approach(
    a: Box, b: Box, a_velocity: BoxVelocity, b_velocity: BoxVelocity
) -> tuple[float, float, float, float]:
    """Return the distance between two disjoint boxes, their closing speed, and the unit vector from `a` to `b`."""
    from_a = _find_nearest_corner(a, b, a_velocity, b_velocity)
    from_b = _find_nearest_corner(b, a, b_velocity, a_velocity)
    is_tie_or_nearer = from_b[0] < from_a[0] + TIE_TOLERANCE_M
    use_b = (from_b[0] < from_a[0] - TIE_TOLERANCE_M) | (is_tie_or_nearer & (from_b[1] > from_a[1]))
    return (
        from_b[0] if use_b else from_a[0],
        from_b[1] if use_b else from_a[1],
        -from_b[2] if use_b else from_a[2],
        -from_b[3] if use_b else from_a[3],
    )

"""Road-aligned (Frenet) coordinates along the ego's route: x is the distance along it, and y the offset to its left."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import scipy
from numba import njit

from takeover.labeling.episodes import Episode
from takeover.labeling.run_recording import RunRecording
from takeover.recording.markers import RouteMarker, select_markers
from takeover.recording.streams import Stream
from takeover.recording.verification import PLAN_FILE

POINT_SPACING_M = 2.0  # of `route_xy_m`
SMOOTHING_POINTS = 7  # The stored points are rounded to 1 cm.
SMOOTHING_ORDER = 2
ROUTE_MARGIN_M = 1000.0  # the length of route that is used behind and ahead of the ego
MAX_ROUTE_ERROR_M = 0.5
MIN_PATH_SCALE = 0.2  # limits the speed along the route of a point near the centre of a turn

type Boxes = dict[str, np.ndarray]  # the columns of `act` for one road user, without the suffix _i or _j
type RoutePoints = Sequence[Sequence[float]]  # (points, 2), in m


class ReferenceLine:
    """The part of a route around `ego`. Beyond its ends it continues straight."""

    def __init__(self, route_xy_m: RoutePoints, ego: Stream) -> None:
        last_index = int((ego["route_m"].max() + ROUTE_MARGIN_M) / POINT_SPACING_M)
        first_index = int((ego["route_m"].min() - ROUTE_MARGIN_M) / POINT_SPACING_M)
        first_index = max(min(first_index, len(route_xy_m) - SMOOTHING_POINTS), 0)
        xy_m = np.array(route_xy_m[first_index : last_index + 1])
        self._points_m = xy_m[:, 0] + 1j * xy_m[:, 1]
        self._stations_m = (first_index + np.arange(len(xy_m))) * POINT_SPACING_M
        dx, dy = scipy.signal.savgol_filter(xy_m, SMOOTHING_POINTS, SMOOTHING_ORDER, deriv=1, axis=0).T
        self._headings_rad = np.unwrap(np.arctan2(dy, dx))
        self._curvatures = np.gradient(self._headings_rad, POINT_SPACING_M)

    def matches_ego(self, ego: Stream) -> bool:
        """Return whether `ego` was driven along this route."""
        points_m, headings_rad = self.interpolate_pose(ego["route_m"])
        expected_m = points_m + 1j * ego["offset_m"] * np.exp(1j * headings_rad)
        return bool(np.median(np.abs(expected_m - (ego["x_m"] + 1j * ego["y_m"]))) < MAX_ROUTE_ERROR_M)

    def transform_boxes(self, boxes: Boxes, start_m: np.ndarray) -> Boxes:
        """Return `boxes` with x, y, vx, vy, hx and hy in road-aligned coordinates.

        A route may pass a point twice, so each box's nearest point is searched from its `start_m` along the route.
        """
        positions_m = boxes["x"] + 1j * boxes["y"]
        start_indices = np.minimum(np.searchsorted(self._stations_m, start_m), len(self._stations_m) - 1)
        indices = _find_nearest_indices(self._points_m, positions_m, start_indices)
        local_m = (positions_m - self._points_m[indices]) * np.exp(-1j * self._headings_rad[indices])
        path_scale = np.maximum(1 - self._curvatures[indices] * local_m.imag, MIN_PATH_SCALE)
        stations_m = self._stations_m[indices] + local_m.real / path_scale
        points_m, headings_rad = self.interpolate_pose(stations_m)
        rotation = np.exp(-1j * headings_rad)
        velocity_mps = (boxes["vx"] + 1j * boxes["vy"]) * rotation
        heading = (boxes["hx"] + 1j * boxes["hy"]) * rotation
        return boxes | {
            "x": stations_m,
            "y": ((positions_m - points_m) * rotation).imag,
            "vx": velocity_mps.real / path_scale,
            "vy": velocity_mps.imag,
            "hx": heading.real,
            "hy": heading.imag,
        }

    def interpolate_pose(self, stations_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the points (x + 1j * y) and the headings at `stations_m` along the route."""
        return (
            np.interp(stations_m, self._stations_m, self._points_m),
            np.interp(stations_m, self._stations_m, self._headings_rad),
        )


@njit(cache=True)
def _find_nearest_indices(points: np.ndarray, positions: np.ndarray, start_indices: np.ndarray) -> np.ndarray:
    """Return, for each position, the index of the locally nearest of `points`, by descent from its start index."""
    indices = start_indices.copy()
    for row in range(len(positions)):
        for step in (1, -1):
            distance = math.inf
            index = indices[row]
            while 0 <= index < len(points) and abs(points[index] - positions[row]) < distance:
                distance = abs(points[index] - positions[row])
                indices[row] = index
                index += step
    return indices


def load_reference_line(
    recording: RunRecording, episode: Episode, ego: Stream, run_directory: Path
) -> ReferenceLine | None:
    """Return the route of the episode's drive, from its `route` marker or else plan.json, or None if neither has it.

    Runs without that marker stored only each drive's first route, and not that of a repeat.
    """
    markers = select_markers(recording.markers, RouteMarker)
    recorded_routes = [marker.route_xy_m for marker in markers if marker.time_s <= episode.start.time_s]
    for route_xy_m in chain(recorded_routes[-1:], _read_planned_routes(run_directory / PLAN_FILE)):
        line = ReferenceLine(route_xy_m, ego)
        if line.matches_ego(ego):
            return line
    return None


def _read_planned_routes(path: Path) -> Iterator[RoutePoints]:
    with suppress(OSError, ValueError, KeyError):  # driving_missing_reason reports a missing route.
        for drive in json.loads(path.read_bytes())["drives"].values():
            yield drive["route_xy_m"]

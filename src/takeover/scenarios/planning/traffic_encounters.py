"""Plans the cars of `traffic_per_min` by rejection sampling.

A car is accepted only if it spawns and despawns out of view, and conflicts with no other car and no hazard.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from takeover.scenarios.planning.course import Course, PlacedScenario
from takeover.scenarios.planning.hazard_timing import sample_poses
from takeover.scenarios.planning.traffic_plan import CAR_COLOURS, TrafficVehicle
from takeover.scenarios.traffic_settings import DENSITY_RANGE_M
from takeover.simulation.geometry import compute_overlaps, make_boxes
from takeover.simulation.roads.cross_section import compute_cross_section
from takeover.simulation.roads.lane import Lane
from takeover.simulation.roads.route import Route, create_extended_route
from takeover.simulation.visibility import find_hidden_indices, is_in_view
from takeover.simulation.world import Bodies, Body, TrafficLightState

STEP_S = 0.25
ATTEMPTS_PER_CAR = 3
SPEED_FRACTION_RANGE = (0.65, 0.95)  # of the ego's cruising speed

# Each car has an encounter: a step at which it is near the ego.
ENCOUNTER_RADIUS_M = 12.0
MAX_BEFORE_ENCOUNTER_S = 50.0
MIN_AFTER_ENCOUNTER_S = 4.0
MAX_AFTER_ENCOUNTER_S = 25.0

PARKED_FRACTION = 0.25  # of the cars beside a parking lane
MIN_PARKING_WIDTH_M = 2.1
PARKING_END_CLEARANCE_M = 8.0  # from both ends of the lane
PARKING_KERB_GAP_M = 0.1

SEPARATION_STEPS = int(4.0 / STEP_S)  # No two tracks use the same piece of road within this time.
WIDTH_MARGIN_M = 0.5  # added to the width of the ego and of a hazard's actors

# From its TOR on, a hazard reserves a corridor of overlapping boxes along the route.
CORRIDOR_STEPS = int(25.0 / STEP_S)
CORRIDOR_MARGIN_M = 4.5  # on each side of the ego: room for any swerve
CORRIDOR_AFTER_TOR_M = 10.0
CORRIDOR_AFTER_CLEAR_M = 30.0
CORRIDOR_BOX_SPACING_M = 20.0
CORRIDOR_BOX_LENGTH_M = 22.0


@dataclass
class _Track:
    """The road that something occupies over time."""

    first_step: int
    boxes: np.ndarray  # (step_count, 6)

    @property
    def end_step(self) -> int:
        return self.first_step + len(self.boxes)

    @cached_property
    def bounds_m(self) -> tuple[np.ndarray, np.ndarray]:
        """A lower and an upper bound on the x and y of all boxes."""
        radii_m = self.boxes[:, 4:].sum(axis=1, keepdims=True)
        return (self.boxes[:, :2] - radii_m).min(axis=0), (self.boxes[:, :2] + radii_m).max(axis=0)


class _Trajectory(NamedTuple):
    """A candidate car's motion, with a row per step."""

    route: Route
    s_m: np.ndarray
    poses: np.ndarray
    left_m: float = 0.0


def plan_encounters(
    course: Course, bodies: Bodies, cars_per_min: float, avoids_carriageway: bool, rng: np.random.Generator
) -> list[TrafficVehicle]:
    """Return up to `cars_per_min` cars per minute of `course`, sorted by `appear_m`.

    With `avoids_carriageway`, none meets the ego on the lanes in its direction.
    """
    planner = _TrafficPlanner(course, bodies, avoids_carriageway, rng)
    car_count = int(cars_per_min * course.route.times_s[-1] / 60)
    for encounter_step in np.sort(rng.integers(0, planner.step_count, car_count)).tolist():
        for _ in range(ATTEMPTS_PER_CAR):
            if planner.try_add_car(encounter_step):
                break
    return sorted(planner.vehicles, key=lambda vehicle: vehicle.appear_m)


class _TrafficPlanner:
    def __init__(self, course: Course, bodies: Bodies, avoids_carriageway: bool, rng: np.random.Generator) -> None:
        self._avoids_carriageway = avoids_carriageway
        self._course = course
        self._car_body = bodies["car"]
        self._rng = rng
        route = course.route
        self._ego_s_m = np.interp(np.arange(0, route.times_s[-1], STEP_S), route.times_s, route.s_m)
        self._ego_poses = route.get_poses(self._ego_s_m)
        self._tracks = [_Track(0, _make_padded_boxes(self._ego_poses, bodies["ego"]))]
        for placed in course.placed:
            self._tracks += self._compute_hazard_tracks(placed, bodies["ego"])
            if placed.scenario.traffic.is_empty and not placed.scenario.traffic.needs_flow(course.network):
                self._tracks += self._compute_empty_lane_tracks(placed, bodies["ego"])
        self.step_count = len(self._ego_s_m)
        self.vehicles: list[TrafficVehicle] = []

    def try_add_car(self, encounter_step: int) -> bool:
        """Draw a car that is near the ego at `encounter_step`, and return whether it was accepted."""
        network = self._course.network
        body = replace(self._car_body, colour=CAR_COLOURS[self._rng.integers(len(CAR_COLOURS))])
        ego_s_m = float(self._ego_s_m[encounter_step])
        lane, station_m = self._draw_lane_point(ego_s_m)
        if self._avoids_carriageway and lane in self._course.route.get_lane(ego_s_m).carriageway:
            return False
        steps = np.arange(
            max(encounter_step - int(MAX_BEFORE_ENCOUNTER_S / STEP_S), 0),
            min(encounter_step + int(MAX_AFTER_ENCOUNTER_S / STEP_S), self.step_count),
        )
        kerb_m = _find_parking_kerb_m(lane, station_m)
        if kerb_m is not None and self._rng.random() < PARKED_FRACTION:
            is_parked = True
            trajectory = self._create_parked_trajectory(lane, station_m, body, kerb_m, len(steps))
        elif lane is not self._course.route.get_lane(ego_s_m):
            is_parked = False
            trajectory = self._draw_moving_trajectory(lane, station_m, (steps - encounter_step) * STEP_S)
        else:
            return False

        lifetime = self._find_lifetime(steps, trajectory.poses, encounter_step)
        if lifetime is None:
            return False
        route = trajectory.route
        steps = steps[lifetime]
        s_m = trajectory.s_m[lifetime]
        track = _Track(int(steps[0]), make_boxes(trajectory.poses[lifetime], body.length_m, body.width_m))
        if is_parked:
            if network.obstacles.overlap_any(track.boxes[:1], route.get_height_m(station_m)):
                return False
        elif np.diff(s_m).min() <= 0 or self._runs_red_light(route, s_m, steps):  # It stops at its route's ends.
            return False
        if any(_tracks_conflict(track, other) for other in self._tracks):
            return False

        self._tracks.append(track)
        appear_m = float(self._ego_s_m[steps[0]])
        self.vehicles.append(
            TrafficVehicle(body, route, float(s_m[0]), appear_m, len(steps) * STEP_S, is_parked, trajectory.left_m)
        )
        return True

    def _compute_hazard_tracks(self, placed: PlacedScenario, ego_body: Body) -> list[_Track]:
        """Return the tracks of a hazard's actors, and of its corridor."""
        appear_step, tor_step = np.searchsorted(self._ego_s_m, [placed.appear_m, placed.tor_m]).tolist()
        before_tor_s = [placed.get_script_time_s(s_m) for s_m in self._ego_s_m[appear_step:tor_step]]
        times_s = np.concatenate([before_tor_s, placed.timing.tor_s + np.arange(CORRIDOR_STEPS) * STEP_S])
        actor_tracks = [
            _Track(appear_step, _make_padded_boxes(sample_poses(actor, times_s), actor.body))
            for actor in placed.timing.actors
        ]
        corridor_s_m = np.arange(
            placed.tor_m + CORRIDOR_AFTER_TOR_M, placed.clear_m + CORRIDOR_AFTER_CLEAR_M, CORRIDOR_BOX_SPACING_M
        )
        corridor_width_m = ego_body.width_m + 2 * CORRIDOR_MARGIN_M
        boxes = make_boxes(self._course.route.get_poses(corridor_s_m), CORRIDOR_BOX_LENGTH_M, corridor_width_m)
        # Conflicts extend SEPARATION_STEPS both ways, so this start still lets a car pass just before the TOR.
        first_step = tor_step + SEPARATION_STEPS
        return actor_tracks + [_Track(first_step, np.tile(box, (CORRIDOR_STEPS, 1))) for box in boxes]

    def _compute_empty_lane_tracks(self, placed: PlacedScenario, ego_body: Body) -> list[_Track]:
        """Return tracks that reserve the ego's lane, as far as the density counts, at the TOR."""
        tor_step = int(np.searchsorted(self._ego_s_m, placed.tor_m))
        s_m = placed.tor_m + np.arange(-DENSITY_RANGE_M, DENSITY_RANGE_M + 1, ego_body.length_m)
        boxes = _make_padded_boxes(self._course.route.get_poses(s_m), ego_body)
        return [_Track(tor_step, box[None]) for box in boxes]

    def _draw_lane_point(self, ego_s_m: float) -> tuple[Lane, float]:
        route = self._course.route
        x_m, y_m, _ = route.get_pose(ego_s_m)
        points = self._course.network.find_lane_points(x_m, y_m, route.get_height_m(ego_s_m), ENCOUNTER_RADIUS_M)
        return points[self._rng.integers(len(points))]

    def _create_parked_trajectory(
        self, lane: Lane, station_m: float, body: Body, kerb_m: float, step_count: int
    ) -> _Trajectory:
        route = Route([lane], self._course.route.cruise_mps)
        left_m = lane.offside_sign * (body.width_m / 2 + PARKING_KERB_GAP_M - kerb_m)
        poses = np.tile(route.get_pose(station_m, left_m), (step_count, 1))
        return _Trajectory(route, np.full(step_count, station_m), poses, left_m)

    def _draw_moving_trajectory(self, lane: Lane, station_m: float, times_s: np.ndarray) -> _Trajectory:
        """Return the trajectory, at `times_s`, of a car that passes `station_m` along `lane` at time 0."""
        cruise_mps = self._course.route.cruise_mps
        speed_mps = self._rng.uniform(*SPEED_FRACTION_RANGE) * cruise_mps
        route, lane_start_m = create_extended_route(
            [lane], MAX_BEFORE_ENCOUNTER_S * cruise_mps, MAX_AFTER_ENCOUNTER_S * cruise_mps, speed_mps
        )
        s_m = np.interp(route.get_time_s(lane_start_m + station_m) + times_s, route.times_s, route.s_m)
        return _Trajectory(route, s_m, route.get_poses(s_m))

    def _find_lifetime(self, steps: np.ndarray, poses: np.ndarray, encounter_step: int) -> slice | None:
        """Return the shortest slice of `steps` around the encounter at both ends of which the car is out of view."""
        hidden_indices = find_hidden_indices(is_in_view(self._ego_poses[steps], poses, self._course.network.sight))
        spawn_indices = hidden_indices[steps[hidden_indices] < encounter_step]
        despawn_indices = hidden_indices[steps[hidden_indices] > encounter_step + MIN_AFTER_ENCOUNTER_S / STEP_S]
        if not len(spawn_indices) or not len(despawn_indices):
            return None
        return slice(spawn_indices[-1], despawn_indices[0] + 1)

    def _runs_red_light(self, route: Route, s_m: np.ndarray, steps: np.ndarray) -> bool:
        """Return whether a car at `s_m` along `route` enters a junction whose light is not green."""
        network = self._course.network
        for entry_m, lane in route.list_junction_entries():
            if s_m[0] < entry_m < s_m[-1] and lane.junction in network.signalised_junctions:
                ego_s_m = self._ego_s_m[steps[np.searchsorted(s_m, entry_m)]]
                state = TrafficLightState()
                for change in self._course.lights:
                    if change.junction == lane.junction and change.at_m < ego_s_m:
                        state = change.state
                if state.get_colour(network.get_signal_phase(lane)) != "green":
                    return True
        return False


def _make_padded_boxes(poses: np.ndarray, body: Body) -> np.ndarray:
    return make_boxes(poses, body.length_m, body.width_m + WIDTH_MARGIN_M)


def _find_parking_kerb_m(lane: Lane, station_m: float) -> float | None:
    """Return the distance from the centre of `lane` to its kerb, or None if no car can park there."""
    if lane.junction is not None or not PARKING_END_CLEARANCE_M < station_m < lane.length_m - PARKING_END_CLEARANCE_M:
        return None
    road = compute_cross_section(lane, station_m)
    if road.kerb_m is None or road.kerb_m <= road.half_width_m + MIN_PARKING_WIDTH_M:
        return None
    return road.kerb_m


def _tracks_conflict(track: _Track, other: _Track) -> bool:
    """Return whether the two tracks have overlapping boxes at most SEPARATION_STEPS apart."""
    if track.end_step + SEPARATION_STEPS <= other.first_step or other.end_step + SEPARATION_STEPS <= track.first_step:
        return False
    if (track.bounds_m[0] > other.bounds_m[1]).any() or (other.bounds_m[0] > track.bounds_m[1]).any():
        return False
    lags = np.arange(-SEPARATION_STEPS, SEPARATION_STEPS + 1)
    other_rows = np.arange(len(track.boxes))[:, None] + lags + track.first_step - other.first_step  # (rows, lags)
    rows, columns = np.nonzero((other_rows >= 0) & (other_rows < len(other.boxes)))
    return bool(compute_overlaps(track.boxes[rows], other.boxes[other_rows[rows, columns]]).any())

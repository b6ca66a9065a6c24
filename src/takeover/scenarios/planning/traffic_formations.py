"""Plans the flow of `vehicles_per_km` and `next_lane`: a formation for each TOR."""

import math

import numpy as np

from takeover.scenarios.planning.course import Course
from takeover.scenarios.planning.traffic_lanes import MAX_RANK, LaneTable, build_lane_table
from takeover.scenarios.planning.traffic_layout import BORDER_MARGIN_M, Layout, Spacing
from takeover.scenarios.planning.traffic_plan import FlowPlan, Formation, LaneTargets
from takeover.scenarios.planning.traffic_sites import create_layout
from takeover.scenarios.traffic_settings import DENSITY_RANGE_M, TrafficSettings
from takeover.simulation.world import Body

DRIFT_PER_RANK = 0.06  # Each lane is this fraction faster than the one on its nearside.
MAX_DRIFT = 0.15
MIN_RANGE_M = 1500.0  # of a formation, ahead and behind


def plan_flow(course: Course, default: TrafficSettings, car_body: Body, rng: np.random.Generator) -> FlowPlan | None:
    """Return the flow, or None if no trial controls its traffic. `default` applies to a course without trials."""
    settings = [placed.scenario.traffic for placed in course.placed] or [default]
    if not any(traffic.needs_flow(course.network) for traffic in settings):
        return None
    route = course.route
    table = build_lane_table(course.network, route)
    formations = []
    start_m = 0.0
    for placed in course.placed:
        if placed.scenario.traffic.needs_flow(course.network):
            layout = create_layout(placed.scenario, placed.timing)
        else:
            layout = Layout(placed.scenario.traffic, [], Spacing(placed.scenario.speed_mps, car_body.length_m), {})
        formations.append(_create_formation(table, layout, start_m, placed.tor_m, placed.clear_m, rng))
        start_m = placed.clear_m
    layout = Layout(settings[-1], [], Spacing(route.cruise_mps, car_body.length_m), {})
    formations.append(_create_formation(table, layout, start_m, route.length_m + MIN_RANGE_M, math.inf, rng))
    return FlowPlan(table, formations, car_body, int(rng.integers(2**63)))


def _create_formation(
    table: LaneTable, layout: Layout, start_m: float, tor_m: float, clear_m: float, rng: np.random.Generator
) -> Formation:
    """Return the formation that leads from `start_m` to `layout` at `tor_m`."""
    s_m = table.s_m
    first_sample, tor_sample, end_sample = np.searchsorted(s_m[:-1], [start_m, tor_m, tor_m + MIN_RANGE_M])
    speed_mps = layout.spacing.speed_mps
    range_m = MIN_RANGE_M + MAX_DRIFT * speed_mps * (table.times_s[tor_sample] - table.times_s[first_sample])

    def compute_leads_s(positions_m: np.ndarray) -> np.ndarray:
        """The speed profile matters only within DENSITY_RANGE_M, and may have ended beyond it."""
        range_m = DENSITY_RANGE_M if layout.ranks else 0.0
        near_m = np.clip(positions_m, -range_m, range_m)
        near_s = np.interp(tor_m + near_m, s_m, table.times_s) - np.interp(tor_m, s_m, table.times_s)
        return near_s + (positions_m - near_m) / speed_mps

    lanes = {}
    for rank in range(-MAX_RANK, MAX_RANK + 1):
        lane_indices = table.lane_indices[rank + MAX_RANK]
        if lane_indices[first_sample : end_sample + 1].max() < 0:
            continue
        positions_m = layout.draw_positions_m(rank, range_m, rng)
        reserved_m = layout.reserved_m.get(rank)
        is_closed_ahead = reserved_m is not None and reserved_m[1] > DENSITY_RANGE_M
        if is_closed_ahead:
            positions_m = positions_m[positions_m < DENSITY_RANGE_M]
        lanes[rank] = LaneTargets(
            compute_leads_s(positions_m),
            0.0 if reserved_m else float(np.clip(DRIFT_PER_RANK * rank, -MAX_DRIFT, MAX_DRIFT)),
            abs(rank) == 1 and layout.traffic.next_lane is not None,
            int(np.searchsorted(positions_m, reserved_m[0], "right")) if reserved_m else None,
            is_closed_ahead,
        )
    rear_s, front_s = compute_leads_s(np.array([-1, 1]) * (DENSITY_RANGE_M + BORDER_MARGIN_M / 2)).tolist()
    density = layout.traffic.vehicles_per_km or 0.0
    return Formation(tor_m, clear_m, density, lanes, layout.next_rank, (rear_s, front_s))

"""What a trial with controlled traffic requires of its site."""

import math
from functools import cache

import numpy as np

from takeover.scenarios import needs
from takeover.scenarios.hazard import Actor, SiteRequirement
from takeover.scenarios.planning.course import PlacedScenario
from takeover.scenarios.planning.hazard_timing import HazardTiming, UnsuitableSiteError, sample_poses
from takeover.scenarios.planning.sites import Approach
from takeover.scenarios.planning.traffic_lanes import SAMPLE_SPACING_M, find_lane_offsets_m
from takeover.scenarios.planning.traffic_layout import Interval, Layout, Spacing
from takeover.scenarios.settings import Scenario
from takeover.scenarios.traffic_settings import DENSITY_RANGE_M
from takeover.simulation.controllers import Extent, compute_extent
from takeover.simulation.roads.lane_offsets import measure_lane_offsets_m
from takeover.simulation.roads.network import RoadNetwork
from takeover.simulation.visibility import SightRange
from takeover.simulation.world import CAR, State

MAX_STRAIGHT_S = 9.0  # before the site

# Vehicles reach their slots by driving faster or slower than the ego, by at most the smaller of these.
MAX_SPEED_DIFFERENCE_MPS = 9.0
MAX_SPEED_DIFFERENCE_FRACTION = 0.4
SETTLING_S = 10.0
LAUNCH_MPS2 = 1.6
LAUNCH_SETTLING_S = 20.0  # from reaching the cruising speed to a drive's first TOR

ACTOR_STEP_S = 0.5
ACTOR_HORIZON_S = 5.0  # after the contact
LATERAL_MARGIN_M = 0.3  # beside a vehicle

TWO_LANES = needs.PARALLEL_LANE._replace(
    description="a second lane in the same direction, which vehicles_per_km and next_lane need",
    explain_failure=lambda sites: "on a road with one lane each way, remove them and use traffic_per_min",
)


def compute_max_speed_difference_mps(speed_mps: float) -> float:
    return min(MAX_SPEED_DIFFERENCE_MPS, MAX_SPEED_DIFFERENCE_FRACTION * speed_mps)


def _compute_preparation_s(scenario: Scenario, sight: SightRange) -> float:
    """Return the time from passing a hazard to the next TOR in which the traffic can fill or empty the road."""
    hazard = scenario.hazard
    distance_m = max(sight.ahead_m, DENSITY_RANGE_M) + sight.behind_m
    # The vehicles in the lane of a car that comes from ahead and cuts in can leave at the rear only.
    if not (hazard.conflict_s and hazard.estimate_approach_s(scenario.speed_mps, scenario.lead_s, sight.ahead_m)):
        distance_m /= 2
    return distance_m / compute_max_speed_difference_mps(scenario.speed_mps) + SETTLING_S


def compute_min_first_tor_s(scenario: Scenario, network: RoadNetwork) -> float:
    """Return the shortest time from a drive's standing start to the TOR of `scenario` that its traffic allows."""
    return scenario.speed_mps / LAUNCH_MPS2 + LAUNCH_SETTLING_S if scenario.traffic.needs_flow(network) else 0.0


def compute_min_gap_s(scenario: Scenario, last: PlacedScenario, network: RoadNetwork) -> float:
    """Return the shortest time from the site of `last` to that of `scenario` that its traffic allows."""
    if not scenario.traffic.needs_flow(network):
        return 0.0
    passing_s = (last.clear_m - last.site_m) / last.scenario.speed_mps
    return passing_s + _compute_preparation_s(scenario, network.sight) + scenario.lead_s + 1.0


def list_traffic_needs(scenario: Scenario, network: RoadNetwork) -> tuple[SiteRequirement, ...]:
    if not scenario.traffic.needs_flow(network):
        return ()
    if scenario.hazard.hazard_type not in ("vehicle", "pedestrian", "obstacle"):
        return (TWO_LANES,)
    return TWO_LANES, _require_straight(min(MAX_STRAIGHT_S - scenario.lead_s, 0.0))


def select_traffic_approaches(scenario: Scenario, network: RoadNetwork, approaches: list[Approach]) -> list[Approach]:
    """Return the `approaches` whose carriageway has room for the scenario's traffic, or raise UnsuitableSiteError."""
    if not scenario.traffic.needs_flow(network):
        return approaches

    @cache
    def find_error(lane_index: int, lane_count: int) -> UnsuitableSiteError | None:
        ranks = range(-lane_index, lane_count - lane_index)
        try:
            Layout(scenario.traffic, ranks, Spacing(scenario.speed_mps, CAR.length_m), {})
        except UnsuitableSiteError as error:
            return error
        return None

    lanes = (approach.candidate.lanes[0] for approach in approaches)
    errors = [find_error(lane.carriageway.index(lane), len(lane.carriageway)) for lane in lanes]
    if errors[0] and all(errors):
        raise errors[0]
    return [approach for approach, error in zip(approaches, errors, strict=True) if error is None]


def check_traffic_site(scenario: Scenario, timing: HazardTiming, last_clear_m: float) -> None:
    """Raise UnsuitableSiteError unless the scenario's traffic can be arranged by the TOR.

    `last_clear_m` is where the ego has passed the previous hazard, along the site's route, or -inf without one.
    """
    site = timing.site
    if not scenario.traffic.needs_flow(site.network):
        return
    required_s = compute_min_first_tor_s(scenario, site.network)
    if math.isfinite(last_clear_m):
        required_s = _compute_preparation_s(scenario, site.network.sight)
    available_s = site.route.get_time_s(timing.tor_m) - site.route.get_time_s(last_clear_m)
    if available_s < required_s:
        raise UnsuitableSiteError(
            "leaves time to arrange the traffic",
            f"{required_s:.0f} s needed from the start or the previous hazard to the TOR, {available_s:.0f} s found",
        )
    create_layout(scenario, timing)


def create_layout(scenario: Scenario, timing: HazardTiming) -> Layout:
    """Return the layout at the TOR, on the lanes that run beside the route while the traffic is being arranged."""
    site = timing.site
    route = site.route
    start_m = route.get_position_m(
        route.get_time_s(timing.tor_m) - _compute_preparation_s(scenario, site.network.sight)
    )
    end_m = min(max(timing.tor_m + DENSITY_RANGE_M, timing.clear_m), route.length_m)
    s_m = np.arange(start_m, end_m, SAMPLE_SPACING_M)
    offsets_by_rank = find_lane_offsets_m(site.network, route, s_m)
    tor_sample = np.searchsorted(s_m, timing.tor_m)
    offsets_m = {
        rank: values[tor_sample] for rank, values in offsets_by_rank.items() if np.isfinite(values[tor_sample])
    }
    lane_count = 1 + len(measure_lane_offsets_m(route, site.s_m))
    if len(offsets_m) != lane_count or any(np.isnan(offsets_by_rank[rank]).any() for rank in offsets_m):
        raise UnsuitableSiteError(
            "has a long enough road with several lanes for vehicles_per_km and next_lane",
            f"the same lanes are needed for {timing.tor_m - start_m:.0f} m before the TOR and "
            f"{end_m - timing.tor_m:.0f} m after it",
        )
    spacing = Spacing(site.speed_mps, site.bodies["car"].length_m)
    reserved_m = _find_reserved_m(timing, offsets_m, spacing, scenario.hazard.conflict_s)
    return Layout(scenario.traffic, sorted(offsets_m), spacing, reserved_m)


@cache
def _require_straight(before_tor_s: float) -> SiteRequirement:
    requirement = needs.road_shape("straight", before_tor_s)
    return requirement._replace(description="a straight, on which traffic cannot hide the hazard")


def _find_reserved_m(
    timing: HazardTiming, offsets_m: dict[int, float], spacing: Spacing, conflict_s: float
) -> dict[int, Interval]:
    """Return by rank the positions at which a vehicle that keeps the ego's speed would meet one of the actors."""
    site = timing.site
    end_s = timing.contact_s + max(ACTOR_HORIZON_S, conflict_s + 2 * ACTOR_STEP_S)
    times_s = np.arange(site.get_script_time_s(timing.appear_m), end_s, ACTOR_STEP_S)
    half_width_m = site.bodies["car"].width_m / 2 + LATERAL_MARGIN_M
    margin_m = spacing.min_gap_m + spacing.car_length_m / 2
    reserved_m: dict[int, Interval] = {}
    for actor in timing.actors:
        for ego_s_m, extent in _list_extents(timing, actor, times_s[times_s >= actor.appear_s]):
            for rank, offset_m in offsets_m.items():
                if extent.right_m - half_width_m < offset_m < extent.left_m + half_width_m:
                    start_m, end_m = reserved_m.get(rank, (math.inf, -math.inf))
                    reserved_m[rank] = (
                        min(start_m, extent.near_m - ego_s_m - margin_m),
                        max(end_m, extent.far_m - ego_s_m + margin_m),
                    )
    return reserved_m


def _list_extents(timing: HazardTiming, actor: Actor, times_s: np.ndarray) -> list[tuple[float, Extent]]:
    """Return the ego's position and the actor's extent at each of `times_s`."""
    site = timing.site
    extents = []
    near_m = site.s_m
    # Backwards from the site, so that each projection starts near its result.
    for time_s, pose in zip(times_s[::-1].tolist(), sample_poses(actor, times_s[::-1]).tolist(), strict=True):
        ahead_m, _ = site.route.get_pose(near_m).locate_point(*pose[:2])
        extent = compute_extent(site.route, near_m + ahead_m, actor.body, State(*pose))
        near_m = extent.near_m
        extents.append((site.get_ego_s_m(time_s), extent))
    return extents

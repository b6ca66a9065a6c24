"""Places scenarios on a map, in the order given, and joins them in one route."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, cycle, islice
from typing import NamedTuple

import numpy as np

from takeover.scenarios.needs import in_lane_number
from takeover.scenarios.planning.course import Course, PlacedScenario, list_scenario_keys
from takeover.scenarios.planning.hazard_timing import UnsuitableSiteError, compute_hazard_timing
from takeover.scenarios.planning.router import Router, get_router
from takeover.scenarios.planning.sites import Approach, RunUp, find_approaches
from takeover.scenarios.planning.traffic import plan_traffic
from takeover.scenarios.planning.traffic_lights import plan_traffic_lights
from takeover.scenarios.planning.traffic_sites import (
    check_traffic_site,
    compute_min_first_tor_s,
    compute_min_gap_s,
    list_traffic_needs,
    select_traffic_approaches,
)
from takeover.scenarios.settings import Scenario, ScenarioSettings
from takeover.simulation.roads.lane import Lane, find_lanes_ahead
from takeover.simulation.roads.network import RoadNetwork
from takeover.simulation.roads.route import ACCELERATION_MPS2, STANDING_START_MPS, Route
from takeover.simulation.world import Bodies

START_POSITION_M = 3.0
RUN_OUT_M = 500.0  # beyond the last lane that the plan needs
RECOVERY_S = 14.0  # from one site until the next hazard's actors may spawn
PRACTICE_LENGTH_FACTOR = 1.5  # allows for a driver who exceeds the cruising speed
SPEED_CHANGE_MPS2 = 1.0  # from one trial's speed to the next
AFTER_SPEED_CHANGE_S = 6.0  # until the next hazard's actors may spawn

# A drive with `first_tor_s` starts this near to its first TOR at least.
LAUNCH_DELAY_S = 1.3  # The drive starts with a blackout.
MIN_LAUNCH_MPS2 = 1.6
MIN_LAUNCH_W_PER_KG = 30.0  # net of drag; it limits the acceleration to motorway speeds
MIN_CRUISE_S = 2.0

# The search tries approaches in batches, and aims each batch at a longer gap.
BATCH_COUNT = 10
BATCH_SIZE = 20
BATCH_EXTRA_GAP_S = 3.0
MAX_IDENTICAL_ERRORS = 10  # On a ring, an error that recurs with the same numbers does not depend on the site.

# The cost of a site, in seconds of error in the gap.
SAME_SITE_RADIUS_M = 30.0
REPEATED_HAZARD_COST_S = 200.0  # for a site that the same hazard has used
REUSED_SITE_COST_S = 5.0  # for a site that any hazard has used
OFF_CIRCUIT_COST_S = 100.0
MAX_NEXT_SITE_COST_S = 1000.0
COST_JITTER_S = 4.0


def plan_course(
    network: RoadNetwork,
    scenarios: Sequence[Scenario],
    settings: ScenarioSettings,
    bodies: Bodies,
    rng: np.random.Generator,
) -> Course:
    """Return a course through `scenarios`, one per trial. One that cannot be placed is left out: see `unplaced`."""
    planner = _Planner(network, settings, bodies, rng)
    unplaced = {}
    feasible: list[tuple[str, Scenario, list[Approach]]] = []
    lane_needs = (in_lane_number(settings.lane),) if settings.lane else ()
    for key, scenario in zip(list_scenario_keys(scenarios), scenarios, strict=True):
        hazard = scenario.hazard
        run_up = RunUp(scenario.speed_mps, scenario.lead_s, hazard.conflict_s)
        try:
            requirements = (*lane_needs, *list_traffic_needs(scenario, network), *hazard.list_needs())
            approaches = select_traffic_approaches(
                scenario, network, find_approaches(network, hazard.place, requirements, run_up)
            )
        except UnsuitableSiteError as error:
            unplaced[key] = str(error)
        else:
            feasible.append((key, scenario, approaches))
    for index, (key, scenario, approaches) in enumerate(feasible):
        *_, next_approaches = feasible[min(index + 1, len(feasible) - 1)]
        try:
            planner.add_scenario(scenario, approaches, next_approaches, remaining_count=len(feasible) - index)
        except UnsuitableSiteError as error:
            unplaced[key] = str(error)
    return planner.build_course(planner.lanes or [planner.choose_start_lane()], unplaced)


def plan_practice(
    network: RoadNetwork, duration_s: float, settings: ScenarioSettings, bodies: Bodies, rng: np.random.Generator
) -> Course:
    """Return a course without hazards, for a drive of `duration_s`."""
    planner = _Planner(network, settings, bodies, rng)
    start_lane = planner.choose_start_lane()
    lane_path = planner.router.find_path(start_lane, start_lane, PRACTICE_LENGTH_FACTOR * duration_s, rng)
    return planner.build_course([*lane_path, start_lane], {})


class _Leg(NamedTuple):
    """An approach, and the lanes that lead to it from the end of the route so far."""

    approach: Approach
    lane_path: tuple[Lane, ...]


class _Planner:
    def __init__(
        self, network: RoadNetwork, settings: ScenarioSettings, bodies: Bodies, rng: np.random.Generator
    ) -> None:
        self._network = network
        self._settings = settings
        self._bodies = bodies
        self._rng = rng
        self._used_sites: list[tuple[str, tuple[float, float]]] = []  # hazard id and point
        self._speed_limits: list[tuple[float, float]] = []  # position and speed at both ends of each speed change
        self.cruise_mps = settings.speed_kmh / 3.6  # of the scenario that is being added
        self.lanes: list[Lane] = []
        self.placed: list[PlacedScenario] = []

    @property
    def router(self) -> Router:
        return get_router(self._network, self.cruise_mps, self._settings.lane)

    def build_course(self, lanes: list[Lane], unplaced: dict[str, str]) -> Course:
        """Return the course along `lanes`, with a run-out, traffic lights and traffic."""
        route = Route(
            [*lanes, *find_lanes_ahead(lanes, RUN_OUT_M)],
            max((placed.scenario.speed_mps for placed in self.placed), default=self.cruise_mps),
            start_mps=STANDING_START_MPS,
            speed_limits=self._speed_limits,
        )
        lights = plan_traffic_lights(self._network, route)
        course = Course(self._network, route, self._choose_start_m(route), self.placed, unplaced, lights)
        return replace(course, traffic=plan_traffic(course, self._bodies, self._settings, self._rng))

    def choose_start_lane(self, destinations: Sequence[Approach] = (), max_time_s: float = math.inf) -> Lane:
        """Return a random lane outside junctions, on the circuit or else at the start of a road.

        If possible, one of `destinations` can be reached from it within `max_time_s`.
        """
        router = self.router
        times_s = np.zeros(len(router.lanes))
        if destinations:
            times_s = router.compute_times_to(approach.lanes[0] for approach in destinations)

        def get_sort_key(index: int) -> tuple[bool, bool, bool, bool, float]:
            lane = router.lanes[index]
            is_unreachable = np.isinf(times_s[index])
            wastes_road = not router.circuit_mask[index] and bool(lane.predecessors)
            is_far = times_s[index] > max_time_s
            return is_unreachable, wastes_road, lane.junction is not None, is_far, self._rng.random()

        return router.lanes[min(range(len(router.lanes)), key=get_sort_key)]

    def add_scenario(
        self, scenario: Scenario, approaches: list[Approach], next_approaches: list[Approach], remaining_count: int
    ) -> None:
        """Extend the route to one of `approaches`, preferably one that is near to one of `next_approaches`.

        `remaining_count` scenarios, including this one, share what is left of a road without loops.

        Raises:
            UnsuitableSiteError: No approach works. The route is unchanged.
        """
        self.cruise_mps = scenario.speed_mps
        gap_s = self._rng.uniform(*scenario.gap_s or self._settings.gap_s)
        if not self.placed and self._settings.first_tor_s:
            gap_s = max(gap_s, self._settings.first_tor_s + scenario.lead_s)
        if not self.placed:
            gap_s = max(gap_s, compute_min_first_tor_s(scenario, self._network) + scenario.lead_s)
        to_next_s = self.router.compute_times_to(approach.lanes[0] for approach in next_approaches)
        start_lane = self.lanes[-1] if self.lanes else self._choose_first_lane(approaches, to_next_s, gap_s)
        # From here on, positions are measured from the start of `start_lane`.
        base_m = sum(lane.length_m for lane in self.lanes[:-1])
        last_site_m = START_POSITION_M
        min_appear_m = START_POSITION_M
        speed_change: list[tuple[float, float]] = []
        if self.placed:
            last = self.placed[-1]
            last_site_m = last.site_m - base_m
            gap_s = max(gap_s, compute_min_gap_s(scenario, last, self._network))
            speed_change = _plan_speed_change(last, self.cruise_mps)
            (start_m, last_mps), (end_m, _) = speed_change
            settling_m = 0.0 if last_mps == self.cruise_mps else AFTER_SPEED_CHANGE_S * self.cruise_mps
            min_appear_m = max(end_m + settling_m - base_m, 0.0)
            # The search assumes `cruise_mps` from the last site on.
            elapsed_s = (start_m - last.site_m) / last_mps + abs(self.cruise_mps - last_mps) / SPEED_CHANGE_MPS2
            gap_s += (end_m - last.site_m) / self.cruise_mps - elapsed_s
        if approach_s := scenario.hazard.estimate_approach_s(
            self.cruise_mps, scenario.lead_s, self._network.sight.ahead_m
        ):
            gap_s = max(gap_s, approach_s + (min_appear_m - last_site_m) / self.cruise_mps)
        distances_m = self._measure_distances_m(start_lane, approaches)
        remaining_m = distances_m.max() - last_site_m
        usable_approaches = approaches
        has_circuit = self.router.can_reach_circuit(start_lane)
        if not has_circuit:  # The gaps shrink to fit.
            gap_s = min(gap_s, remaining_m / self.cruise_mps / remaining_count)
        target_s = gap_s + last_site_m / self.cruise_mps
        # On a ring, a detour takes a whole lap. It is needed only if every site comes too soon.
        is_within_lap = target_s <= self.router.lap_s and distances_m.max() > min_appear_m
        if is_within_lap or not has_circuit:  # Without a detour, sites that come too soon are useless.
            usable_approaches = list(compress(approaches, distances_m > min_appear_m))
        ranking = self._rank_approaches(scenario, usable_approaches, to_next_s, start_lane, target_s)
        errors: dict[_Leg, UnsuitableSiteError] = {}
        for leg in self._iter_legs(ranking, start_lane, target_s):
            if leg in errors:
                continue
            try:
                self._append_leg(scenario, leg, base_m, min_appear_m)
            except UnsuitableSiteError as error:
                errors[leg] = error
                identical_count = sum(other.args == error.args for other in errors.values())
                if is_within_lap and identical_count >= MAX_IDENTICAL_ERRORS:
                    break
            else:
                self._speed_limits += speed_change
                return
        if self.placed and not (errors and self.router.is_on_circuit(start_lane)):
            self._check_remaining_road(scenario, approaches, max(remaining_m, 0.0))
        raise _summarise_errors(list(errors.values()), len(approaches))

    def _choose_start_m(self, route: Route) -> float:
        """Return the position at which the drive starts. With `first_tor_s`, it skips the beginning of `route`."""
        if not (self.placed and self._settings.first_tor_s):
            return START_POSITION_M
        first = self.placed[0]
        speed_mps = first.scenario.speed_mps
        lost_s = LAUNCH_DELAY_S + speed_mps / (2 * ACCELERATION_MPS2)
        first_tor_s = max(self._settings.first_tor_s, compute_min_first_tor_s(first.scenario, self._network))
        start_m = route.get_position_m(route.get_time_s(first.tor_m) - first_tor_s + lost_s)
        launch_m = max(speed_mps**2 / (2 * MIN_LAUNCH_MPS2), speed_mps**3 / (3 * MIN_LAUNCH_W_PER_KG))
        min_run_up_m = launch_m + MIN_CRUISE_S * speed_mps
        return max(min(start_m, first.tor_m - min_run_up_m), START_POSITION_M)

    def _choose_first_lane(self, approaches: list[Approach], to_next_s: np.ndarray, gap_s: float) -> Lane:
        """Return a lane within a third of `gap_s` of an approach that is within half of it of the next scenario."""
        lane_indices = self.router.lane_indices
        near_approaches = [
            approach for approach in approaches if to_next_s[lane_indices[approach.lanes[-1]]] < gap_s / 2
        ]
        return self.choose_start_lane(near_approaches or approaches, gap_s / 3)

    def _append_leg(self, scenario: Scenario, leg: _Leg, base_m: float, min_appear_m: float) -> None:
        """Place `scenario` at the site of `leg`, or raise UnsuitableSiteError."""
        start_mps = math.inf if self.lanes else STANDING_START_MPS
        route = Route([*leg.lane_path, *leg.approach.lanes], self.cruise_mps, start_mps=start_mps)
        site = leg.approach.create_site(self._network, route, route.lane_starts_m[len(leg.lane_path)], self._bodies)
        timing = compute_hazard_timing(scenario.hazard, site, min_appear_m)
        check_traffic_site(scenario, timing, self.placed[-1].clear_m - base_m if self.placed else -math.inf)
        self.lanes[-1:] = route.lanes
        self.placed.append(PlacedScenario(scenario, timing, base_m))
        self._used_sites.append((scenario.hazard.id, leg.approach.point))

    def _measure_distances_m(self, start_lane: Lane, approaches: list[Approach]) -> np.ndarray:
        """Return the distance at cruising speed from the start of `start_lane` to each site; 0 if it is unreachable."""
        indices = [self.router.lane_indices[approach.lanes[0]] for approach in approaches]
        times_s = self.router.compute_times_from(start_lane)[indices]
        distances_m = times_s * self.cruise_mps + [approach.s_m for approach in approaches]
        return np.where(np.isfinite(distances_m), distances_m, 0.0)

    def _check_remaining_road(self, scenario: Scenario, approaches: list[Approach], remaining_m: float) -> None:
        """Raise UnsuitableSiteError if `scenario` also fails alone, or needs over `remaining_m` after the last site."""
        # A separate generator leaves the rest of the plan as it is.
        planner = _Planner(self._network, self._settings, self._bodies, np.random.default_rng(0))
        planner.add_scenario(scenario, approaches, approaches, remaining_count=1)
        [placed_alone] = planner.placed
        required_m = RECOVERY_S * self.cruise_mps + placed_alone.site_m - placed_alone.appear_m
        if remaining_m < required_m:
            last = self.placed[-1]
            raise UnsuitableSiteError(
                "is left, because earlier hazards used up the road",
                f"{last.scenario.name} is {last.site_m:.0f} m along the route; {required_m:.0f} m needed from there to "
                f"a suitable site, {remaining_m:.0f} m found; split the drive, or use a map with a loop",
            )

    def _rank_approaches(
        self, scenario: Scenario, approaches: list[Approach], to_next_s: np.ndarray, start_lane: Lane, target_s: float
    ) -> list[tuple[float, Approach]]:
        """Return the reachable `approaches` with their costs, sorted by cost plus the expected error in the gap."""
        router = self.router
        from_start_s = router.compute_times_from(start_lane)
        has_circuit = router.can_reach_circuit(start_lane)
        can_detour = target_s > router.lap_s
        entries = []
        for approach in approaches:
            entry_index = router.lane_indices[approach.lanes[0]]
            if not np.isfinite(from_start_s[entry_index]):
                continue
            next_site_s = to_next_s[router.lane_indices[approach.lanes[-1]]]
            if has_circuit:  # Otherwise run_up_s grows along a long lane, and would favour sites that come too soon.
                next_site_s += approach.run_up_s
            cost_s = self._compute_cost_s(scenario, approach, next_site_s if can_detour else 0.0)
            lateness_s = from_start_s[entry_index] + approach.run_up_s - target_s
            # On the circuit, a detour can delay a site that comes too soon. On a ring it takes a whole lap.
            gap_error_s = max(lateness_s, 0.0) if can_detour and router.circuit_mask[entry_index] else abs(lateness_s)
            entries.append((cost_s + gap_error_s + self._rng.uniform(0, COST_JITTER_S), cost_s, approach))
        return [(cost_s, approach) for _, cost_s, approach in sorted(entries, key=lambda entry: entry[0])]

    def _compute_cost_s(self, scenario: Scenario, approach: Approach, next_site_s: float) -> float:
        nearby_hazard_ids = [
            hazard_id for hazard_id, point in self._used_sites if math.dist(point, approach.point) < SAME_SITE_RADIUS_M
        ]
        cost_s = 0.0
        if scenario.hazard.id in nearby_hazard_ids:
            cost_s += REPEATED_HAZARD_COST_S
        if nearby_hazard_ids:
            cost_s += REUSED_SITE_COST_S
        if not self.router.is_on_circuit(approach.lanes[-1]):
            cost_s += OFF_CIRCUIT_COST_S
        min_gap_s, _ = self._settings.gap_s
        return cost_s + min(max(next_site_s - min_gap_s, 0.0), MAX_NEXT_SITE_COST_S)

    def _iter_legs(self, ranking: list[tuple[float, Approach]], start_lane: Lane, target_s: float) -> Iterator[_Leg]:
        """Yield random legs to the ranked approaches, in batches sorted by cost plus the error in the gap.

        Approaches repeat, because a site may work with some lane paths only.
        """
        repeated_ranking = cycle(ranking)
        for batch_index in range(BATCH_COUNT):
            entries = []
            for cost_s, approach in islice(repeated_ranking, BATCH_SIZE):
                duration_s = target_s - approach.run_up_s + BATCH_EXTRA_GAP_S * batch_index
                lane_path = self.router.find_path(start_lane, approach.lanes[0], duration_s, self._rng)
                gap_error_s = abs(self.router.compute_duration_s(lane_path) - duration_s)
                entries.append((cost_s + gap_error_s, _Leg(approach, tuple(lane_path))))
            yield from (leg for _, leg in sorted(entries, key=lambda entry: entry[0]))


def _plan_speed_change(last: PlacedScenario, speed_mps: float) -> list[tuple[float, float]]:
    """Return the position and speed at the start and the end of the change to `speed_mps`, after `last`'s recovery."""
    last_mps = last.scenario.speed_mps
    start_m = last.site_m + (last.scenario.hazard.conflict_s + RECOVERY_S) * last_mps
    return [(start_m, last_mps), (start_m + abs(speed_mps**2 - last_mps**2) / (2 * SPEED_CHANGE_MPS2), speed_mps)]


def _summarise_errors(errors: list[UnsuitableSiteError], approach_count: int) -> UnsuitableSiteError:
    """Return an error for the requirement that most attempts failed."""
    if not errors:
        return UnsuitableSiteError("can be reached from the route's start", f"{approach_count} sites are suitable")
    errors_by_requirement: dict[str, list[UnsuitableSiteError]] = {}
    for error in errors:
        errors_by_requirement.setdefault(error.requirement, []).append(error)
    most_common = max(errors_by_requirement.values(), key=len)
    detail = f"in {len(most_common)} of {len(errors)} attempts; {most_common[0].detail}"
    return UnsuitableSiteError(most_common[0].requirement, detail)

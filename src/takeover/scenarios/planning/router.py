"""Finds lane paths through a road network that take approximately a given time."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import scipy

from takeover.scenarios.needs import get_lane_number
from takeover.simulation.roads.lane import MIN_LANE_LENGTH_M, Lane
from takeover.simulation.roads.network import RoadNetwork
from takeover.simulation.roads.route import ACCELERATION_MPS2, DECELERATION_MPS2, MAX_LATERAL_MPS2

DURATION_TOLERANCE_S = 3.0
MAX_CACHED_SOURCE_COUNT = 512


class Router:
    """The graph of a network's driving lanes, weighted by travel time. Arrays have an element for each of `lanes`.

    Attributes:
        circuit_mask: The largest strongly connected component. A route that leaves it may be unable to return.
            With `lane_number`, only the lanes with that number from the kerb count towards a component's size.
        lap_s: The time round the circuit if that is a ring without forks, and otherwise 0.
    """

    def __init__(self, network: RoadNetwork, cruise_mps: float, lane_number: int | None = None) -> None:
        self.lanes = network.driving_lanes
        self.lane_indices = {lane: index for index, lane in enumerate(self.lanes)}
        self._durations_s = np.array([_estimate_duration_s(lane, cruise_mps) for lane in self.lanes])
        edges = [
            (index, self.lane_indices[other]) for index, lane in enumerate(self.lanes) for other in lane.successors
        ]
        sources, targets = np.array(edges, np.int32).reshape(-1, 2).T
        shape = (len(self.lanes), len(self.lanes))
        self._graph = scipy.sparse.csr_array((self._durations_s[sources], (sources, targets)), shape=shape)
        _, components = scipy.sparse.csgraph.connected_components(self._graph, connection="strong")
        weights_s = self._durations_s * [lane_number in (None, get_lane_number(lane)) for lane in self.lanes]
        loop_durations_s = np.where(np.bincount(components) > 1, np.bincount(components, weights_s), 0.0)
        self.circuit_mask = (components == np.argmax(loop_durations_s)) & bool(loop_durations_s.any())
        is_ring = np.sum(self.circuit_mask[sources] & self.circuit_mask[targets]) == self.circuit_mask.sum()
        self.lap_s = float(self._durations_s[self.circuit_mask].sum()) if is_ring else 0.0
        self._reversed_graph = self._graph.T.tocsr()
        self._run_dijkstra = lru_cache(MAX_CACHED_SOURCE_COUNT)(self._compute_shortest_paths)

    def is_on_circuit(self, lane: Lane) -> bool:
        return bool(self.circuit_mask[self.lane_indices[lane]])

    def can_reach_circuit(self, lane: Lane) -> bool:
        return bool(self.circuit_mask[np.isfinite(self.compute_times_from(lane))].any())

    def compute_times_from(self, lane: Lane) -> np.ndarray:
        """Return the shortest time in s from the start of `lane` to the start of each lane."""
        return self._run_dijkstra(lane)[0].copy()

    def compute_times_to(self, lanes: Iterable[Lane]) -> np.ndarray:
        """Return the shortest time in s from the start of each lane to the start of any of `lanes`."""
        indices = sorted({self.lane_indices[lane] for lane in lanes})
        return np.asarray(scipy.sparse.csgraph.dijkstra(self._reversed_graph, indices=indices, min_only=True))

    def compute_duration_s(self, lane_path: Iterable[Lane]) -> float:
        return float(sum(self._durations_s[self.lane_indices[lane]] for lane in lane_path))

    def find_path(self, start: Lane, end: Lane, duration_s: float, rng: np.random.Generator) -> list[Lane]:
        """Return lanes from `start` up to, but excluding, `end`, with random detours to take about `duration_s`."""
        to_end_s = self.compute_times_to([end])
        lane_path = [start]
        needs_more_detours = True
        while needs_more_detours:
            from_here_s, predecessors = self._run_dijkstra(lane_path[-1])
            errors_s = from_here_s + to_end_s - duration_s  # of a path via each lane
            min_error_s = np.abs(errors_s).min()
            too_short_mask = (errors_s < 0) & (from_here_s > 0)
            needs_more_detours = min_error_s > DURATION_TOLERANCE_S and too_short_mask.any()
            if needs_more_detours:
                via_mask = too_short_mask
            else:
                via_mask = np.abs(errors_s) <= max(min_error_s, DURATION_TOLERANCE_S)
            via_index = int(rng.choice(np.flatnonzero(via_mask)))
            lane_path += self._trace_path(predecessors, via_index)
            duration_s -= from_here_s[via_index]
        _, predecessors = self._run_dijkstra(lane_path[-1])
        lane_path += self._trace_path(predecessors, self.lane_indices[end])
        return lane_path[:-1]

    def _compute_shortest_paths(self, source: Lane) -> tuple[np.ndarray, np.ndarray]:
        """Return the shortest time to each lane, and the index of its predecessor on that path."""
        return scipy.sparse.csgraph.dijkstra(self._graph, indices=self.lane_indices[source], return_predecessors=True)

    def _trace_path(self, predecessors: np.ndarray, target_index: int) -> list[Lane]:
        """Return the shortest path to a lane, without the source."""
        lanes = []
        index = target_index
        while predecessors[index] >= 0:
            lanes.append(self.lanes[index])
            index = predecessors[index]
        return lanes[::-1]


@lru_cache(maxsize=8)
def get_router(network: RoadNetwork, cruise_mps: float, lane_number: int | None = None) -> Router:
    return Router(network, cruise_mps, lane_number)


def _estimate_duration_s(lane: Lane, cruise_mps: float) -> float:
    """Return the time to drive `lane`, including that lost by slowing for a bend and accelerating again."""
    length_m = max(lane.length_m, MIN_LANE_LENGTH_M)
    turn_rad = float(np.abs(np.diff(lane.headings_rad)).sum())
    speed_mps = min(cruise_mps, float(np.sqrt(MAX_LATERAL_MPS2 * length_m / max(turn_rad, 1e-9))))
    lost_s = (cruise_mps - speed_mps) ** 2 / (2 * cruise_mps) * (1 / ACCELERATION_MPS2 + 1 / DECELERATION_MPS2)
    return length_m / speed_mps + lost_s * min(turn_rad, 1.0)

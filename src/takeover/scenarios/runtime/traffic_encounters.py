"""Drives the cars of `traffic_per_min`. They brake for whatever the plan did not foresee, such as a swerve."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from takeover.scenarios.planning.traffic_plan import TrafficVehicle
from takeover.scenarios.runtime.actor_registry import ActorRegistry
from takeover.simulation.controllers import MAX_BRAKING_MPS2, compute_safe_speed_mps
from takeover.simulation.geometry import clamp
from takeover.simulation.roads.route import ACCELERATION_MPS2
from takeover.simulation.world import Body, State

PERCEPTION_INTERVAL_TICKS = 6
MAX_SPAWN_DELAY_M = 5.0  # A car is skipped if the ego is already further beyond its `appear_m`.
DESPAWN_LEAD_S = 1.0  # A car may be removed this long before the end of its lifetime.
MAX_ACCELERATION_MPS2 = 1.2 * ACCELERATION_MPS2  # lets a car catch up with its speed profile


@dataclass
class _ActiveCar:
    plan: TrafficVehicle
    s_m: float
    speed_mps: float
    age_s: float = 0.0
    limit_mps: float = math.inf
    is_off_plan: bool = False

    def get_state(self, accel_mps2: float = 0.0) -> State:
        route = self.plan.route
        x_m, y_m, heading_rad = route.get_pose(self.s_m, self.plan.left_m)
        vx_mps = self.speed_mps * math.cos(heading_rad)
        vy_mps = self.speed_mps * math.sin(heading_rad)
        yaw_rate_radps = self.speed_mps * route.get_curvature(self.s_m)
        return State(x_m, y_m, heading_rad, vx_mps, vy_mps, accel_mps2, yaw_rate_radps, route.get_height_m(self.s_m))

    def advance(self, tick_s: float) -> State:
        target_mps = min(self.plan.route.get_speed_mps(self.s_m), self.limit_mps)
        accel_mps2 = clamp((target_mps - self.speed_mps) / tick_s, -MAX_BRAKING_MPS2, MAX_ACCELERATION_MPS2)
        self.speed_mps += accel_mps2 * tick_s
        self.s_m += self.speed_mps * tick_s
        return self.get_state(accel_mps2)


class Encounters:
    """Spawns, moves and removes `vehicles`, which are sorted by `appear_m`. `cars` holds the active ones by id."""

    def __init__(self, vehicles: Iterable[TrafficVehicle], registry: ActorRegistry, ego_body: Body) -> None:
        self.cars: dict[int, _ActiveCar] = {}
        self._pending_vehicles = deque(vehicles)
        self._registry = registry
        self._ego_body = ego_body
        self._tick_count = 0

    def advance(self, ego: State, s_m: float, on_plan: bool) -> dict[int, State]:
        """Return the states of the moving cars at the end of the coming tick.

        `on_plan` is whether the ego drives as the plan assumed. If not, no car spawns, and each is removed once hidden.
        """
        while self._pending_vehicles and self._pending_vehicles[0].appear_m <= s_m:
            vehicle = self._pending_vehicles.popleft()
            if on_plan and s_m - vehicle.appear_m < MAX_SPAWN_DELAY_M:
                self._spawn_if_hidden(vehicle, ego)
        if self._tick_count % PERCEPTION_INTERVAL_TICKS == 0:
            self._remove_expired_cars(ego, on_plan)
            for actor_id, car in self.cars.items():
                if not car.plan.is_parked:
                    car.limit_mps = self._compute_limit_mps(actor_id, ego)
        self._tick_count += 1
        moves = {}
        for actor_id, car in self.cars.items():
            car.age_s += self._registry.tick_s
            if not car.plan.is_parked:
                moves[actor_id] = car.advance(self._registry.tick_s)
        return moves

    def clear(self) -> None:
        for actor_id in list(self.cars):
            self.remove_car(actor_id)

    def remove_car(self, actor_id: int) -> None:
        self._registry.remove(actor_id)
        del self.cars[actor_id]

    def _spawn_if_hidden(self, vehicle: TrafficVehicle, ego: State) -> None:
        speed_mps = 0.0 if vehicle.is_parked else vehicle.route.get_speed_mps(vehicle.start_m)
        car = _ActiveCar(vehicle, vehicle.start_m, speed_mps)
        state = car.get_state()
        if not self._registry.is_in_view(state, ego):
            actor_id = self._registry.spawn(vehicle.body, state, "traffic")
            self.cars[actor_id] = car

    def _remove_expired_cars(self, ego: State, on_plan: bool) -> None:
        expired_ids = []
        for actor_id, car in self.cars.items():
            car.is_off_plan |= not on_plan
            if car.is_off_plan or car.age_s > car.plan.lifetime_s - DESPAWN_LEAD_S:
                expired_ids.append(actor_id)
        for actor_id in self._registry.list_hidden(expired_ids, ego):
            self.remove_car(actor_id)

    def _compute_limit_mps(self, actor_id: int, ego: State) -> float:
        car = self.cars[actor_id]
        route = car.plan.route
        registry = self._registry
        other_ids = (self.cars.keys() | registry.scripted_ids) - {actor_id}  # The rest are never on its route.
        others = [(self._ego_body, ego), *((registry.bodies[key], registry.states[key]) for key in other_ids)]
        route_end_limit_mps = math.sqrt(max(2 * ACCELERATION_MPS2 * (route.length_m - car.s_m), 0.0))
        return min(compute_safe_speed_mps(route, car.s_m, car.plan.body, others), route_end_limit_mps)

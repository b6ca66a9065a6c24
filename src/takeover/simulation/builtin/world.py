"""The built-in back end: a flat world that needs no server and no GPU."""

from collections.abc import Mapping

from takeover.simulation.builtin.scenery import create_scenery
from takeover.simulation.builtin.vehicle import Vehicle, VehicleSpec
from takeover.simulation.geometry import boxes_overlap
from takeover.simulation.roads.network import RoadNetwork
from takeover.simulation.weather import Atmosphere
from takeover.simulation.world import (
    BODIES,
    DEFAULT_TICK_HZ,
    SCENERY_ID,
    Body,
    Control,
    Snapshot,
    State,
    TrafficLightState,
)

MAX_CONTACT_DISTANCE_M = 12.0  # between the centres of the ego and an actor that touches it
HEIGHT_QUERY_INTERVAL_TICKS = 10


class BuiltinWorld:
    """Implements `World`."""

    name = "builtin"
    bodies = BODIES

    def __init__(self, network: RoadNetwork, tick_hz: int = DEFAULT_TICK_HZ) -> None:
        self.tick_s = 1 / tick_hz
        self.network = network
        self._vehicle_spec = VehicleSpec()
        self._scenery = create_scenery(network)
        self._actor_bodies: dict[int, Body] = {}
        self._actor_states: dict[int, State] = {}
        self.place_ego(State(0.0, 0.0, 0.0))

    def place_ego(self, state: State) -> None:
        self._vehicle = Vehicle(state, self._vehicle_spec)
        self._touching_ids: set[int] = set()
        self._tick_count = 0
        self._ego_z_m = state.z_m

    def spawn(self, actor_id: int, body: Body, state: State) -> None:
        self._actor_bodies[actor_id] = body
        self._actor_states[actor_id] = state

    def remove(self, actor_id: int) -> None:
        del self._actor_bodies[actor_id]
        del self._actor_states[actor_id]

    def set_traffic_light(self, junction: str, state: TrafficLightState) -> None:
        """Do nothing: the renderer takes the lights from the session's state."""

    def set_atmosphere(self, atmosphere: Atmosphere) -> None:
        """Do nothing: the renderer takes it from the session's state, and the grip does not change."""

    def step(self, control: Control, moves: Mapping[int, State]) -> Snapshot:
        self._actor_states.update(moves)
        previous_ego = self._vehicle.state
        ego = self._vehicle.step(control, self.tick_s)
        if self._tick_count % HEIGHT_QUERY_INTERVAL_TICKS == 0:
            self._ego_z_m = self.network.get_height_m(ego.x_m, ego.y_m, self._ego_z_m)
        self._tick_count += 1
        touching_ids = self._find_touching_ids(ego)
        contacts = tuple(sorted(touching_ids - self._touching_ids)) if touching_ids else ()
        self._touching_ids = touching_ids
        if touching_ids:  # This snapshot shows the impact. The next one starts at rest at the previous pose.
            self._vehicle = Vehicle(State(*previous_ego.pose), self._vehicle_spec)
        return Snapshot(State(*ego[:-1], self._ego_z_m), self._actor_states.copy(), contacts)

    def _find_touching_ids(self, ego: State) -> set[int]:
        x_m, y_m = ego[:2]
        nearby_boxes = [
            (actor_id, state.to_box(self._actor_bodies[actor_id]))
            for actor_id, state in self._actor_states.items()
            if abs(state.x_m - x_m) < MAX_CONTACT_DISTANCE_M and abs(state.y_m - y_m) < MAX_CONTACT_DISTANCE_M
        ]
        nearby_boxes += [(SCENERY_ID, box) for box in self._scenery.find_building_boxes(x_m, y_m)]
        if not nearby_boxes:
            return set()
        ego_box = ego.to_box(self.bodies["ego"])
        return {actor_id for actor_id, box in nearby_boxes if boxes_overlap(ego_box, box)}

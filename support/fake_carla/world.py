"""The fake server's map and physics."""

import math
import random
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from scipy.spatial import KDTree

from support.fake_carla.actor import Actor
from support.fake_carla.drivetrain import STOCK_BRAKE_TORQUE_NM
from support.fake_carla.protocol import RpcError
from takeover.simulation.builtin.vehicle import Vehicle, VehicleSpec
from takeover.simulation.roads.opendrive_reader import read_opendrive
from takeover.simulation.world import Control, State

GENERATED_MAP_NAME = "OpenDriveMap"
# Heavier and slower than the built-in car, so that no code can depend on that one's values.
VEHICLE_SPEC = VehicleSpec(
    wheelbase_m=3.0,
    max_steer_rad=1.2,
    engine_mps2=3.1,
    power_w_per_kg=55,
    brakes_mps2=7.4,
    rolling_mps2=0.12,
    drag_per_m=0.0003,
    pedal_lag_s=0.3,
    yaw_lag_s=0.15,
)
GEARBOX_DELAY_S = 1.5
WALKER_DELAY_S = 1.0
DEAD_WALKER_LIFETIME_S = 10.0

MIN_SPAWN_HEIGHT_M = 0.1
MAX_LANDING_HEIGHT_M = 3.0
MAX_PENETRATION_M = 0.5
DROP_PER_TICK_M = 0.3
GRAVITY_MPS2 = 9.8
MAP_EDGE_MARGIN_M = 1.0

LANDING_IMPULSE = [0.0, 0.0, 3000.0]
KERB_IMPULSE = [600.0, 900.0, 2500.0]
CRASH_IMPULSE = [20000.0, 0.0, 300.0]
CONTACT_POINT_COUNT = 2  # The engine reports each point of contact.

ACCELERATION_NOISE_MPS2 = 0.3
ACCELERATION_SPIKE_MPS2 = 12.0
SPIKE_PROBABILITY = 0.02


class Collision(NamedTuple):
    actor: Actor
    other: Actor
    impulse: list


class FakeWorld:
    def __init__(self, name, opendrive, first_actor_id, vehicle_changes):
        self.name = name
        self.opendrive = opendrive
        self.is_generated = name == GENERATED_MAP_NAME
        self.unloaded_layers = 0
        self.network = read_opendrive(opendrive.encode(), name)
        self.actors = {}
        self.next_actor_id = first_actor_id
        self._vehicle_spec = replace(VEHICLE_SPEC, **vehicle_changes)
        self._rng = random.Random(0)
        lanes = self.network.lanes
        self._surface_tree = KDTree(np.concatenate([np.column_stack([lane.centre, lane.heights_m]) for lane in lanes]))
        self._surfaces = [(lane.kind, width_m) for lane in lanes for width_m in lane.widths_m.tolist()]
        for signal in ElementTree.fromstring(opendrive).findall("road/signals/signal[@dynamic='yes']"):
            light = self.spawn([0, "traffic.traffic_light", []], [[0.0, 0.0, 0.0], [0.0, 0.0, 0.0]])
            light.signal_id = signal.get("id")

    def get_actor(self, actor_id):
        if actor_id not in self.actors:
            raise RpcError(f"unable to find actor {actor_id}")
        return self.actors[actor_id]

    def select_actors(self, type_id):
        return [actor for actor in self.actors.values() if actor.type_id == type_id]

    def spawn(self, description, transform, parent_id=0):
        actor = Actor(self.next_actor_id, description, *transform, parent_id)
        if actor.shape:
            height_m = actor.location[2] - actor.origin_height_m - self._get_ground_z_m(actor)
            touches_ground = (actor.is_vehicle or actor.is_walker) and height_m < MIN_SPAWN_HEIGHT_M
            if touches_ground or any(other.shape and actor.touches(other) for other in self.actors.values()):
                raise RpcError("Spawn failed because of collision at spawn position")
        self.actors[actor.id] = actor
        self.next_actor_id += 1
        return actor

    def step(self, dt_s):
        """Advance the actors that have physics, and return their collisions."""
        collisions = []
        for actor in list(self.actors.values()):
            if actor.has_physics and actor.is_vehicle:
                collisions += self._step_vehicle(actor, dt_s)
            elif actor.has_physics and actor.is_walker:
                self._step_walker(actor, dt_s)
        return collisions

    def _step_walker(self, actor, dt_s):
        if actor.dead_s is not None:
            actor.dead_s += dt_s
            if actor.dead_s > DEAD_WALKER_LIFETIME_S:
                del self.actors[actor.id]
            return
        direction, speed_mps, _ = actor.walker_control
        actor.start_up_s = actor.start_up_s + dt_s if speed_mps else 0.0
        if actor.start_up_s > WALKER_DELAY_S:
            actor.location = (np.array(actor.location) + np.array(direction) * speed_mps * dt_s).tolist()

    def _step_vehicle(self, actor, dt_s):
        """Yield the vehicle's collisions."""
        ground_z_m = self._get_ground_z_m(actor)
        if actor.location[2] > ground_z_m + MAX_LANDING_HEIGHT_M:
            actor.location[2] -= DROP_PER_TICK_M
            return
        if actor.vehicle is None:
            if actor.location[2] < ground_z_m - MAX_PENETRATION_M:
                raise RpcError(f"{actor.type_id} is under the road")
            actor.vehicle = Vehicle(State(*actor.get_box_pose()), self._vehicle_spec)
            actor.start_up_s = 0.0
            actor.falling_s = 0.0
            yield Collision(actor, self._create_ground_actor("road"), LANDING_IMPULSE)
        previous_pose = actor.vehicle.state.pose
        state = actor.vehicle.step(self._step_drivetrain(actor, dt_s), dt_s)
        surface = self._find_surface(state, ground_z_m)
        if surface == "sidewalk" and actor.surface != "sidewalk":
            yield Collision(actor, self._create_ground_actor("sidewalk"), KERB_IMPULSE)
        actor.surface = surface
        if actor.falling_s or (surface is None and self.is_generated):
            actor.falling_s += dt_s
        actor.set_box_pose(state.pose, ground_z_m - GRAVITY_MPS2 / 2 * actor.falling_s**2)
        for other in self.actors.values():
            if other.shape and other is not actor and not other.is_invincible and actor.touches(other):
                if other.is_walker and other.dead_s is None:
                    other.dead_s = 0.0
                # The snapshot follows physics: the car has stopped, without penetrating.
                state = State(*previous_pose)
                actor.vehicle = Vehicle(state, self._vehicle_spec)
                for _ in range(CONTACT_POINT_COUNT):
                    yield Collision(actor, other, CRASH_IMPULSE)
        actor.set_box_pose(state.pose, actor.location[2])
        self._update_motion(actor, state, dt_s)

    def _step_drivetrain(self, actor, dt_s):
        """Return the built-in vehicle's control for the actor's carla.VehicleControl."""
        throttle, steer, brake, hand_brake, reverse, is_manual, gear = actor.control
        if is_manual and gear == 1:
            actor.start_up_s += GEARBOX_DELAY_S
        elif throttle > 0:
            actor.start_up_s += dt_s
        drivetrain = actor.drivetrain
        speed_mps = abs(actor.vehicle.state.speed_mps)
        is_engaged = drivetrain.advance_gearbox(speed_mps, dt_s) and actor.start_up_s >= GEARBOX_DELAY_S
        engine_brake = drivetrain.compute_engine_braking_mps2(speed_mps, throttle) / self._vehicle_spec.brakes_mps2
        brake = max(brake * drivetrain.brake_torque_nm / STOCK_BRAKE_TORQUE_NM, hand_brake) + engine_brake
        return Control(-drivetrain.compute_steer_rad(steer, speed_mps), throttle if is_engaged else 0.0, brake, reverse)

    def _update_motion(self, actor, state, dt_s):
        velocity = (state.vx_mps, -state.vy_mps, 0.0)
        noise_mps2 = ACCELERATION_SPIKE_MPS2 if self._rng.random() < SPIKE_PROBABILITY else ACCELERATION_NOISE_MPS2
        actor.acceleration = tuple(
            (new_mps - old_mps) / dt_s + self._rng.gauss(0, noise_mps2)
            for new_mps, old_mps in zip(velocity, actor.velocity, strict=True)
        )
        actor.velocity = velocity
        actor.yaw_rate_degps = -math.degrees(state.yaw_rate_radps)

    def _get_ground_z_m(self, actor):
        x_m, y_m, z_m = actor.location
        return self.network.get_height_m(x_m, -y_m, z_m)

    def _find_surface(self, state, ground_z_m):
        """Return the kind of lane under the car's centre, or None beyond the map's edge."""
        distance_m, index = self._surface_tree.query((state.x_m, state.y_m, ground_z_m))
        kind, width_m = self._surfaces[index]
        return kind if distance_m < width_m / 2 + MAP_EDGE_MARGIN_M else None

    def _create_ground_actor(self, kind):
        """A world that is generated from OpenDRIVE has no semantic tags."""
        return create_scenery_actor("static.unknown" if self.is_generated else f"static.{kind}")


def create_scenery_actor(type_id):
    return Actor(0, [0, type_id, []], [0.0, 0.0, 0.0], [0.0, 0.0, 0.0])

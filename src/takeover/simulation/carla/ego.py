"""The ego vehicle on a CARLA server: its physics, and its commands."""

import math

from takeover.simulation.carla.actors import DROP_HEIGHT_M
from takeover.simulation.carla.blueprints import SPAWN_HEIGHT_M, BlueprintLibrary
from takeover.simulation.carla.bridge import Bridge
from takeover.simulation.carla.transforms import Call, to_transform
from takeover.simulation.geometry import clamp
from takeover.simulation.settings import CarlaSettings
from takeover.simulation.world import Control, State

ROLE_NAME = "takeover_hero"  # a large map loads its tiles only around a role that contains "hero"
GEAR_SWITCH_S = 0.1
FLAT_STEERING_CURVE = [("Vector2D", 0.0, 1.0), ("Vector2D", 300.0, 1.0)]  # km/h, and the fraction of full lock


class EgoVehicle:
    def __init__(self, bridge: Bridge, library: BlueprintLibrary, settings: CarlaSettings, start: State) -> None:
        self.geometry = library.geometries["ego"]
        blueprint = library.describe_blueprint(self.geometry.blueprint_id, role_name=ROLE_NAME)
        transform = to_transform(start.pose, start.z_m + SPAWN_HEIGHT_M)
        self.server_id: int = bridge.call("spawn_actor", blueprint, transform)
        wheels = bridge.call("get_wheels", self.server_id)
        self._steer_per_rad = settings.steering_gain / math.radians(wheels[0]["max_steer_angle"])
        # CARLA's own damping brakes at 7 m/s2 with the throttle released. Physics must be on for this to apply.
        changes = {
            "damping_rate_zero_throttle_clutch_engaged": settings.engine_damping,
            "damping_rate_zero_throttle_clutch_disengaged": settings.engine_damping,
            "gear_switch_time": GEAR_SWITCH_S,
            "steering_curve": FLAT_STEERING_CURVE,
        }
        wheel_changes = [{"max_brake_torque": settings.brake_gain * wheel["max_brake_torque"]} for wheel in wheels]
        bridge.call("update_physics", self.server_id, changes, wheel_changes)

    def build_placement_commands(self, state: State) -> list[Call]:
        origin_z_m = state.z_m + self.geometry.origin_height_m + DROP_HEIGHT_M
        return [
            ("ApplyTransform", self.server_id, to_transform(self.geometry.get_origin(state.pose), origin_z_m)),
            ("ApplyTargetVelocity", self.server_id, ("Vector3D",)),
            ("ApplyTargetAngularVelocity", self.server_id, ("Vector3D",)),
        ]

    def build_control_command(self, control: Control, first_gear: bool) -> Call:
        """A car that was just placed responds late to the throttle, unless `first_gear` is set for one tick."""
        steer = clamp(float(-control.steer_rad * self._steer_per_rad), -1.0, 1.0)
        throttle = clamp(float(control.throttle), 0.0, 1.0)
        brake = clamp(float(control.brake), 0.0, 1.0)
        hand_brake = False
        arguments = (throttle, steer, brake, hand_brake, bool(control.reverse), first_gear, int(first_gear))
        return "ApplyVehicleControl", self.server_id, ("VehicleControl", *arguments)

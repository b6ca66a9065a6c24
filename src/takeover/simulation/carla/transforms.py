"""Converts to and from CARLA's frame (y to the right, degrees clockwise), and between an actor's origin and box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from takeover.simulation.geometry import Pose
from takeover.simulation.world import Body, State

type Call = tuple[Any, ...]  # a constructor of the `carla` module by name, and its arguments


def to_transform(pose: Pose, z_m: float, pitch_rad: float = 0.0) -> Call:
    # NumPy's scalars would not unpickle in the bridge.
    location = ("Location", float(pose.x_m), float(-pose.y_m), float(z_m))
    yaw_deg = -math.degrees(math.remainder(pose.heading_rad, math.tau))
    return "Transform", location, ("Rotation", math.degrees(pitch_rad), yaw_deg, 0.0)


def to_pose(x_m: float, y_m: float, yaw_deg: float) -> Pose:
    return Pose(x_m, -y_m, -math.radians(yaw_deg))


@dataclass(frozen=True)
class BlueprintGeometry:
    """A blueprint as measured on the server."""

    blueprint_id: str
    body: Body
    box_offset: Pose  # the box's centre and heading, relative to the actor's origin
    origin_height_m: float  # above the box's underside

    def get_origin(self, box_pose: Pose) -> Pose:
        """Return where the actor must be for its box to be at `box_pose`."""
        offset = self.box_offset
        return box_pose.offset_by(turn_rad=-offset.heading_rad).offset_by(-offset.x_m, -offset.y_m)

    def to_state(self, actor_state: Sequence[float]) -> State:
        """Return the box's state, from `bridge_process.unpack_pose` and, if it follows, `unpack_motion`."""
        x_m, y_m, z_m, yaw_deg, *motion = actor_state
        vx_mps, vy_mps, ax_mps2, ay_mps2, yaw_rate_degps = motion or [0.0] * 5
        pose = to_pose(x_m, y_m, yaw_deg).offset_by(*self.box_offset)
        accel_mps2 = ax_mps2 * math.cos(pose.heading_rad) - ay_mps2 * math.sin(pose.heading_rad)
        return State(*pose, vx_mps, -vy_mps, accel_mps2, -math.radians(yaw_rate_degps), z_m - self.origin_height_m)

"""Constants of CARLA's RPC protocol."""

from enum import IntEnum

RELEASES = ("0.9.15", "0.9.16")


class Command(IntEnum):
    """The variant index of each batch command that the fake server implements."""

    SPAWN_ACTOR = 0
    DESTROY_ACTOR = 1
    APPLY_VEHICLE_CONTROL = 2
    APPLY_WALKER_CONTROL = 4
    APPLY_TRANSFORM = 6
    APPLY_TARGET_VELOCITY = 8
    APPLY_TARGET_ANGULAR_VELOCITY = 9
    SET_SIMULATE_PHYSICS = 14
    SET_VEHICLE_LIGHT_STATE = 18


class ObjectLabel(IntEnum):
    """Members of carla.CityObjectLabel."""

    POLES = 6
    CAR = 14
    GUARD_RAIL = 28


class LightState(IntEnum):
    RED = 0
    YELLOW = 1
    GREEN = 2


class RpcError(Exception):
    """The server returns this as a procedure's error."""

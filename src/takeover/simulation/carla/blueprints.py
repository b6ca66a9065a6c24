"""Chooses a blueprint for each kind of actor from those on the server, and measures it."""

import math
from dataclasses import replace

from takeover.common.errors import TakeoverError
from takeover.simulation.carla.bridge import Bridge
from takeover.simulation.carla.transforms import BlueprintGeometry, Call, to_pose, to_transform
from takeover.simulation.geometry import Pose
from takeover.simulation.world import BODIES, VEHICLE_KINDS, Body

SPAWN_HEIGHT_M = 300.0  # above the road: spawning fails wherever something is touched, the ground included
# A prop that hides a walker must be this much taller, and this wide.
MIN_COVER_MARGIN_M = 0.05
MIN_COVER_WIDTH_M = 0.9
CARS = ("dodge.charger_2020", "mercedes.coupe_2020", "lincoln.mkz_2020", "ford.crown", "mini.cooper_s_2021")
VEHICLES = {
    "ego": ("lincoln.mkz_2020", *CARS),
    "car": CARS,
    "van": ("mercedes.sprinter", "ford.ambulance"),
    "ambulance": ("ford.ambulance", "mercedes.sprinter"),
}
PROPS = {
    "bus_stop": ("busstop", "busstoplb", "kiosk_01"),
    "bin": ("container", "clothcontainer", "glasscontainer", "vendingmachine", "kiosk_01"),
    "barrier": ("streetbarrier", "chainbarrier"),
    "cone": ("constructioncone", "trafficcone02", "trafficcone01"),
    "sign": ("warningconstruction", "warningaccident"),
    "crate": ("glasscontainer", "container", "haybale"),
}
CANDIDATES = {
    **{kind: tuple(f"vehicle.{name}" for name in names) for kind, names in VEHICLES.items()},
    "walker": tuple(f"walker.pedestrian.{number:04d}" for number in (1, 2, 3, 4, 15, 16, 17)),  # adults
    **{kind: tuple(f"static.prop.{name}" for name in names) for kind, names in PROPS.items()},
}


class BlueprintLibrary:
    """`geometries` has the chosen blueprint for each kind of actor. They are measured above `pose`, at `z_m`."""

    def __init__(self, bridge: Bridge, pose: Pose, z_m: float) -> None:
        self._bridge = bridge
        self._spawn_transform = to_transform(pose, z_m + SPAWN_HEIGHT_M)
        # By blueprint id and attribute name: the value, and whether it is modifiable.
        self.attributes: dict[str, dict[str, tuple[bool | float | None, bool]]] = bridge.call("list_blueprints")
        self.geometries: dict[str, BlueprintGeometry] = {}
        for kind in CANDIDATES:
            self.geometries[kind] = self._choose_geometry(kind)

    def describe_blueprint(self, blueprint_id: str, **attributes: object) -> Call:
        """Return the blueprint with those of `attributes` that it has and marks as modifiable."""
        modifiable = {name for name, (_, is_modifiable) in self.attributes[blueprint_id].items() if is_modifiable}
        # A mortal walker is destroyed 10 s after a hit. Overlapping boxes find the contact with an invincible one.
        attributes = {"role_name": "takeover", "is_invincible": "true", **attributes}
        return "Blueprint", blueprint_id, {name: str(value) for name, value in attributes.items() if name in modifiable}

    def _choose_geometry(self, kind: str) -> BlueprintGeometry:
        for blueprint_id in CANDIDATES[kind]:
            if blueprint_id in self.attributes:
                geometry = self._measure_blueprint(blueprint_id, BODIES[kind])
                if self._is_suitable(kind, geometry):
                    return geometry
        raise TakeoverError(
            f"The CARLA server has no usable {kind.replace('_', ' ')} among {', '.join(CANDIDATES[kind])}. "
            "Use a full release of CARLA."
        )

    def _is_suitable(self, kind: str, geometry: BlueprintGeometry) -> bool:
        if kind == "car":
            return bool(self.attributes[geometry.blueprint_id].get("has_dynamic_doors", [False])[0])
        if kind in ("bus_stop", "bin"):
            min_height_m = self.geometries["walker"].body.height_m + MIN_COVER_MARGIN_M
            return geometry.body.height_m > min_height_m and geometry.body.width_m > MIN_COVER_WIDTH_M
        return True

    def _measure_blueprint(self, blueprint_id: str, body: Body) -> BlueprintGeometry:
        actor_id = self._bridge.call("spawn_actor", self.describe_blueprint(blueprint_id), self._spawn_transform)
        centre, extent, yaw_deg = self._bridge.call("get_bounding_box", actor_id)
        # Until a tick, Actor.destroy() reads uninitialised memory, and sometimes treats the actor as destroyed.
        self._bridge.call("apply_batch", [("DestroyActor", actor_id)])
        length_m, width_m, height_m = (2 * half_m for half_m in extent)
        box_pose = to_pose(centre[0], centre[1], yaw_deg)
        # Props are modelled with any orientation. Rotate one whose long axis differs from that of `body`.
        if body.kind not in (*VEHICLE_KINDS, "walker") and (length_m > width_m) != (body.length_m > body.width_m):
            length_m, width_m = width_m, length_m
            box_pose = box_pose.offset_by(turn_rad=math.pi / 2)
        measured_body = replace(body, length_m=length_m, width_m=width_m, height_m=height_m)
        return BlueprintGeometry(blueprint_id, measured_body, box_pose, extent[2] - centre[2])

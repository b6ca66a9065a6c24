"""The fake server's blueprints. Sizes are those of CARLA 0.9.16's models; the boxes' offsets are invented."""

from typing import NamedTuple

# Attribute types in 0.9.16. In 0.9.15, each is one less.
BOOL, INT, FLOAT, TEXT, COLOUR = range(1, 6)
CAMERA_ID = "sensor.camera.rgb"
COLLISION_SENSOR_ID = "sensor.other.collision"


class Shape(NamedTuple):
    kind: str  # of the built-in mesh that represents it
    length_m: float
    width_m: float
    height_m: float
    ahead_m: float = 0.0  # of the box's centre, from the actor's origin
    right_m: float = 0.0


SHAPES = {
    "vehicle.lincoln.mkz_2020": Shape("car", 4.89, 1.84, 1.49, 0.3, 0.0),
    "vehicle.dodge.charger_2020": Shape("car", 5.01, 1.88, 1.53, -0.2, 0.0),
    "vehicle.tesla.model3": Shape("car", 4.79, 2.16, 1.49),
    "vehicle.mercedes.sprinter": Shape("van", 5.92, 1.99, 2.56),
    "vehicle.ford.ambulance": Shape("ambulance", 6.37, 2.35, 2.43, -0.3, 0.0),
    "walker.pedestrian.0001": Shape("walker", 0.38, 0.38, 1.86),
    "static.prop.busstoplb": Shape("bus_stop", 1.89, 3.88, 2.74, 0.4, -0.6),
    "static.prop.bin": Shape("bin", 0.6, 0.55, 1.06),
    "static.prop.container": Shape("bin", 1.93, 1.01, 1.71),
    "static.prop.clothcontainer": Shape("bin", 1.24, 1.89, 1.81),
    "static.prop.glasscontainer": Shape("bin", 1.95, 2.01, 1.79),
    "static.prop.vendingmachine": Shape("bin", 0.87, 1.1, 2.11, 0.0, 0.2),
    "static.prop.streetbarrier": Shape("crate", 1.21, 0.37, 1.07),
    "static.prop.constructioncone": Shape("cone", 0.34, 0.34, 0.59),
    "static.prop.warningconstruction": Shape("sign", 1.31, 1.06, 1.86),
}


def _iter_attributes(blueprint_id):
    """Yield each attribute's name, type and value, and whether it is modifiable."""
    yield "role_name", TEXT, "none", True
    if blueprint_id.startswith("vehicle."):
        yield "color", COLOUR, "200,200,200", True
        yield "has_dynamic_doors", BOOL, str("tesla" not in blueprint_id).lower(), False
    elif blueprint_id.startswith("walker."):
        yield "is_invincible", BOOL, "true", True
    elif blueprint_id == CAMERA_ID:
        yield "image_size_x", INT, "800", True
        yield "image_size_y", INT, "600", True
        yield "fov", FLOAT, "90", True
        yield "motion_blur_intensity", FLOAT, "0.45", True
        yield "exposure_min_bright", FLOAT, "10.0", True
        yield "exposure_max_bright", FLOAT, "12.0", True


def encode_definitions(release, missing_ids):
    type_offset = -1 if release == "0.9.15" else 0
    definitions = []
    for uid, blueprint_id in enumerate([*SHAPES, CAMERA_ID, COLLISION_SENSOR_ID], 1):
        attributes = [
            [name, attribute_type + type_offset, value, [value], is_modifiable, False]
            for name, attribute_type, value, is_modifiable in _iter_attributes(blueprint_id)
        ]
        if blueprint_id not in missing_ids:
            definitions.append([uid, blueprint_id, blueprint_id.replace(".", ","), attributes])
    return definitions

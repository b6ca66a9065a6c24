import math

from pydantic import Field

from takeover.scenarios import Actor, Hazard, Site, atoms, needs, places


class DoorOpens(Hazard):
    id = "door_opens-v1"
    title = "The door of a parked car opens"
    hazard_type = "vehicle"
    place = places.MID_BLOCK
    needs = (needs.KERBSIDE, needs.PASSING_LANE)

    clearance_m: float = Field(default=0.5, ge=0.3, le=0.7, description="between the two cars while the door is shut")
    opens_before_s: float = Field(default=3.0, ge=1.0, le=10.0, description="from the door's first movement to contact")

    def script(self, site: Site) -> list[Actor]:
        body = site.body("car", (40, 80, 170))
        left_m = -(site.ego.width_m + body.width_m) / 2 - self.clearance_m
        parked = Actor(body, site.pose(ahead_m=-0.4, left_m=left_m))
        door = atoms.swing_open(site, parked, start_s=-self.opens_before_s, duration_s=0.8, angle_rad=math.radians(68))
        return [door, parked]

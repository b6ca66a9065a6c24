import math

from pydantic import Field

from takeover.scenarios import Actor, Hazard, Site, atoms, needs, places


class Accident(Hazard):
    id = "accident-v1"
    title = "An accident blocks the lane"
    hazard_type = "vehicle"
    place = places.MID_BLOCK
    needs = (needs.PASSING_LANE,)

    skew_deg: float = Field(default=22.0, ge=0.0, le=30.0, description="of the crashed cars against the lane")

    def script(self, site: Site) -> list[Actor]:
        skew_rad = math.radians(self.skew_deg)
        return [
            atoms.in_lane(site, site.body("car", (170, 40, 40)), ahead_m=0.2, left_m=-0.35, turn_rad=skew_rad),
            atoms.in_lane(site, site.body("car", (200, 205, 210)), ahead_m=5.0, left_m=-0.35, turn_rad=-skew_rad),
            atoms.in_lane(site, site.body("ambulance"), ahead_m=11.5, left_m=-0.3),
        ]

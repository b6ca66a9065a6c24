from pydantic import Field

from takeover.scenarios import Actor, Hazard, Site, atoms, needs, places


class RedLightRunner(Hazard):
    id = "red_light_runner-v1"
    title = "A car from the right runs a red light"
    hazard_type = "vehicle"
    place = places.CROSSING_FROM_RIGHT
    needs = (needs.TRAFFIC_LIGHTS,)

    speed_kmh: float = Field(default=35.0, ge=15.0, le=70.0, description="of the crossing car")

    def script(self, site: Site) -> list[Actor]:
        return [Actor(site.body("car", (190, 35, 35)), atoms.drive_across(site, self.speed_kmh / 3.6))]

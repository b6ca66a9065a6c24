from pydantic import Field

from takeover.scenarios import Actor, Hazard, Site, atoms, places


class NoYield(Hazard):
    id = "no_yield-v1"
    title = "Oncoming cars turn left without yielding"
    hazard_type = "vehicle"
    place = places.ONCOMING_LEFT_TURN

    speed_kmh: float = Field(default=30.0, ge=15.0, le=50.0, description="of the cars, before they slow for the turn")
    headway_s: float = Field(default=2.2, ge=1.8, le=4.0, description="between the two cars")

    def script(self, site: Site) -> list[Actor]:
        speed_mps = self.speed_kmh / 3.6
        return [
            Actor(site.body("car", (235, 190, 40)), atoms.drive_across(site, speed_mps)),
            Actor(site.body("car", (50, 50, 55)), atoms.drive_across(site, speed_mps, self.headway_s)),
        ]

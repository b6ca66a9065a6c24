from pydantic import Field

from takeover.scenarios import Actor, Hazard, Site, atoms, needs, places


class Jaywalker(Hazard):
    id = "jaywalker-v1"
    title = "A pedestrian crosses in mid-block"
    hazard_type = "pedestrian"
    place = places.MID_BLOCK
    needs = (needs.SIDEWALK,)

    speed_mps: float = Field(default=1.4, ge=0.8, le=4.0, description="of the pedestrian")

    def script(self, site: Site) -> list[Actor]:
        return [atoms.at_kerb(site, self.speed_mps)]

from pydantic import Field

from takeover.scenarios import Actor, Hazard, Site, atoms, needs, places


class FallenCrate(Hazard):
    id = "fallen_crate-v1"
    title = "A crate lies in the lane"
    hazard_type = "obstacle"
    place = places.MID_BLOCK
    needs = (needs.PASSING_LANE,)

    left_m: float = Field(default=0.0, ge=-0.8, le=0.8, description="from the lane's centre")

    def script(self, site: Site) -> list[Actor]:
        return [atoms.in_lane(site, site.body("crate"), left_m=self.left_m)]

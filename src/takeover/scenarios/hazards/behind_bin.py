from pydantic import Field

from takeover.scenarios import Actor, Hazard, Site, atoms, needs, places


class BehindBin(Hazard):
    id = "behind_bin-v1"
    title = "A pedestrian steps out from behind a trash bin"
    hazard_type = "pedestrian"
    place = places.MID_BLOCK
    needs = (needs.SIDEWALK,)

    speed_mps: float = Field(default=1.6, ge=1.0, le=4.0, description="of the pedestrian")

    def script(self, site: Site) -> list[Actor]:
        return atoms.step_out_from(site, site.body("bin"), self.speed_mps)

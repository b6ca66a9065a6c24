from dataclasses import replace

from pydantic import Field

from takeover.scenarios import Actor, Hazard, Site, atoms, needs, places

CONE_COUNT = 4
CONE_INSET_M = 0.35  # from the lane's left edge


class Construction(Hazard):
    id = "construction-v1"
    title = "Road works block the lane"
    hazard_type = "obstacle"
    place = places.MID_BLOCK
    needs = (needs.PASSING_LANE,)

    length_m: float = Field(default=10.0, ge=4.0, le=25.0, description="of the closed stretch")

    def script(self, site: Site) -> list[Actor]:
        cone_left_m = site.road().half_width_m - CONE_INSET_M
        barriers = [atoms.in_lane(site, site.body("barrier"), left_m=left_m) for left_m in (-0.7, 0.7)]
        cones = [
            atoms.in_lane(site, site.body("cone"), self.length_m * number / CONE_COUNT, cone_left_m)
            for number in range(1, CONE_COUNT + 1)
        ]
        sign = replace(atoms.in_lane(site, site.body("sign"), ahead_m=1.5, left_m=-0.4), target=False)
        return [*barriers, *cones, sign]

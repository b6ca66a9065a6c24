from pydantic import Field

from takeover.scenarios import Actor, Hazard, Site, atoms, needs, places


class BlockedTurn(Hazard):
    id = "blocked_turn-v1"
    title = "A van stands in the lane before a right turn"
    hazard_type = "vehicle"
    place = places.BEFORE_RIGHT_TURN
    needs = (
        needs.along("a lane on the left to pass in", lambda road: road.left_lane_m is not None, from_m=0.0, to_m=6.0),
    )

    to_right_m: float = Field(default=0.4, ge=0.0, le=1.0, description="of the van, from the lane's centre")

    def script(self, site: Site) -> list[Actor]:
        return [atoms.in_lane(site, site.body("van"), left_m=-self.to_right_m)]

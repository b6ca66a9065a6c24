from takeover.scenarios import Actor, Hazard, Site, places


class Nothing(Hazard):
    id = "nothing-v1"
    title = "A catch trial: the TOR comes, and the road stays clear"
    hazard_type = "none"
    place = places.MID_BLOCK

    def script(self, site: Site) -> list[Actor]:
        return []

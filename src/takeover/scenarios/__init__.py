"""The hazards, and the planner that places them on a map. This module exports the API for a lab's own hazard."""

from takeover.scenarios import atoms, needs, places
from takeover.scenarios.hazard import Actor, Hazard, Site

__all__ = ["Actor", "Hazard", "Site", "atoms", "needs", "places"]

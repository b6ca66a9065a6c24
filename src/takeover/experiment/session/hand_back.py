"""Decides whether the ego is on a collision course, in which case the automation does not engage."""

from takeover.experiment.session.drive_state import DriveState
from takeover.simulation.controllers import compute_extent
from takeover.simulation.world import Body

MIN_CLOSING_SPEED_MPS = 0.5
MIN_TRAFFIC_TTC_S = 5.0
MAX_HEIGHT_DIFFERENCE_M = 4.0


def is_on_collision_course(state: DriveState, ego_body: Body, *, hazard_pending: bool) -> bool:
    """Return whether the automation, following the route at the ego's speed, would have to avoid an actor.

    While `hazard_pending` (from the TOR until the hazard is passed), the hazard counts at any distance, and also
    before its script has brought it into the lane.
    """
    speed_mps = state.ego.speed_mps
    route = state.course.route
    if speed_mps < MIN_CLOSING_SPEED_MPS:
        return False
    hazard = state.hazard if hazard_pending else None
    hazard_actors = hazard.actors if hazard else {}
    if hazard and hazard_actors and hazard.time_s < hazard.placed.timing.busy_until_s:
        return True
    for actor_id, actor in state.actor_registry.states.items():
        ahead_m, _ = state.ego.pose.locate_point(actor.x_m, actor.y_m)
        box = compute_extent(route, state.s_m + ahead_m, state.actor_registry.bodies[actor_id], actor)
        closing_speed_mps = speed_mps - box.speed_mps
        gap_m = box.near_m - state.s_m - ego_body.length_m / 2
        if (
            box.far_m > state.s_m
            and box.obstructs(ego_body.width_m / 2)
            and abs(actor.z_m - route.get_height_m(box.near_m)) < MAX_HEIGHT_DIFFERENCE_M
            and closing_speed_mps > MIN_CLOSING_SPEED_MPS
            and (actor_id in hazard_actors or gap_m < MIN_TRAFFIC_TTC_S * closing_speed_mps)
        ):
            return True
    return False

"""Runs the script of one placed hazard in a world."""

import math

from takeover.recording.markers import SteeringFailureMarker
from takeover.scenarios.hazard import Actor
from takeover.scenarios.planning.course import PlacedScenario
from takeover.scenarios.runtime.actor_registry import ActorRegistry, ActorRole
from takeover.scenarios.runtime.steering_drift import SteeringDrift
from takeover.simulation.geometry import Pose, boxes_overlap, wrap_angle
from takeover.simulation.world import VEHICLE_KINDS, Control, State

FINITE_DIFFERENCE_S = 0.02
MAX_STOPPED_SPEED_MPS = 1.0
WALKER_LOOK_AHEAD_S = 0.4
MIN_DEPARTED_DISTANCE_M = 40.0


class HazardPlayback:
    """Spawns the actors of `placed` when the ego is at `s_m`, and moves them.

    Attributes:
        time_s: The script time.
        committed: Set it at the TOR. Script time then follows the clock instead of the ego's position.
        frozen: Set it to stop script time.
        actors: The actors that are in the world, by id.
    """

    def __init__(self, placed: PlacedScenario, registry: ActorRegistry, s_m: float) -> None:
        self.placed = placed
        self.time_s = placed.get_script_time_s(s_m)
        self.committed = False
        self.frozen = False
        self.actors: dict[int, Actor] = {}
        self._registry = registry
        self._pending_actors = list(placed.timing.actors)
        self._drift: SteeringDrift | None = None
        self._spawn_due_actors()

    def is_tor_due(self, s_m: float) -> bool:
        """Return whether the ego, at `s_m`, has reached the tick that is nearest to the TOR."""
        return self.placed.get_script_time_s(s_m) >= self.placed.timing.tor_s - self._registry.tick_s / 2

    def create_onset_marker(self) -> SteeringFailureMarker | None:
        """Return the marker of a failure of the automation that starts at the TOR, or None."""
        crossing_offset_m = self.placed.timing.crossing_offset_m
        if crossing_offset_m is None:
            return None
        return SteeringFailureMarker(tlc_s=self.placed.scenario.lead_s, crossing_offset_m=crossing_offset_m)

    def override_control(self, control: Control, ego: State, s_m: float, left_m: float) -> Control:
        """Return the automation's `control` with any steering failure. Call it each tick until the driver responds."""
        timing = self.placed.timing
        if timing.crossing_offset_m is None or not self.committed:
            return control
        site_s_m = s_m - self.placed.base_m
        if self._drift is None:
            self._drift = SteeringDrift(timing.site, timing.crossing_offset_m, ego, site_s_m, left_m, control.steer_rad)
        return control._replace(steer_rad=self._drift.advance(ego, site_s_m, left_m, self._registry.tick_s))

    def advance(self, ego: State, s_m: float) -> dict[int, State]:
        """Advance script time, and return the states of the moving actors at the end of the coming tick."""
        for adopted_id in self.actors.keys() - self._registry.scripted_ids:  # by the traffic
            del self.actors[adopted_id]
        tick_s = self._registry.tick_s
        if self.frozen or self._is_walker_blocked(ego):
            time_scale = 0.0
        elif self.committed:
            time_scale = 1.0
        else:
            next_time_s = self.placed.get_script_time_s(s_m + ego.speed_mps * tick_s)
            time_scale = max(next_time_s - self.time_s, 0.0) / tick_s
        self.time_s += time_scale * tick_s
        if self._pending_actors:
            self._spawn_due_actors()
        return {
            actor_id: self._compute_state(actor, time_scale)
            for actor_id, actor in self.actors.items()
            if not isinstance(actor.motion, Pose)
        }

    def despawn_hidden_actors(self, ego: State | None) -> None:
        """Remove the actors that the driver cannot see, or all of them if `ego` is None.

        Nothing is removed while a stationary actor is in view, so that a parked car never loses its door.
        """
        self._pending_actors = []
        states = {actor_id: self._registry.states[actor_id] for actor_id in self.actors}
        visible_ids = {
            actor_id for actor_id, state in states.items() if ego is not None and self._registry.is_in_view(state, ego)
        }
        if any(states[actor_id].speed_mps == 0 for actor_id in visible_ids):
            return
        for actor_id in states:
            if actor_id not in visible_ids:
                self._despawn_actor(actor_id)

    def despawn_departed_actors(self, ego: State) -> None:
        """Remove actors that have moved away and are out of view, before they can rejoin the ego's route."""
        for actor_id in list(self.actors):
            state = self._registry.states[actor_id]
            has_departed = state.speed_mps > 0 and math.dist(state[:2], ego[:2]) > MIN_DEPARTED_DISTANCE_M
            if has_departed and not self._registry.is_in_view(state, ego):
                self._despawn_actor(actor_id)

    def _spawn_due_actors(self) -> None:
        due_actors = [actor for actor in self._pending_actors if not actor.spawns_late or actor.appear_s <= self.time_s]
        for actor in due_actors:
            self._pending_actors.remove(actor)
            role: ActorRole = "target" if actor.target else "scene"
            actor_id = self._registry.spawn(
                actor.body, self._compute_state(actor, 0.0), role, self.placed.scenario.name
            )
            self.actors[actor_id] = actor

    def _despawn_actor(self, actor_id: int) -> None:
        self._registry.remove(actor_id)
        del self.actors[actor_id]

    def _is_walker_blocked(self, ego: State) -> bool:
        """Return whether a walker is about to walk into the stopped ego."""
        if abs(ego.speed_mps) > MAX_STOPPED_SPEED_MPS:
            return False
        ego_box = ego.to_box(self.placed.timing.site.ego)
        time_s = self.time_s + WALKER_LOOK_AHEAD_S
        return any(
            boxes_overlap(ego_box, actor.pose(time_s).to_box(actor.body.length_m, actor.body.width_m))
            for actor in self.actors.values()
            if actor.body.kind == "walker"
        )

    def _compute_state(self, actor: Actor, time_scale: float) -> State:
        """Differentiate the actor's motion. `time_scale` is in script seconds per simulated second."""
        pose = actor.pose(self.time_s)
        site = self.placed.timing.site
        z_m = site.route.get_height_m(site.s_m)
        if actor.body.kind in VEHICLE_KINDS and not isinstance(actor.motion, Pose):  # It may be far from the site.
            z_m = site.network.get_height_m(pose.x_m, pose.y_m, z_m)
        if not time_scale:
            return State(*pose, z_m=z_m)
        before = actor.pose(self.time_s - FINITE_DIFFERENCE_S)
        after = actor.pose(self.time_s + FINITE_DIFFERENCE_S)
        rate_per_s = time_scale / (2 * FINITE_DIFFERENCE_S)
        second_difference_m = math.dist(after[:2], pose[:2]) - math.dist(pose[:2], before[:2])
        return State(
            *pose,
            vx_mps=(after.x_m - before.x_m) * rate_per_s,
            vy_mps=(after.y_m - before.y_m) * rate_per_s,
            accel_mps2=second_difference_m * (time_scale / FINITE_DIFFERENCE_S) ** 2,
            yaw_rate_radps=wrap_angle(after.heading_rad - before.heading_rad) * rate_per_s,
            z_m=z_m,
        )

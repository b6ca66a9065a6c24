"""The session loop: the same for both simulators, for a person or a virtual driver, in real or virtual time."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Self

from takeover.experiment.config.settings import ExperimentSettings
from takeover.experiment.design.schedule import Drive
from takeover.experiment.session.control_arbiter import ControlArbiter, Input
from takeover.experiment.session.drive_state import DriveState, Notice
from takeover.experiment.session.fallback import apply_fallback
from takeover.experiment.session.hand_back import is_on_collision_course
from takeover.experiment.session.hands_on import HandsOnMonitor
from takeover.experiment.session.interfaces import Clock, DriverInterface, SessionStoppedError
from takeover.experiment.session.lane_centring import LaneCentringController
from takeover.experiment.session.telemetry import FLUSH_INTERVAL_TICKS, Telemetry
from takeover.experiment.session.trial_sequencer import LEVEL_NOTICES, TrialSequencer
from takeover.experiment.session.weather_controller import WeatherController
from takeover.recording.markers import (
    AbortMarker,
    ActorFailedMarker,
    CollisionMarker,
    DriveEndMarker,
    DriveStartMarker,
    EngageMarker,
    EngageRefusedMarker,
    Marker,
    RecoveryMarker,
    RouteMarker,
    TakeoverMarker,
    TaskAnswerMarker,
    write_marker,
)
from takeover.recording.streams import Sink
from takeover.scenarios.planning.course import Course
from takeover.scenarios.runtime.actor_registry import ActorRegistry
from takeover.scenarios.runtime.traffic import Traffic
from takeover.simulation.controllers import Autopilot, compute_safe_speed_mps
from takeover.simulation.geometry import wrap_angle
from takeover.simulation.world import Control, State, World

# The automation engages only this close to the route.
MAX_ENGAGE_OFFSET_M = 4.5
MAX_ENGAGE_HEADING_ERROR_RAD = 0.6
# Beyond these the ego is off the route, and is reset after the timeout.
MAX_ROUTE_OFFSET_M = 9.0
MAX_ROUTE_HEADING_ERROR_RAD = 2.0
OFF_ROUTE_TIMEOUT_S = 6.0
MAX_FALL_M = 2.0  # A CARLA world that is generated from OpenDRIVE has no ground beside the road.
# An ego that stands between trials is reset after these timeouts.
MIN_MOVING_SPEED_MPS = 0.3
AUTOMATED_STANDSTILL_TIMEOUT_S = 10.0
MANUAL_STANDSTILL_TIMEOUT_S = 60.0
COLLISION_DISPLAY_S = 2.0
REJECTION_DISPLAY_S = 3.0
BLACKOUT_S = 1.0
PLANNED_SPEED_TOLERANCE_MPS = 3.0
SAFE_SPEED_INTERVAL_TICKS = 3
ROUTE_END_MARGIN_M = 30.0
FULL_BRAKE = Control(brake=1.0)

logger = logging.getLogger(__name__)


class Session:
    """Runs drives. As a context manager it flushes the telemetry, and writes an `abort` marker on any exception.

    The methods that request something are valid only during a drive, and take effect in its next tick.

    Args:
        participant: Is written in each `trial_start` marker, and seeds the spoken tasks.
        get_predictions: Returns a monitor's current predictions by channel, for adaptive cues and lane centring.
        flush_interval_ticks: How many ticks of telemetry are written together.
    """

    _collision_s: float | None
    _blackout_end_s: float

    def __init__(
        self,
        world: World,
        driver_interface: DriverInterface,
        clock: Clock,
        sink: Sink,
        settings: ExperimentSettings,
        participant: str = "",
        get_predictions: Callable[[], Mapping[str, float]] = dict,
        flush_interval_ticks: int = FLUSH_INTERVAL_TICKS,
    ) -> None:
        self._world = world
        self._driver_interface = driver_interface
        self._clock = clock
        self._sink = sink
        self._settings = settings
        self._participant = participant
        self._get_predictions = get_predictions
        self._tick_start_s = 0.0
        self._telemetry = Telemetry(sink, world.bodies["ego"], world.tick_s, flush_interval_ticks)
        self._arbiter = ControlArbiter(settings.takeover)
        self._actor_registry = ActorRegistry(world, self.write_marker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._telemetry.flush()
        if error is not None:
            reason = str(error) if isinstance(error, SessionStoppedError) else type(error).__name__
            write_marker(self._sink, self._clock.get_time_s(), AbortMarker(reason=reason))

    def write_marker(self, marker: Marker) -> None:
        """Write `marker` with the start time of the current tick."""
        write_marker(self._sink, self._tick_start_s, marker)

    def run_drive(self, drive: Drive, course: Course) -> None:
        """Tick until the last trial of `drive` has ended, or until a practice drive is over."""
        self._start_drive(drive, course)
        while not self._trials.is_finished or self._has_practice_left():
            self._run_tick()
        self._telemetry.flush()
        self._traffic.clear()
        self._trials.clear_for_reset()
        self._actor_registry.reset_traffic_lights()
        self.write_marker(DriveEndMarker(drive=drive.name))

    def request_ndrt(self, ndrt: str) -> None:
        self._trials.request_ndrt(ndrt)

    def request_skip(self, trial_number: int) -> None:
        self._trials.request_skip(trial_number)

    def request_practice_end(self) -> None:
        self._practice_s = 0.0

    def record_task_answer(self, time_s: float, marker: TaskAnswerMarker) -> None:
        """Write `marker`, and count it in the running score. It is ignored unless a spoken task is running."""
        if self._state.task:
            write_marker(self._sink, time_s, marker)
            self._trials.add_task_answer(time_s, marker)

    def _start_drive(self, drive: Drive, course: Course) -> None:
        self._tick_start_s = self._clock.tick()
        self._is_practice = not drive.trials
        self._practice_s = drive.practice_s
        ego_body = self._world.bodies["ego"]
        self.write_marker(
            DriveStartMarker(
                drive=drive.name,
                practice=self._is_practice,
                ego=asdict(ego_body),
                turns=course.route.turns,
                simulator=self._world.name,
            )
        )
        self.write_marker(RouteMarker(route_xy_m=course.to_dict()["route_xy_m"]))
        self._state = DriveState(
            course, self._actor_registry, self._clock.scheduled_s, State(0, 0, 0), {}, course.start_m
        )
        self._traffic = Traffic(course, self._actor_registry, ego_body)
        self._trials = TrialSequencer(
            drive,
            self._state,
            self._driver_interface,
            self.write_marker,
            self._settings,
            self._participant,
            self._get_predictions,
        )
        self._hands_on = HandsOnMonitor(self._state, self.write_marker, self._settings.takeover.hands_off_s)
        self._weather = WeatherController(self._world, self.write_marker)
        self._lane_centring: LaneCentringController | None = None
        self._next_light_index = 0
        self._tick_count = 0
        self._rejection_s = -math.inf
        self._rejection_notice: Notice = "cannot_engage"
        self._place_ego_on_route(course.start_m)

    def _has_practice_left(self) -> bool:
        state = self._state
        return state.driven_s < self._practice_s and state.s_m < state.course.route.length_m - ROUTE_END_MARGIN_M

    def _run_tick(self) -> None:
        state = self._state
        self._tick_start_s = self._clock.tick()
        state.now_s = self._clock.scheduled_s
        inputs = self._driver_interface.read_inputs(state)
        for sample in inputs:
            self._process_input(sample)
        if self._arbiter.is_press_pending and state.now_s > self._arbiter.latest_input.time_s:
            self._process_input(self._arbiter.latest_input._replace(time_s=state.now_s))
        state.automated = self._arbiter.automated
        state.control = self._compute_control()

        previous_speed_mps = state.ego.speed_mps  # A simulator reports the speed after an impact.
        snapshot = self._world.step(state.control, self._advance_actors())
        state.ego = snapshot.ego
        state.actors = snapshot.actors
        state.server_wait_s = snapshot.waited_s
        state.s_m, state.left_m = state.course.route.project(state.ego.x_m, state.ego.y_m, state.s_m)
        self._telemetry.add_tick(self._tick_start_s, state, inputs)
        self._tick_count += 1
        state.driven_s = self._tick_count * self._world.tick_s

        if snapshot.contacts and self._collision_s is None:
            self._handle_collision(snapshot.contacts, previous_speed_mps)
        for actor_id, reason in snapshot.failures:
            self._handle_actor_failure(actor_id, reason)
        self._switch_traffic_lights()
        if self._collision_s is None:
            if self._trials.is_tor_due:  # Catching up after the TOR would shorten the driver's time budget.
                self._clock.restart_schedule()
                state.now_s = self._tick_start_s
            self._trials.update()
        self._hands_on.update(self._arbiter.latest_input.wheel_rad)
        self._arbiter.set_nudge_allowed(self._hands_on.allows_nudge)
        self._arbiter.set_alerted(state.has_open_request)
        self._reset_ego_if_needed()
        self._stop_lane_centring_if_due()

        state.atmosphere = self._weather.update(state, self._tick_start_s)
        state.blackout = state.now_s < self._blackout_end_s
        state.notice = self._get_notice()
        self._driver_interface.present_state(state)
        state.prompts = []
        state.task_item = None

    def _process_input(self, sample: Input) -> None:
        state = self._state
        if self._collision_s is not None or sample.time_s < self._blackout_end_s:
            self._arbiter.track_input(sample)
            if state.driven_s < BLACKOUT_S:
                self._arbiter.set_neutral_angle(sample.wheel_rad)
            return
        is_near_route = (
            abs(state.left_m) < MAX_ENGAGE_OFFSET_M and self._compute_heading_error_rad() < MAX_ENGAGE_HEADING_ERROR_RAD
        )
        is_unsafe = sample.button and is_on_collision_course(
            state, self._world.bodies["ego"], hazard_pending=self._trials.is_hazard_pending
        )
        may_engage = is_near_route and not state.keep_driving and not is_unsafe
        outcome = self._arbiter.process_input(sample, state.control.steer_rad, may_engage)
        if outcome == "rejected":
            self._rejection_s = state.now_s
            self._rejection_notice = "collision_course" if is_unsafe else "cannot_engage"
            write_marker(self._sink, sample.time_s, EngageRefusedMarker(collision_course=is_unsafe))
        elif outcome == "engage":
            write_marker(self._sink, sample.time_s, EngageMarker())
        elif outcome is not None:
            write_marker(self._sink, self._arbiter.mode_change_s, TakeoverMarker(means=outcome))

    def _compute_control(self) -> Control:
        state = self._state
        if state.now_s < self._blackout_end_s or self._collision_s is not None:
            return FULL_BRAKE
        if not state.automated:
            return self._compute_manual_control()
        if self._tick_count % SAFE_SPEED_INTERVAL_TICKS == 0:
            side_ids = self._traffic.side_ids
            actors = self._actor_registry.iter_actors(
                lambda actor_id: actor_id not in side_ids and not self._trials.is_ignored_by_automation(actor_id)
            )
            ego_body = self._world.bodies["ego"]
            self._safe_speed_mps = compute_safe_speed_mps(state.course.route, state.s_m, ego_body, actors)
        max_speed_mps = 0.0 if state.fallback else self._safe_speed_mps
        control = self._autopilot.compute_control(state.ego, state.s_m, state.left_m, max_speed_mps)
        if state.hazard and state.alerting:
            control = state.hazard.override_control(control, state.ego, state.s_m, state.left_m)
        return apply_fallback(control, state)

    def _compute_manual_control(self) -> Control:
        state = self._state
        control = self._arbiter.compute_manual_control(state.now_s)
        if not (state.lane_centring_settings and state.is_past_request):
            return control
        wheel_rad = self._arbiter.latest_input.wheel_rad
        self._lane_centring = self._lane_centring or LaneCentringController(
            state.lane_centring_settings, state, self._world.bodies["ego"], self.write_marker, self._get_predictions
        )
        is_pending = self._trials.is_hazard_pending or not self._trials.is_past_tor
        return self._lane_centring.adjust_control(control, wheel_rad, hazard_pending=is_pending)

    def _stop_lane_centring_if_due(self) -> None:
        state = self._state
        if self._lane_centring and (state.automated or self._collision_s is not None or not state.is_past_request):
            self._lane_centring.stop()
            self._lane_centring = None

    def _advance_actors(self) -> dict[int, State]:
        """Advance the traffic and the hazards by one tick, and return their new states by actor id."""
        state = self._state
        is_on_plan = (
            state.automated
            and abs(state.ego.speed_mps - state.course.route.get_speed_mps(state.s_m)) < PLANNED_SPEED_TOLERANCE_MPS
            and not self._trials.is_past_tor
        )
        actor_states = self._traffic.advance(state.ego, state.s_m, is_on_plan)
        for playback in self._trials.playbacks:
            actor_states |= playback.advance(state.ego, state.s_m)
        self._actor_registry.states.update(actor_states)
        return actor_states

    def _switch_traffic_lights(self) -> None:
        changes = self._state.course.lights
        while self._next_light_index < len(changes) and changes[self._next_light_index].at_m <= self._state.s_m:
            self._actor_registry.set_traffic_light(*changes[self._next_light_index][1:])
            self._next_light_index += 1

    def _handle_collision(self, contacts: tuple[int, ...], impact_speed_mps: float) -> None:
        actor_id = max(contacts, key=lambda contact_id: contact_id in self._actor_registry.targets)
        self.write_marker(CollisionMarker(actor=actor_id, speed_mps=impact_speed_mps))
        self._collision_s = self._state.now_s
        self._trials.freeze_hazards()

    def _handle_actor_failure(self, actor_id: int, reason: str) -> None:
        """The simulator has dropped `actor_id`. That ends the trial only if its hazard still needs the actor."""
        logger.info("The simulator dropped actor %d: %s", actor_id, reason)
        self.write_marker(ActorFailedMarker(actor=actor_id, reason=reason))
        if not self._traffic.try_remove_actor(actor_id) and self._collision_s is None:
            self._trials.abort_if_actor_needed(actor_id)

    def _compute_heading_error_rad(self) -> float:
        state = self._state
        return abs(wrap_angle(state.ego.heading_rad - state.course.route.get_pose(state.s_m).heading_rad))

    def _reset_ego_if_needed(self) -> None:
        state = self._state
        if abs(state.left_m) < MAX_ROUTE_OFFSET_M and (
            state.automated or self._compute_heading_error_rad() < MAX_ROUTE_HEADING_ERROR_RAD
        ):
            self._last_on_route_s = state.now_s
            self._last_on_route_m = state.s_m
        # Within a trial, the sequencer has its own timeouts.
        is_standstill_allowed = self._trials.is_past_tor and self._trials.notice != "keep_driving"
        if abs(state.ego.speed_mps) > MIN_MOVING_SPEED_MPS or is_standstill_allowed:
            self._last_moving_s = state.now_s
        if reason := self._get_reset_reason():
            self.write_marker(RecoveryMarker(reason=reason))
            state.s_m = max(self._last_on_route_m, state.course.start_m)
            self._traffic.clear()
            self._place_ego_on_route(self._trials.clear_for_reset())

    def _get_reset_reason(self) -> str | None:
        state = self._state
        if self._collision_s is not None:
            return "collision" if state.now_s - self._collision_s >= COLLISION_DISPLAY_S else None
        has_fallen = state.ego.z_m < state.course.route.get_height_m(state.s_m) - MAX_FALL_M
        if has_fallen or state.now_s - self._last_on_route_s >= OFF_ROUTE_TIMEOUT_S:
            return "off_route"
        if self._trials.needs_blackout:
            return "skip"
        timeout_s = AUTOMATED_STANDSTILL_TIMEOUT_S if state.automated else MANUAL_STANDSTILL_TIMEOUT_S
        if self._trials.is_timed_out or state.now_s - self._last_moving_s > timeout_s:
            return "stuck"
        return None

    def _place_ego_on_route(self, s_m: float) -> None:
        state = self._state
        route = state.course.route
        state.ego = State(*route.get_pose(s_m), z_m=route.get_height_m(s_m))
        state.s_m = s_m
        state.left_m = 0.0
        state.automated = True
        state.actors = {}
        self._world.place_ego(state.ego)
        self._arbiter.engage(state.now_s)
        self._autopilot = Autopilot(route, self._world.tick_s)
        self._safe_speed_mps = math.inf
        self._blackout_end_s = state.now_s + BLACKOUT_S - self._world.tick_s / 2  # between ticks, safe from rounding
        self._last_on_route_s = state.now_s
        self._last_on_route_m = s_m
        self._last_moving_s = state.now_s
        self._collision_s = None

    def _get_notice(self) -> Notice:
        state = self._state
        if self._collision_s is not None:
            return "collision"
        if state.now_s > self._last_on_route_s:
            return "off_route"
        if state.now_s - self._rejection_s < REJECTION_DISPLAY_S and not (state.automated or state.keep_driving):
            return self._rejection_notice
        notice = self._trials.notice
        if self._hands_on.is_reminding and notice != "ndrt":
            return "hands_on"
        return "practice" if self._is_practice and notice not in LEVEL_NOTICES.values() else notice

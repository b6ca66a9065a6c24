"""The measures and the acceptance checks of a rehearsed hazard."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from takeover.labeling.episodes import Episode
from takeover.labeling.measures.collision import measure_collision
from takeover.labeling.measures.traffic import list_traffic_failures, measure_traffic
from takeover.labeling.run_recording import RunRecording
from takeover.recording.streams import Stream
from takeover.scenarios.planning.course import PlacedScenario
from takeover.scenarios.settings import Scenario
from takeover.simulation.roads.lane import compute_stations_m

SPEED_TOLERANCE_KMH = 1.0
LEAD_TOLERANCE_S = 0.1
TIME_DECIMAL_COUNT = 3
MAX_ALERT_BRAKING_MPS2 = 6.0
BRAKING_WINDOW_S = 0.3  # Braking is averaged over this time, because a simulator's own acceleration can be noisy.


class RecordedTrial(NamedTuple):
    recording: RunRecording
    episode: Episode

    @property
    def ego(self) -> Stream:
        """The ego's samples from the TOR to the end of the `on` phase."""
        return self.recording.ego.select_interval(self.episode.tor_s, self.episode.on_end_s)


@dataclass
class RehearsalRow:
    """The results in a row of rehearsal.csv. The field names are its columns."""

    placed: bool
    speed_at_tor_kmh: float = math.nan
    lead_s: float = math.nan
    avoidable: bool | None = None
    visible_s: float = math.nan
    alert_braking_mps2: float = math.nan
    vehicles_per_km: float = math.nan
    next_lane_gap_m: float = math.nan
    passed: bool = True
    problem: str = ""

    def add_failure(self, message: str) -> None:
        self.passed = False
        self.problem = f"{self.problem}; {message}" if self.problem else message


def evaluate_hazard(placed: PlacedScenario, passive: RecordedTrial, alert: RecordedTrial) -> RehearsalRow:
    """Return a hazard's row, except `visible_s`, from its trials without a response and with an alert driver."""
    scenario = placed.scenario
    measures = measure_collision(passive.recording.ego, passive.episode)
    row = RehearsalRow(
        placed=True,
        speed_at_tor_kmh=measures["speed_at_tor_kmh"],
        lead_s=measures["collision_s"],
        avoidable=alert.episode.status == "ok" and alert.episode.collision is None,
        alert_braking_mps2=_measure_peak_braking_mps2(alert),
    )
    if not abs(row.speed_at_tor_kmh - scenario.speed_kmh) <= SPEED_TOLERANCE_KMH:
        row.add_failure("not at cruising speed at the TOR")
    event = "contact"
    if any(actor.target for actor in placed.timing.actors):
        if not _has_hit_target(passive):
            row.add_failure("no contact with the hazard's target")
    elif passive.episode.collision is not None:
        row.add_failure("a collision, although the hazard has no target")
    elif (crossing_offset_m := placed.timing.crossing_offset_m) is not None:
        event = "the lane crossing"
        row.lead_s = _measure_crossing_s(passive, crossing_offset_m)
        row.avoidable = row.avoidable and math.isnan(_measure_crossing_s(alert, crossing_offset_m))
        if math.isnan(row.lead_s):
            row.add_failure("the car does not leave its lane")
    elif scenario.hazard.hazard_type == "handover":
        event = "the automation's limit"
        row.lead_s = _measure_arrival_s(passive, placed)
    if round(abs(row.lead_s - scenario.lead_s), TIME_DECIMAL_COUNT) > LEAD_TOLERANCE_S:  # False for NaN
        row.add_failure(f"{event} comes too early or too late")
    if not row.avoidable:
        row.add_failure("an alert driver cannot avoid it")
    elif row.alert_braking_mps2 > MAX_ALERT_BRAKING_MPS2:
        row.add_failure(f"the alert driver braked harder than {MAX_ALERT_BRAKING_MPS2:g} m/s2")
    _check_traffic(row, scenario, passive, alert)
    return row


def _check_traffic(row: RehearsalRow, scenario: Scenario, passive: RecordedTrial, alert: RecordedTrial) -> None:
    """Check the traffic at the TOR of both trials, and store that of `passive`."""
    # The run directory is not read, because a rehearsal's route is in its markers.
    passive_values, alert_values = (measure_traffic(*trial, run_directory=Path()) for trial in (passive, alert))
    row.vehicles_per_km = passive_values.get("vehicles_per_km_at_tor", math.nan)
    row.next_lane_gap_m = passive_values.get("next_lane_gap_m", math.nan)
    if scenario.traffic.is_empty and not passive_values:  # A road with one lane each way has no measured density.
        return
    passive_failures, alert_failures = (
        list_traffic_failures(values, scenario.traffic, scenario.speed_mps) for values in (passive_values, alert_values)
    )
    for failure in passive_failures or alert_failures:
        row.add_failure(failure)


def _has_hit_target(trial: RecordedTrial) -> bool:
    collision = trial.episode.collision
    if collision is None or collision.actor not in trial.recording.spawns:
        return False
    return bool(trial.recording.spawns[collision.actor].role == "target")


def _measure_crossing_s(trial: RecordedTrial, crossing_offset_m: float) -> float:
    """Return the time from the TOR until the ego's offset reaches `crossing_offset_m`, or NaN if it never does."""
    ego = trial.ego
    return _interpolate_first_s(ego, ego["offset_m"] / crossing_offset_m - 1)


def _measure_arrival_s(trial: RecordedTrial, placed: PlacedScenario) -> float:
    """Return the time from the TOR until the ego's front reaches the site."""
    ego = trial.ego
    site = placed.timing.site
    travelled_m = compute_stations_m(np.column_stack([ego["x_m"], ego["y_m"]]))
    tor_m, _ = site.route.project(ego["x_m"][0], ego["y_m"][0], placed.timing.tor_m)
    return _interpolate_first_s(ego, tor_m + travelled_m - site.get_ego_s_m(0.0))


def _interpolate_first_s(ego: Stream, values: np.ndarray) -> float:
    """Return the time from the first sample of `ego` until `values` rises through 0, or NaN if it never does."""
    index = int(np.argmax(values >= 0))
    if not index:
        return math.nan
    return float(np.interp(0.0, values[index - 1 : index + 1], ego.times_s[index - 1 : index + 1]) - ego.times_s[0])


def _measure_peak_braking_mps2(trial: RecordedTrial) -> float:
    ego = trial.ego
    speeds_mps = np.hypot(ego["vx_mps"], ego["vy_mps"])
    lag = round(BRAKING_WINDOW_S * ego.spec.rate_hz)
    decelerations_mps2 = (speeds_mps[:-lag] - speeds_mps[lag:]) / (ego.times_s[lag:] - ego.times_s[:-lag])
    return float(decelerations_mps2.max(initial=0))

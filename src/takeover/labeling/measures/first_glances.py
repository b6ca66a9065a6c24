"""Measures when the eyes first reached the road, the hazard and a mirror after the TOR."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from takeover.labeling.attempts import Attempt
from takeover.labeling.display_layout import MIRRORS, ROAD
from takeover.labeling.gaze_areas import LabeledGaze, label_gaze
from takeover.labeling.gaze_track import GazeTrack, load_run_gaze
from takeover.labeling.measures.definition import Measure
from takeover.labeling.measures.reporting import Reporting
from takeover.signals.glances import (
    BLINK,
    LOST,
    MIN_COVERAGE,
    TRANSITION,
    find_first_glance,
    find_glances,
    refine_arrival_s,
)

HAZARD = "hazard"
ELSEWHERE = "elsewhere"
PADDING_S = 1.0  # so that a glance at the edge of a window has its full dwell
MAX_ACCURACY_DEG = 3.0  # With a larger error, the margins of neighbouring areas overlap.
PREFIXES = {ROAD: "eyes_on_road", HAZARD: "eyes_on_hazard", "mirror": "eyes_on_mirror"}


def label_trial_gaze(attempt: Attempt) -> LabeledGaze | None:
    """Return the gaze from the window before the TOR to the end of `on`, with the targets until the outcome."""
    if attempt.recording.compute_once(load_run_gaze) is None:
        return None
    episode = attempt.episode
    start_s = episode.tor_s - attempt.settings.gaze_window_s - PADDING_S
    end_s = float(np.fmax(episode.on_end_s, episode.tor_s)) + PADDING_S
    actor_span_s = (episode.tor_s - PADDING_S, float(np.fmin(episode.outcome_s + PADDING_S, end_s)))
    return label_gaze(attempt.recording, start_s, end_s, list_target_ids(attempt), actor_span_s)


def find_area_glances(attempt: Attempt) -> pd.DataFrame:
    """Return `find_glances` of the areas. Requires `label_trial_gaze`."""
    gaze = attempt.compute_once(label_trial_gaze)
    assert gaze is not None
    return find_glances(gaze.samples["time_s"].to_numpy(), gaze.samples["area"])


def measure_first_glances(attempt: Attempt) -> dict[str, Any]:
    gaze = attempt.compute_once(label_trial_gaze)
    episode = attempt.episode
    if gaze is None or not episode.on_end_s > episode.tor_s:
        return {}
    if gaze.actors is None or gaze.accuracy.accuracy_deg > MAX_ACCURACY_DEG:
        status = "no_scene" if gaze.actors is None else "inaccurate"
        return {f"{prefix}_status": status for prefix in PREFIXES.values()}
    glances = attempt.compute_once(find_area_glances)
    results = {
        ROAD: _measure_arrival(attempt, glances, [ROAD], episode.on_end_s),
        "mirror": _measure_arrival(attempt, glances, MIRRORS, episode.on_end_s),
    }
    hazard_end_s = float(np.fmin(episode.outcome_s, episode.on_end_s))
    shown_s = gaze.frame_times_s[gaze.actors["frame"].to_numpy()]
    if ((shown_s >= episode.tor_s) & (shown_s < hazard_end_s)).any():
        results[HAZARD] = _measure_arrival(
            attempt, _find_hazard_glances(gaze.samples), [HAZARD], hazard_end_s, shown_s[0]
        )
    else:
        results[HAZARD] = ("not_shown" if list_target_ids(attempt) else "no_target", math.nan)
    values: dict[str, Any] = {}
    for name, (status, arrival_s) in results.items():
        values |= {f"{PREFIXES[name]}_status": status, f"{PREFIXES[name]}_s": arrival_s}
    return values


def list_target_ids(attempt: Attempt) -> list[int]:
    episode = attempt.episode
    end_s = np.fmax(episode.on_end_s, episode.tor_s)
    return [
        spawn.actor
        for spawn in attempt.recording.spawns.values()
        if spawn.role == "target" and spawn.scenario == episode.start.scenario
        if episode.start.time_s <= spawn.time_s <= end_s
    ]


def _find_hazard_glances(samples: pd.DataFrame) -> pd.DataFrame:
    has_area = ~samples["area"].isin([TRANSITION, BLINK, LOST])
    labels = samples["area"].cat.add_categories([HAZARD, ELSEWHERE]).mask(has_area, ELSEWHERE)
    return find_glances(samples["time_s"].to_numpy(), labels.mask(samples["actor"] >= 0, HAZARD))


def _measure_arrival(
    attempt: Attempt, glances: pd.DataFrame, areas: Collection[str], end_s: float, earliest_s: float = -math.inf
) -> tuple[str, float]:
    """Return the status, and the time from the TOR at which the eyes reached one of `areas`, or NaN."""
    run_track = attempt.recording.compute_once(load_run_gaze)
    assert run_track is not None
    start_s = tor_s = attempt.episode.tor_s
    first = find_first_glance(glances, areas, tor_s, end_s)
    status: str = first.status
    if status == "lost":
        start_s = glances.loc[glances["end_s"] > tor_s, "start_s"].min()
        if tor_s < start_s < end_s and _was_tracker_sending(run_track, tor_s, start_s):
            first = find_first_glance(glances, areas, start_s, end_s)
            status = "after_loss" if first.status in ("looked", "already") else "lost"
    if status not in ("looked", "after_loss"):
        return status, math.nan
    dwell_start_s = start_s + first.arrival_s
    track = run_track.select_span(dwell_start_s - PADDING_S, dwell_start_s + PADDING_S)
    arrival_s = refine_arrival_s(track.times_s, track.angles_deg, dwell_start_s, earliest_s) - tor_s
    return (status, arrival_s) if arrival_s > 0 else ("already", math.nan)


def _was_tracker_sending(track: GazeTrack, start_s: float, end_s: float) -> bool:
    """Tell a tracker that could not find the eyes from one that was disconnected."""
    sensor = track.recording.get_sensor_samples("gaze")
    first, stop = np.searchsorted(sensor.clock.times_s if sensor else [], [start_s, end_s])
    return bool(stop - first >= MIN_COVERAGE * (end_s - start_s) * track.rate_hz)


def _define_measures(prefix: str, title: str, target: str, methods_text: str = "") -> tuple[Measure, Measure]:
    reporting = Reporting(
        title=title, unit="s", test_section="performance", log_transform=True, methods_text=methods_text
    )
    return (
        Measure(
            f"{prefix}_s",
            float,
            f"Time from the cue until the gaze first reached {target}",
            measure_first_glances,
            reporting,
        ),
        Measure(
            f"{prefix}_status",
            str,
            f"`looked`, `after_loss` if {prefix}_s is an upper bound, or why it is empty",
            measure_first_glances,
        ),
    )


FIRST_GLANCE_MEASURES = (
    *_define_measures(
        PREFIXES[ROAD],
        "Eyes on road",
        "the road",
        "The time of a first glance ran from the first cue to the start of the first dwell of 120 ms or more in the "
        "area. Trials that began with the eyes already there have no such time.",
    ),
    *_define_measures(PREFIXES[HAZARD], "Eyes on hazard", "a visible target of the hazard"),
    *_define_measures(PREFIXES["mirror"], "Eyes on mirror", "a mirror"),
)

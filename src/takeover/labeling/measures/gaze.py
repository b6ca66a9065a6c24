"""Measures the glances, the spread of the gaze, blinks and the pupil in the window before the TOR."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from takeover.labeling.attempts import Attempt
from takeover.labeling.display_layout import OFF_SCREEN, ROAD, read_layout
from takeover.labeling.gaze_areas import CONTEXT_S
from takeover.labeling.gaze_track import GazeTrack, load_eye_track, load_run_gaze, read_screen
from takeover.labeling.measures.definition import Measure
from takeover.labeling.measures.first_glances import MAX_ACCURACY_DEG, find_area_glances, label_trial_gaze
from takeover.labeling.measures.physiology import compute_steady_window_s
from takeover.labeling.measures.reporting import Reporting
from takeover.labeling.run_recording import RunRecording
from takeover.labeling.settings import MIN_GAZE_WINDOW_S
from takeover.recording.markers import BaselineEndMarker, BaselineStartMarker
from takeover.signals import gaze_measures
from takeover.signals.glances import MIN_COVERAGE, summarize_glances, summarize_off_road_glances

PUPIL_REFERENCE_S = 1.0  # before the TOR
PUPIL_RESPONSE_RANGE_S = (1.0, 3.0)  # after it
ROAD_CENTRE_SAMPLE_COUNT = 20_000
MAX_TICK_AGE_S = 0.5


def measure_gaze(attempt: Attempt) -> dict[str, Any]:
    eye_track = attempt.recording.compute_once(load_eye_track)
    if eye_track is None:
        return {}
    tor_s = attempt.episode.tor_s
    window_s = compute_steady_window_s(attempt, attempt.settings.gaze_window_s)
    if window_s < MIN_GAZE_WINDOW_S:
        return {"gaze_window_s": window_s, "gaze_status": "short_window"}
    start_s = tor_s - window_s
    values = _measure_eyes(eye_track, start_s, tor_s) | {"gaze_window_s": window_s}
    return values | _measure_glances(attempt, start_s, tor_s)


def _measure_glances(attempt: Attempt, start_s: float, tor_s: float) -> dict[str, Any]:
    gaze = attempt.compute_once(label_trial_gaze)
    if gaze is None:
        return {"gaze_status": "no_screen_gaze"}
    glances = attempt.compute_once(find_area_glances)
    off_screen = summarize_glances(glances, [OFF_SCREEN], start_s, tor_s)
    screen, is_screen_known = attempt.recording.compute_once(read_screen)
    values: dict[str, Any] = {
        "gaze_coverage": off_screen.coverage,
        "gaze_accuracy_deg": gaze.accuracy.accuracy_deg if gaze.accuracy.is_measured else math.nan,
        "screen_size_known": is_screen_known,
    }
    if gaze.accuracy.accuracy_deg > MAX_ACCURACY_DEG:
        return values | {"gaze_status": "inaccurate"}
    if off_screen.coverage < MIN_COVERAGE:
        return values | {"gaze_status": "lost"}
    values |= {"gaze_status": "ok" if gaze.layout else "no_scene", "eyes_off_screen_share": off_screen.share}
    if gaze.layout:
        off_road = summarize_off_road_glances(glances, [ROAD], start_s, tor_s)
        values |= {
            "eyes_off_road_share": off_road.share,
            "off_road_glance_count": off_road.glance_count,
            "off_road_glance_mean_s": off_road.mean_s,
            "off_road_glance_longest_s": off_road.longest_s,
        }
    if gaze.layout or is_screen_known:
        samples = gaze.samples[gaze.samples["time_s"].between(start_s, tor_s)]
        angles_deg = screen.convert_to_angles_deg(samples[["smooth_x", "smooth_y"]].to_numpy())
        centre_deg = attempt.recording.compute_once(_find_road_centre_deg)
        # Blinks are within the coverage of glances, so the window has already qualified.
        values["percent_road_centre"] = gaze_measures.compute_percent_road_centre(
            angles_deg, centre_deg, min_coverage=0
        )
        dispersion = gaze_measures.compute_dispersion(angles_deg, min_coverage=0)
        values["gaze_sd_horizontal_deg"], values["gaze_sd_vertical_deg"] = dispersion
    return values


def _find_road_centre_deg(recording: RunRecording) -> np.ndarray:
    """Return the run's most frequent direction on the screen, and with a layout above the dashboard while driving."""
    track = recording.compute_once(load_run_gaze)
    assert track is not None
    rows = slice(None, None, len(track.times_s) // ROAD_CENTRE_SAMPLE_COUNT + 1)
    times_s, positions = track.times_s[rows], track.positions[rows]
    is_candidate = ((positions >= 0) & (positions <= 1)).all(axis=1)
    if layout := recording.compute_once(read_layout):
        columns_px, rows_px = (positions * (layout.display.width_px, layout.display.height_px)).T
        ticks_s = np.append(-np.inf, recording.ego.times_s)
        is_driving = times_s - ticks_s[np.searchsorted(ticks_s, times_s) - 1] < MAX_TICK_AGE_S
        is_candidate &= is_driving & (rows_px < layout.compute_dashboard_rows_px(columns_px))
    return gaze_measures.find_road_centre_deg(track.screen.convert_to_angles_deg(positions[is_candidate]))


def _measure_eyes(run_track: GazeTrack, start_s: float, tor_s: float) -> dict[str, Any]:
    track = run_track.select_span(start_s - CONTEXT_S, tor_s + PUPIL_RESPONSE_RANGE_S[1] + CONTEXT_S)

    def select_window(values: np.ndarray, first_s: float, last_s: float, fill: float = math.nan) -> np.ndarray:
        """Return the `values` of a window, with `fill` for the time before or after the tracker's recording."""
        window = values[track.find_rows(first_s, last_s)]
        return np.pad(window, (0, max(int((last_s - first_s) * track.rate_hz) - len(window), 0)), constant_values=fill)

    is_blink, is_tracked = (select_window(mask, start_s, tor_s, False) for mask in (track.is_blink, track.is_tracked))
    values = {"blink_rate_per_min": gaze_measures.compute_blink_rate_per_min(is_blink, is_tracked, track.rate_hz)}
    if track.closure is not None:
        values["perclos"] = gaze_measures.compute_perclos(select_window(track.closure, start_s, tor_s))
    if track.pupil is not None:
        baselines = run_track.recording.compute_once(_list_resting_pupils)
        resting = next((diameters for end_s, diameters in reversed(baselines) if end_s <= tor_s), np.empty(0))
        response = select_window(track.pupil, *(tor_s + offset_s for offset_s in PUPIL_RESPONSE_RANGE_S))
        for name, window, baseline in (
            ("pupil_change_percent", select_window(track.pupil, start_s, tor_s), resting),
            ("pupil_response_percent", response, select_window(track.pupil, tor_s - PUPIL_REFERENCE_S, tor_s)),
        ):
            values[name] = 100 * gaze_measures.compute_pupil_change(window, baseline).fraction
    return values


def _list_resting_pupils(recording: RunRecording) -> list[tuple[float, np.ndarray]]:
    """Return the end time and the diameters of each complete resting baseline."""
    track = recording.compute_once(load_eye_track)
    markers = [marker for marker in recording.markers if isinstance(marker, BaselineStartMarker | BaselineEndMarker)]
    return [
        (end.time_s, diameters)
        for start, end in pairwise(markers)
        if track and isinstance(start, BaselineStartMarker) and isinstance(end, BaselineEndMarker)
        if (diameters := track.select_span(start.time_s, end.time_s).pupil) is not None
    ]


def _define_measure(name: str, description: str, title: str, unit: str, decimals: int = 1, scale: float = 1) -> Measure:
    reporting = Reporting(title=title, unit=unit, decimals=decimals, scale=scale, table="gaze", needs_takeover=False)
    return Measure(name, float, description, measure_gaze, reporting)


GAZE_MEASURES = (
    Measure(
        "gaze_window_s",
        float,
        "Duration of the window before the cue that the following columns describe",
        measure_gaze,
    ),
    Measure("gaze_status", str, "`ok`, or why measures of the gaze in that window are empty", measure_gaze),
    _define_measure(
        "gaze_coverage",
        "The fraction of the window in which the area of the gaze is known",
        "Gaze coverage",
        "%",
        0,
        100,
    ),
    Measure("gaze_accuracy_deg", float, "The accuracy from the run's validation; empty without one", measure_gaze),
    Measure("screen_size_known", bool, "False if degrees of gaze assume a life-sized view", measure_gaze),
    _define_measure(
        "eyes_off_road_share",
        "The fraction of the known time in glances at anything but the road",
        "Eyes off road",
        "%",
        0,
        100,
    ),
    Measure("eyes_off_screen_share", float, "The same for glances beside the screen", measure_gaze),
    _define_measure("off_road_glance_count", "Number of glances off the road", "Off-road glances", ""),
    _define_measure("off_road_glance_mean_s", "Their mean duration", "Mean off-road glance", "s", 2),
    _define_measure("off_road_glance_longest_s", "The longest", "Longest off-road glance", "s", 2),
    _define_measure(
        "percent_road_centre",
        "Percentage of the gaze within 8° of the run's most frequent direction on the road",
        "Road centre",
        "%",
        0,
    ),
    _define_measure("gaze_sd_horizontal_deg", "SD of the gaze's azimuth", "Horizontal gaze SD", "°"),
    _define_measure("gaze_sd_vertical_deg", "SD of the gaze's elevation", "Vertical gaze SD", "°"),
    _define_measure("blink_rate_per_min", "Blinks per minute in which the eyes were observed", "Blink rate", "per min"),
    _define_measure("perclos", "The fraction of the time with the eyes at least 80% shut", "PERCLOS", "%", 1, 100),
    _define_measure(
        "pupil_change_percent",
        "Change of the pupil's diameter from the run's resting baseline",
        "Pupil change from rest",
        "%",
    ),
    _define_measure(
        "pupil_response_percent",
        "Its change from the last second before the cue to 1 to 3 s after it",
        "Pupil response",
        "%",
    ),
)

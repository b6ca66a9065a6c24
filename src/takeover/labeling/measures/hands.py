"""Measures when a hand returned to the wheel, from the role hands_on or as coded in the review."""

from typing import Any

import numpy as np

from takeover.labeling.attempts import Attempt
from takeover.labeling.measures.definition import Measure
from takeover.labeling.measures.reporting import Reporting
from takeover.recording.roles import is_built_in
from takeover.signals.resampling import find_true_runs

MIN_GRIP_S = 0.1  # A shorter contact is a brush or a switch's bounce.
MAX_UNKNOWN_S = 0.1  # before the first contact. A longer gap could hide an earlier one.
GRID_INTERVAL_S = 0.01


def measure_hands(attempt: Attempt) -> dict[str, Any]:
    coded_s = get_coded_hands_on_s(attempt)
    if coded_s is not None:
        values = {"hands_on_status": "moved", "hands_on_s": coded_s} if coded_s > 0 else {"hands_on_status": "already"}
        return values | {"hands_on_source": "coded"}
    sensor = attempt.recording.get_sensor_samples("hands_on") if is_built_in("hands_on") else None
    tor_s, end_s = attempt.episode.tor_s, attempt.episode.on_end_s
    if sensor is None or not end_s > tor_s:
        return {}
    start_s = tor_s - MIN_GRIP_S  # A grip that began before the TOR counts with that part too.
    sample_times_s = sensor.clock.times_s[slice(*np.searchsorted(sensor.clock.times_s, [start_s, end_s]))]
    times_s = np.union1d(np.arange(tor_s, end_s, GRID_INTERVAL_S), [start_s, *sample_times_s])
    return _find_first_grip(times_s - tor_s, sensor.hold_values(times_s)[:, 0]) | {"hands_on_source": "sensor"}


def get_coded_hands_on_s(attempt: Attempt) -> float | None:
    """Return the time that the experimenter coded, which is 0 for hands that were already on, or None."""
    correction = attempt.corrections.hands_on
    return None if correction is None else correction.hands_on_s


def _find_first_grip(times_s: np.ndarray, states: np.ndarray) -> dict[str, Any]:
    """`times_s` count from the TOR, and include 0. Each of `states` is 0, 1 or NaN, and lasts until the next."""
    edges_s = np.append(times_s, times_s[-1] + GRID_INTERVAL_S)
    grips = [
        first
        for first, stop in find_true_runs(states == 1)
        if edges_s[stop] > 0 and edges_s[stop] - edges_s[first] >= MIN_GRIP_S
    ]
    first = grips[0] if grips else len(states)
    if np.diff(edges_s[: first + 1].clip(0))[np.isnan(states[:first])].sum() > MAX_UNKNOWN_S:
        return {"hands_on_status": "lost"}
    if not grips:
        return {"hands_on_status": "never"}
    if times_s[first] > 0 and (states[:first] == 0).any():
        return {"hands_on_status": "moved", "hands_on_s": times_s[first]}
    return {"hands_on_status": "already"}


HANDS_MEASURES = (
    Measure(
        "hands_on_s",
        float,
        "Time from the cue until a hand was on the wheel; empty unless hands_on_status is `moved`",
        measure_hands,
        Reporting(
            title="Hands on",
            unit="s",
            test_section="performance",
            log_transform=True,
            methods_text="Hands-on time ran from the first cue to the first contact with the wheel, in trials that "
            "began with both hands off it.",
        ),
    ),
    Measure(
        "hands_on_status",
        str,
        "`moved`, `already` on at the cue, `never` on during `on`, or `lost` if the sensor's state was unknown",
        measure_hands,
    ),
    Measure("hands_on_source", str, "`sensor`, or `coded` in the review", measure_hands),
)

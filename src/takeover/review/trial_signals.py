"""The traces of one trial, as the experimenter's timeline draws them. All times are seconds from the TOR."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from takeover.experiment.session.control_arbiter import STEERING_RATIO
from takeover.labeling.measures.exposure import get_course_act_s
from takeover.labeling.measures.lane_centring import find_centred_intervals_s
from takeover.labeling.measures.surrogate_safety import ACT_CAP_S
from takeover.recording.roles import PPG_ROLE, is_built_in
from takeover.review.clips import Clip
from takeover.signals.causal_filter import RATE_HZ, UNFILTERED
from takeover.signals.resampling import apply_band_pass, find_true_runs, resample_to_grid
from takeover.signals.sample_clock import find_lost_times

PPG_DECIMATION = 2
HANDS_RATE_HZ = 50
TIME_DECIMAL_COUNT = 6
VALUE_DECIMAL_COUNT = 3
KMH_PER_MPS = 3.6
PERCENT = 100.0

Interval = tuple[float, float]


class Line(BaseModel):
    name: str
    times_s: list[float]
    values: list[float]
    is_step: bool = False  # Each value holds until the next sample.


class Trace(BaseModel):
    title: str
    lines: list[Line]
    decimal_count: int  # of the value at the cursor
    min_range: float  # of the axis, so that the noise of a control at rest is not magnified
    cap: float | None = None  # Larger values are clipped to it.
    takeover_method: str | None = None  # the input that this trace shows
    course_intervals_s: list[Interval] | None = None  # in which the hazard is on a collision course


def create_traces(clip: Clip, safety_frames: pd.DataFrame) -> list[Trace]:
    """Return the traces that have samples. `safety_frames` is the result of `compute_safety_frames`."""
    ego = clip.recording.ego.select_interval(clip.start_s, clip.end_s)
    speed = _create_line(
        "speed", ego.times_s - clip.episode.tor_s, KMH_PER_MPS * np.hypot(ego["vx_mps"], ego["vy_mps"])
    )
    traces = [
        _create_act_trace(safety_frames),
        Trace(title="Speed (km/h)", lines=[speed], decimal_count=1, min_range=5),
        *_create_control_traces(clip),
        Trace(title="Lane centring", lines=_create_centring_lines(clip), decimal_count=0, min_range=1),
        Trace(title="Wheel sensor", lines=_create_hands_lines(clip), decimal_count=0, min_range=1),
        Trace(title="Pulse wave", lines=_create_pulse_lines(clip), decimal_count=2, min_range=0.01),
    ]
    for trace in traces:
        trace.lines = [line for line in trace.lines if line.values]
    return [trace for trace in traces if trace.lines]


def find_course_intervals_s(safety_frames: pd.DataFrame) -> list[Interval]:
    """Return the first and last time of each run of `safety_frames`, of one target, on a collision course."""
    times_s = round_times(safety_frames["time_s"].to_numpy())
    runs = find_true_runs(np.isfinite(safety_frames["ttc"].to_numpy()))
    return [(times_s[start], times_s[stop - 1]) for start, stop in runs]


def round_times(times_s: np.ndarray) -> list[float]:
    return times_s.round(TIME_DECIMAL_COUNT).tolist()


def _create_act_trace(safety_frames: pd.DataFrame) -> Trace:
    hazard = safety_frames[safety_frames["target"] == "hazard"]
    vehicles = safety_frames[(safety_frames["target"] != "hazard") & np.isfinite(safety_frames["ttc"])]
    vehicle_act_s = get_course_act_s(vehicles).groupby(vehicles["time_s"]).min()
    lines = [
        _create_line("hazard", hazard["time_s"].to_numpy(), hazard["act"].clip(upper=ACT_CAP_S).to_numpy()),
        _create_line("traffic", vehicle_act_s.index.to_numpy(), vehicle_act_s.clip(upper=ACT_CAP_S).to_numpy()),
    ]
    return Trace(
        title="ACT (s)",
        lines=lines,
        decimal_count=2,
        min_range=0.5,
        cap=ACT_CAP_S,
        course_intervals_s=find_course_intervals_s(hazard),
    )


def _create_control_traces(clip: Clip) -> list[Trace]:
    """Return the driver's controls. A run without an input stream, such as an imported one, has only the car's."""
    ego = clip.recording.ego.select_interval(clip.start_s, clip.end_s)
    times_s = ego.times_s - clip.episode.tor_s
    steering = [_create_line("car", times_s, np.degrees(ego["steer_rad"]) * STEERING_RATIO)]
    if len(clip.recording.inputs.times_s):
        pedals = [_create_input_line(clip, pedal, pedal, PERCENT) for pedal in ("throttle", "brake")]
        steering.append(_create_input_line(clip, "driver", "wheel_rad", np.degrees(1.0)))
        button = [_create_input_line(clip, "button", "button", 1.0)]
    else:
        pedals = [_create_line(pedal, times_s, PERCENT * ego[pedal]) for pedal in ("throttle", "brake")]
        button = []
    return [
        Trace(title="Pedals (%)", lines=pedals, decimal_count=0, min_range=10, takeover_method="brake"),
        Trace(title="Steering (°)", lines=steering, decimal_count=1, min_range=4, takeover_method="steer"),
        Trace(title="Button", lines=button, decimal_count=0, min_range=1, takeover_method="button"),
    ]


def _create_input_line(clip: Clip, name: str, channel: str, scale: float) -> Line:
    """Return the changes of an input `channel`, after its value at the clip's start."""
    inputs = clip.recording.inputs
    earlier_values = inputs.select_interval(-np.inf, clip.start_s)[channel]
    during = inputs.select_interval(clip.start_s, clip.end_s)
    times_s = np.concatenate([[clip.start_s], during.times_s]) - clip.episode.tor_s
    values = scale * np.concatenate([earlier_values[-1:] if len(earlier_values) else [0.0], during[channel]])
    is_change = np.diff(values.round(VALUE_DECIMAL_COUNT), prepend=np.nan) != 0
    return _create_line(name, times_s[is_change], values[is_change], is_step=True)


def _create_centring_lines(clip: Clip) -> list[Line]:
    """Return a line that is 1 during lane centring, unless the clip has none."""
    intervals_s = np.reshape(find_centred_intervals_s(clip.recording.markers), (-1, 2)).clip(clip.start_s, clip.end_s)
    changes_s = intervals_s[intervals_s[:, 0] < intervals_s[:, 1]].ravel()
    if not len(changes_s):
        return []
    times_s = np.append(clip.start_s, changes_s) - clip.episode.tor_s
    return [_create_line("on", times_s, np.arange(len(times_s)) % 2, is_step=True)]


def _create_hands_lines(clip: Clip) -> list[Line]:
    sensor = clip.recording.get_sensor_samples("hands_on") if is_built_in("hands_on") else None
    if sensor is None:
        return []
    grid_s = np.arange(clip.start_s, clip.end_s, 1 / HANDS_RATE_HZ)
    return [_create_line("hands on", grid_s - clip.episode.tor_s, sensor.hold_values(grid_s)[:, 0])]


def _create_pulse_lines(clip: Clip) -> list[Line]:
    ppg = clip.recording.get_sensor_samples(PPG_ROLE.name)
    grid_s = np.arange(clip.start_s, clip.end_s, 1 / RATE_HZ)
    if ppg is None or len(ppg.values) < 2 or len(grid_s) < 2:
        return []
    resampled = resample_to_grid(ppg.clock.times_s, ppg.values, grid_s, [False])[:, 0]
    filtered = apply_band_pass(resampled, PPG_ROLE.band or UNFILTERED)
    filtered[find_lost_times(ppg.clock, grid_s)] = np.nan
    return [_create_line("pulse", grid_s[::PPG_DECIMATION] - clip.episode.tor_s, filtered[::PPG_DECIMATION])]


def _create_line(name: str, times_s: np.ndarray, values: np.ndarray, *, is_step: bool = False) -> Line:
    is_valid = np.isfinite(values)
    return Line(
        name=name,
        times_s=round_times(times_s[is_valid]),
        values=values[is_valid].astype(float).round(VALUE_DECIMAL_COUNT).tolist(),
        is_step=is_step,
    )

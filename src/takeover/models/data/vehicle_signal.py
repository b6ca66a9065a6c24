"""The `vehicle` input: the ego's kinematics and controls, spaced by simulated time."""

import numpy as np

from takeover.labeling.ticks import get_tick_interval_s
from takeover.models.data.input_signal import InputSignal
from takeover.recording.streams import Stream
from takeover.signals.sample_clock import MAX_INTERPOLATED_GAP_S

EGO_CHANNELS = ("accel_mps2", "yaw_rate_radps", "steer_rad", "throttle", "brake", "automated", "offset_m")
VEHICLE_CHANNEL_COUNT = 1 + len(EGO_CHANNELS)  # The speed comes first.
MAX_ACCEL_MPS2 = 15.0  # CARLA reports spikes far above this.


def create_vehicle_signal(ego: Stream) -> InputSignal:
    """Return the speed, EGO_CHANNELS and, as a last column, the tick interval in seconds (NaN for an import)."""
    speed_mps = ego["vx_mps"] * np.cos(ego["heading_rad"]) + ego["vy_mps"] * np.sin(ego["heading_rad"])
    channels = {name: ego[name] for name in EGO_CHANNELS}
    channels["accel_mps2"] = channels["accel_mps2"].clip(-MAX_ACCEL_MPS2, MAX_ACCEL_MPS2)
    tick_intervals_s = np.full(len(speed_mps), get_tick_interval_s(ego))
    return InputSignal(ego.times_s, np.column_stack([speed_mps, *channels.values(), tick_intervals_s]))


def convert_to_simulated_time(signal: InputSignal, end_s: float, span_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the times and the VEHICLE_CHANNEL_COUNT channels of the samples that cover the `span_s` up to `end_s`.

    The newest sample keeps its time, and each earlier one lies one tick interval before the next. An interval over
    MAX_INTERPOLATED_GAP_S, such as a pause, stays a gap. Imported samples keep their times.
    """
    times_s = signal.latest_timestamps_s
    stop = int(np.searchsorted(times_s, end_s, "right"))
    tick_interval_s = signal.values[stop - 1, -1] if stop else np.nan
    if np.isnan(tick_interval_s):
        return times_s[:stop], signal.values[:stop, :-1]
    rows = slice(max(stop - int(span_s / tick_interval_s) - 2, 0), stop)
    intervals_s = np.diff(times_s[rows], append=times_s[stop - 1])
    delays_s = np.where(intervals_s > MAX_INTERPOLATED_GAP_S, 0.0, intervals_s - tick_interval_s)
    delays_s[-1] = 0.0
    return times_s[rows] + np.cumsum(delays_s[::-1])[::-1], signal.values[rows, :-1]

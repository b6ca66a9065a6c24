"""Relates the LSL clock, which timestamps ticks and markers, to simulated time, on which the vehicles move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from takeover.recording.phases import TIME_TOLERANCE_S
from takeover.recording.streams import Stream


def get_tick_interval_s(ego: Stream) -> float:
    """Return the simulated time per sample, or NaN for an imported stream, which has no route and no ticks."""
    return 1 / ego.spec.rate_hz if np.isfinite(ego["route_m"][:1]).any() else np.nan


@dataclass(frozen=True)
class TickTimes:
    """Three times for each sample of an ego stream. For an imported stream all three are its timestamps."""

    timestamps_s: np.ndarray  # when the tick started
    scheduled_s: np.ndarray  # when it would have started without a stall
    simulated_s: np.ndarray  # from an arbitrary origin
    interval_s: float

    @classmethod
    def from_stream(cls, ego: Stream) -> Self:
        interval_s = get_tick_interval_s(ego)
        if np.isnan(interval_s):
            return cls(ego.times_s, ego.times_s, ego.times_s, interval_s)
        simulated_s = np.arange(len(ego.times_s)) * interval_s
        # A delay that later ticks recover is a stall. One that persists (a pause, an overrun) shifts the schedule.
        delays_s = np.minimum.accumulate((ego.times_s - simulated_s)[::-1])[::-1]
        return cls(ego.times_s, simulated_s + delays_s, simulated_s, interval_s)

    def convert_to_simulated_s(self, time_s: float) -> float:
        """Convert an LSL time: a tick's timestamp maps to that tick, and any other is interpolated on the schedule."""
        index = min(int(np.searchsorted(self.timestamps_s, time_s - TIME_TOLERANCE_S)), len(self.timestamps_s) - 1)
        if abs(self.timestamps_s[index] - time_s) <= TIME_TOLERANCE_S:
            return float(self.simulated_s[index])
        if time_s < self.scheduled_s[0]:
            return float(self.simulated_s[0] - (self.scheduled_s[0] - time_s))
        if time_s > self.scheduled_s[-1]:
            return float(self.simulated_s[-1] + (time_s - self.scheduled_s[-1]))
        return float(np.interp(time_s, self.scheduled_s, self.simulated_s))

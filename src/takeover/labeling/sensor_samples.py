"""A recorded sensor on its reconstructed sample clock, for analysis. It is not causal, so no model may use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from takeover.recording.markers import Marker, StreamStalledMarker, select_markers
from takeover.recording.roles import SENSOR_ROLES
from takeover.recording.streams import Stream
from takeover.recording.validity import find_valid_samples
from takeover.signals.sample_clock import (
    RegularSamples,
    SampleClock,
    find_past_rows,
    get_max_interpolated_gap_s,
    place_on_grid,
    reconstruct_sample_clock,
)


@dataclass(frozen=True)
class SensorSamples:
    clock: SampleClock
    values: np.ndarray  # (samples, channels), in the order of `clock.times_s`; NaN where invalid

    def get_grid(self, end_s: float, span_s: float) -> RegularSamples:
        """Return the first channel in the `span_s` up to `end_s`, on a regular grid with NaN for lost samples."""
        rows = find_past_rows(self.clock.times_s, end_s, span_s)
        return place_on_grid(self.clock.times_s[rows], self.values[rows, 0], self.clock.rate_hz)

    def hold_values(self, times_s: np.ndarray) -> np.ndarray:
        """Return the latest sample of a held role at each of `times_s`, shape (times, channels).

        It is NaN before the first sample, and in a gap of a regular stream. The last change of an irregular one lasts.
        """
        rows = np.searchsorted(self.clock.times_s, times_s, "right") - 1
        is_held = rows >= 0
        if self.clock.rate_hz and len(self.values) > 1:
            is_held &= times_s - self.clock.times_s[rows] <= self._max_gap_s
        values = np.full((len(rows), self.values.shape[1]), np.nan)
        values[is_held] = self.values[rows[is_held]]
        return values

    @cached_property
    def _max_gap_s(self) -> float:
        """It reads the whole run, and `hold_values` is called for each trial."""
        return get_max_interpolated_gap_s(self.clock.times_s)


def reconstruct_sensor_samples(stream: Stream, role: str, markers: Sequence[Marker] = ()) -> SensorSamples:
    """Reconstruct the clock of a stream that holds the channels of `role`, and set invalid samples to NaN.

    A held role that sends only its changes gets a NaN sample wherever `markers` say that it was disconnected.
    """
    if not stream.spec.rate_hz and role in SENSOR_ROLES and SENSOR_ROLES[role].is_held:
        stalls_s = [
            stall.time_s for stall in select_markers(markers, StreamStalledMarker) if stall.stream == stream.spec.name
        ]
        rows = np.searchsorted(stream.times_s, stalls_s)
        stream = Stream(
            stream.spec, np.insert(stream.times_s, rows, stalls_s), np.insert(stream.values, rows, np.nan, axis=0)
        )
    clock = reconstruct_sample_clock(stream.times_s, stream.spec.rate_hz, stream.values)
    if not stream.spec.rate_hz:
        clock = clock._replace(times_s=np.maximum.accumulate(clock.times_s))
    values = stream.values[clock.rows]
    values[~find_valid_samples(clock.times_s, values, role)] = np.nan
    return SensorSamples(clock, values)

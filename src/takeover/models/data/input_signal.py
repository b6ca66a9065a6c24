"""A model's input signal as it arrived. Its sample clock is reconstructed from past samples only."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from takeover.signals.packets import TIMESTAMP_EPSILON_S
from takeover.signals.sample_clock import RegularSamples, find_past_rows, place_on_grid, reconstruct_sample_clock
from takeover.signals.timestamp_order import MAX_PACKET_S

MIN_HISTORY_S = 15.0  # Enough packets to estimate the rate and the jitter.


@dataclass(frozen=True)
class InputSignal:
    timestamps_s: np.ndarray  # (samples,), in order of arrival.
    values: np.ndarray  # (samples, channels)
    nominal_rate_hz: float = 0.0  # If 0, the timestamps are the sample times.

    @cached_property
    def latest_timestamps_s(self) -> np.ndarray:
        """The running maximum of the timestamps."""
        return np.maximum.accumulate(self.timestamps_s)

    def reconstruct_samples(self, end_s: float, span_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the sample times and values of at least the `span_s` up to `end_s`."""
        rows = self._find_rows(end_s, span_s)
        if not self.nominal_rate_hz:
            return self.latest_timestamps_s[rows], self.values[rows]
        clock = reconstruct_sample_clock(self.timestamps_s[rows], self.nominal_rate_hz, self.values[rows])
        return clock.times_s, self.values[rows][clock.rows]

    def reconstruct_grid(self, end_s: float, span_s: float) -> RegularSamples:
        """Return the first channel on a regular grid, for at least the `span_s` up to `end_s`."""
        rows = self._find_rows(end_s, span_s)
        samples = place_on_grid(self.timestamps_s[rows], self.values[rows, 0], self.nominal_rate_hz)
        # After a clock reset, later samples have earlier timestamps.
        return samples._replace(values=samples.values[samples.times_s <= end_s + TIMESTAMP_EPSILON_S])

    def _find_rows(self, end_s: float, span_s: float) -> slice:
        return find_past_rows(self.latest_timestamps_s, end_s, max(span_s + MAX_PACKET_S, MIN_HISTORY_S))


Signals = Mapping[str, InputSignal]  # By sensor role, and `vehicle`.

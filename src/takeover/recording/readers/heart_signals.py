"""Selects the PPG, ECG and acceleration of a file, as regularly sampled signals for heart rate analysis."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from takeover.common.errors import TakeoverError
from takeover.recording.readers.content import ReadOptions
from takeover.recording.readers.loader import load_files
from takeover.recording.readers.roles import find_role_candidates
from takeover.recording.streams import Stream
from takeover.signals.resampling import resample_to_grid
from takeover.signals.sample_clock import RegularSamples, place_on_grid

AXIS_COUNT = 3


class HeartFile:
    """A loaded file with a PPG or an ECG.

    Args:
        preferred_role: "ppg" or "ecg". Of a table, only the column with this role is loaded, if it has one.
        column: The only column to load.
        rate_hz: The sample rate of a table without a time column.
    """

    def __init__(self, path: Path, preferred_role: str, column: str | None, rate_hz: float | None) -> None:
        self._path = path
        self._rate_hz = rate_hz
        content = load_files([path], ReadOptions(rate_hz, [column] if column else (), preferred_role))
        self._streams = content.streams
        self._is_regular = content.uses_rate_option
        self.warnings = content.warnings
        self.is_dated = bool(content.dated_streams)

    def has_signal(self, role: str) -> bool:
        return bool(find_role_candidates(self._streams, role))

    def select_signal(self, role: str) -> RegularSamples:
        """Return the channel of `role`, or else the only channel, with shape (samples, 1)."""
        candidates = find_role_candidates(self._streams, role)
        channels = [channel for stream in self._streams for channel in stream.spec.channels]
        if not candidates and len(channels) == 1:
            spec = self._streams[0].spec
            if spec.roles or spec.format == "string" or not spec.rate_hz:
                raise TakeoverError(
                    f"{self._path} holds {channels[0]}, which is no {role.upper()}. Give the raw signal's file."
                )
            return _place_channels_on_grid(self._streams[0], [0], self._is_regular)
        if len(candidates) != 1:
            has_unique_channels = len(set(channels)) == len(channels)
            names = channels if has_unique_channels else [stream.spec.name for stream in self._streams]
            raise TakeoverError(
                f"{self._path}: which of {', '.join(names)} is the {role.upper()}? Name it with an option."
            )
        stream_index, channel_indices = candidates[0]
        return _place_channels_on_grid(self._streams[stream_index], channel_indices, self._is_regular)

    def select_reference_ecg(self, ppg: RegularSamples | None) -> tuple[np.ndarray, float]:
        """Return the ECG, shape (samples,), and its rate in Hz.

        If `ppg` is given, on the same clock, the ECG is cropped or padded with NaN so that the two start together.
        """
        ecg = self.select_signal("ecg")
        values = ecg.values[:, 0]
        if ppg is None:
            return values, ecg.rate_hz
        delay_s = ecg.start_s - ppg.start_s
        if not -len(values) / ecg.rate_hz < delay_s < len(ppg.values) / ppg.rate_hz:
            raise TakeoverError(f"{self._path}: the ECG starts {delay_s:.0f} s after the PPG, so they do not overlap.")
        delay_samples = round(delay_s * ecg.rate_hz)
        padding = np.full(max(delay_samples, 0), np.nan)
        return np.concatenate([padding, values[max(-delay_samples, 0) :]]), ecg.rate_hz

    def load_acceleration(self, columns: Sequence[str], ppg: RegularSamples) -> np.ndarray | None:
        """Return the acceleration at the sample times of `ppg`, shape (samples, 3).

        It is read from `columns`. Without them it is the one accelerometer that the file's format declares, or None.
        """
        samples = self._load_columns(columns) if columns else self._find_declared_acceleration()
        if samples is None:
            return None
        if (samples.start_s, samples.rate_hz, len(samples.values)) == (ppg.start_s, ppg.rate_hz, len(ppg.values)):
            return samples.values
        return resample_to_grid(samples.times_s, samples.values, ppg.times_s, [False] * samples.values.shape[1])

    def _load_columns(self, columns: Sequence[str]) -> RegularSamples:
        streams = load_files([self._path], ReadOptions(self._rate_hz, columns)).streams
        if len(streams) > 1:
            raise TakeoverError(
                f"{self._path}: --accel takes three channels of one stream, but they are in {len(streams)}."
            )
        return _place_channels_on_grid(streams[0], range(len(streams[0].spec.channels)), self._is_regular)

    def _find_declared_acceleration(self) -> RegularSamples | None:
        candidates: list[tuple[Stream, Sequence[int]]] = []
        for stream in self._streams:
            if imu_indices := dict(stream.spec.roles).get("imu"):
                candidates.append((stream, imu_indices[:AXIS_COUNT]))
            if stream.spec.type == "ACC" and len(stream.spec.channels) == AXIS_COUNT:
                candidates.append((stream, range(AXIS_COUNT)))
        if len(candidates) != 1:
            return None
        stream, channel_indices = candidates[0]
        return _place_channels_on_grid(stream, channel_indices) if len(stream.times_s) > 1 else None


def _place_channels_on_grid(stream: Stream, channel_indices: Sequence[int], is_regular: bool = False) -> RegularSamples:
    """`is_regular` says that the times were computed from the rate, so that there is no clock to reconstruct."""
    values = stream.values[:, list(channel_indices)]
    if is_regular:
        return RegularSamples(float(stream.times_s[0]), stream.spec.rate_hz, values)
    return place_on_grid(stream.times_s, values, stream.spec.rate_hz)

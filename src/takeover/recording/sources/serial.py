"""Receives a custom device that sends a line of numbers for each sample over a serial port."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import serial
from pylsl import local_clock

from takeover.common.errors import TakeoverError
from takeover.recording.settings import SerialSettings
from takeover.recording.sources.base import Source
from takeover.recording.streams import StreamSpec

SERIAL_STREAM_TYPE = "Serial"
READ_TIMEOUT_S = 0.02
MAX_LINE_BYTES = 4096
MAX_INVALID_LINE_COUNT = 20  # In succession, before the status reports them.
MAX_QUOTED_BYTES = 60
MAX_COUNTER_ERROR_S = 2.0  # A counter step that differs more from the arrival step is a reset, or is corrupt.
RESET_STEP_S = 10_000.0  # Marks a reset in the timestamps, far above clock_sync.MIN_RESET_STEP_S.
FIELD_LABEL = re.compile(rb"[A-Za-z_]\w*\s*[:=]\s*")
FIELD_SEPARATOR = re.compile(rb"[,;\s]+")


def parse_lines(lines: list[bytes], channel_count: int) -> np.ndarray:
    """Return the lines that hold `channel_count` finite numbers, shape (samples, channel_count).

    Each number may have a label, as in `ppg:512`.
    """
    rows = []
    for line in lines:
        fields = FIELD_SEPARATOR.split(FIELD_LABEL.sub(b"", line).strip(b" \t\r,;"))
        with suppress(ValueError):
            row = [float(field) for field in fields]
            if len(row) == channel_count and np.isfinite(row).all():
                rows.append(row)
    return np.array(rows).reshape(-1, channel_count)


class DeviceClock:
    """Converts a sample counter that wraps, skips and restarts to seconds."""

    def __init__(self, settings: SerialSettings) -> None:
        self._rate_hz = settings.rate_hz
        self._modulus = 2**settings.counter_bits
        self._previous_counter = 0.0
        self._previous_arrival_s = -np.inf  # Makes the first sample a reset.
        self._time_s = 0.0

    def compute_timestamp(self, counter: float, arrival_s: float) -> tuple[float, bool]:
        """Return the sample's timestamp, and whether the clock was reset at this sample."""
        step_s = (counter - self._previous_counter) % self._modulus / self._rate_hz
        is_reset = abs(step_s - (arrival_s - self._previous_arrival_s)) > MAX_COUNTER_ERROR_S
        self._time_s += RESET_STEP_S if is_reset else step_s
        self._previous_counter = counter
        self._previous_arrival_s = arrival_s
        return self._time_s, is_reset


class SerialSource(Source):
    """Stores each sample's arrival time in an extra channel, `arrival_s`."""

    @property
    def _device(self) -> SerialSettings:
        assert self.settings.serial is not None
        return self.settings.serial

    @cached_property
    def _clock(self) -> DeviceClock:
        return DeviceClock(self._device)

    def _receive(self) -> None:
        device = self._device
        spec = self._create_spec()
        try:
            with serial.Serial(device.port, device.baud, timeout=READ_TIMEOUT_S, exclusive=True) as port:
                self._read_samples(port, self._handle_connection(spec))
        except (OSError, ValueError) as error:
            if self.spec is not None:  # The port is correct, since it has been opened before.
                raise TakeoverError(f"{spec.name!r} has disconnected ({error}). Plug it into {device.port}.") from None
            raise TakeoverError(
                f"{device.port} cannot be read ({error}). Plug the device in, or correct its port in study.yaml."
            ) from None

    def _create_spec(self) -> StreamSpec:
        spec = StreamSpec(self.settings.name, SERIAL_STREAM_TYPE, tuple(self.settings.channels), self._device.rate_hz)
        spec = self.settings.apply_to_spec(spec)
        units = spec.units or ("",) * len(spec.channels)
        return replace(spec, channels=(*spec.channels, "arrival_s"), units=(*units, "s"), source_xml="<serial/>")

    def _read_samples(self, port: serial.Serial, spec: StreamSpec) -> None:
        device = self._device
        channel_count = len(self.settings.channels)
        invalid_line_count = 0
        previous_arrival_s = 0.0
        for lines, arrival_s in self._read_lines(port):
            rows = parse_lines(lines, channel_count)
            if not len(rows):
                invalid_line_count += len(lines)
                if invalid_line_count > MAX_INVALID_LINE_COUNT:
                    self._error = (
                        f"{device.port} sends {lines[-1][:MAX_QUOTED_BYTES]!r}, not {channel_count} numbers. "
                        "Correct its channels or baud."
                    )
                continue
            if device.counter is None:
                start_s = max(previous_arrival_s, arrival_s - len(rows) / device.rate_hz)
                timestamps_s = np.linspace(start_s, arrival_s, len(rows) + 1)[1:]
            else:
                timestamps_s = self._convert_counters(spec, rows[:, spec.channels.index(device.counter)], arrival_s)
            invalid_line_count = 0
            previous_arrival_s = arrival_s
            self._error = None
            self._handle_samples(spec, timestamps_s, np.column_stack([rows, np.full(len(rows), arrival_s)]))

    def _read_lines(self, port: serial.Serial) -> Iterator[tuple[list[bytes], float]]:
        """Yield one or more complete lines and their arrival time, until the stop event is set."""
        partial_line = b""
        is_first_line = True
        while not self._stop_event.is_set():
            data = partial_line[-MAX_LINE_BYTES:] + port.read(max(port.in_waiting, 1))
            arrival_s = local_clock()
            *lines, partial_line = data.split(b"\n")
            if lines and is_first_line:  # It may have begun before the port was opened.
                del lines[0]
                is_first_line = False
            if lines:
                yield lines, arrival_s

    def _convert_counters(self, spec: StreamSpec, counters: np.ndarray, arrival_s: float) -> np.ndarray:
        """Return the timestamps of `counters`, and report the offset of the device's clock when it is due."""
        timestamps_s = []
        for counter in counters.tolist():
            timestamp_s, is_reset = self._clock.compute_timestamp(counter, arrival_s)
            if is_reset:
                self._reset_offset_estimate()
            self._estimate_offset_from_arrival(spec, timestamp_s, arrival_s)
            timestamps_s.append(timestamp_s)
        return np.array(timestamps_s)

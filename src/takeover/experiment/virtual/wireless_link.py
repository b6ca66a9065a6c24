"""Delivers a virtual sensor's samples as a Bluetooth device and its LSL program do."""

import math
from collections.abc import Sequence

import numpy as np

from takeover.recording.streams import Sink, StreamSpec, Values

PACKET_DURATION_S = 0.1
MEAN_LATENCY_S = 0.008
PACKET_LOSS_PROBABILITY = 0.003
STALL_PROBABILITY = 0.002  # for each packet
MIN_STALL_S = 0.2
MAX_STALL_S = 1.0
MAX_CLOCK_DRIFT = 1e-4  # seconds per second


class _PacketQueue:
    """The samples of one stream that have not yet arrived."""

    def __init__(self, spec: StreamSpec, rng: np.random.Generator) -> None:
        self._rng = rng
        self._packet_size = max(round(PACKET_DURATION_S * spec.rate_hz), 1)
        self._sample_offsets_s = np.arange(1 - self._packet_size, 1) / spec.rate_hz
        self._times_s = np.empty(0)
        self._values = np.empty((0, len(spec.channels)))
        self._previous_arrival_s = -math.inf
        self._delay_s = self._draw_delay_s()

    def add_samples(self, times_s: np.ndarray, values: np.ndarray) -> None:
        self._times_s = np.concatenate([self._times_s, times_s])
        self._values = np.concatenate([self._values, values])

    def pop_arrived_samples(self, now_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Remove the packets that are due by `now_s`, and return the timestamps and values of those not lost."""
        size = self._packet_size
        arrivals_s = []
        received_indices = []
        popped_count = 0
        for end_s in self._times_s[size - 1 :: size].tolist():
            arrival_s = max(end_s + self._delay_s, self._previous_arrival_s)
            if arrival_s > now_s:
                break
            if self._rng.random() >= PACKET_LOSS_PROBABILITY:
                arrivals_s.append(arrival_s)
                received_indices.append(popped_count)
            popped_count += 1
            self._previous_arrival_s = arrival_s
            self._delay_s = self._draw_delay_s()
        channel_count = self._values.shape[1]
        packets = self._values[: popped_count * size].reshape(popped_count, size, channel_count)
        self._times_s = self._times_s[popped_count * size :]
        self._values = self._values[popped_count * size :]
        timestamps_s = np.add.outer(arrivals_s, self._sample_offsets_s)
        return timestamps_s.ravel(), packets[received_indices].reshape(-1, channel_count)

    def _draw_delay_s(self) -> float:
        if self._rng.random() < STALL_PROBABILITY:
            return self._rng.uniform(MIN_STALL_S, MAX_STALL_S)
        return self._rng.exponential(MEAN_LATENCY_S)


class WirelessLink:
    """A Sink for samples on the device's clock. It passes them on in packets, back-dated from their arrival."""

    def __init__(self, sink: Sink, rng: np.random.Generator) -> None:
        self._sink = sink
        self._rng = rng
        self._seconds_per_device_second = 1 + rng.uniform(-MAX_CLOCK_DRIFT, MAX_CLOCK_DRIFT)
        self._queues: dict[str, _PacketQueue] = {}

    def convert_to_device_time(self, time_s: float) -> float:
        """Return what the device's drifting clock reads at `time_s` on the LSL clock."""
        return time_s / self._seconds_per_device_second

    def write(self, stream: StreamSpec, times_s: Sequence[float] | np.ndarray, values: Values) -> None:
        """Queue the samples, and deliver the packets that have arrived by the time of the last one."""
        if stream.name not in self._queues:
            self._queues[stream.name] = _PacketQueue(stream, self._rng.spawn(1)[0])
        queue = self._queues[stream.name]
        sample_times_s = np.asarray(times_s) * self._seconds_per_device_second
        queue.add_samples(sample_times_s, np.asarray(values))
        timestamps_s, arrived_values = queue.pop_arrived_samples(sample_times_s[-1])
        if len(timestamps_s):
            self._sink.write(stream, timestamps_s, arrived_values)

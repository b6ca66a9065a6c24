"""Timestamps of a sensor with known sample times, as Bluetooth and LSL programs deliver them."""

from typing import Literal, NamedTuple

import numpy as np

from takeover.signals.intervals import HrvMetrics
from takeover.signals.sample_clock import find_past_rows, place_on_grid
from takeover.signals.trailing_hrv import compute_segment_hrv, select_longest_segment
from takeover.signals.variability import HRV_WINDOW_S

Stamping = Literal["device", "bunched", "backdated"]
PUSH_INTERVAL_S = 1e-5  # between two calls of push_sample in a loop
INTACT_PACKET_COUNT = 3  # at each end, where a loss leaves no trace


class Delivery(NamedTuple):
    """The arrays have one element for each sample that arrived."""

    timestamps_s: np.ndarray
    true_times_s: np.ndarray
    indices: np.ndarray  # among all the samples that were taken


def simulate_delivery(
    seed: int,
    *,
    rate_hz: float = 100.0,
    duration_s: float = 120.0,
    packet_size: int = 1,
    stamping: Stamping = "device",
    jitter_s: float = 0.002,
    latency_s: float = 0.0,
    loss_probability: float = 0.0,
    stall_count: int = 0,
) -> Delivery:
    """Simulate a stream that starts at time 0.

    Args:
        seed: For the random draws.
        rate_hz: The true sampling rate.
        duration_s: Rounded down to whole packets.
        packet_size: The number of samples that arrive, or are lost, together.
        stamping: Each sample by itself (`device`), all at their packet's arrival (`bunched`), or counting back from
            that (`backdated`).
        jitter_s: The bound of a uniform error: of each sample for `device`, else of each packet.
        latency_s: The mean of each packet's exponential delay.
        loss_probability: For each packet.
        stall_count: The number of stalls of 0.3 to 3 s, each followed by a burst.
    """
    rng = np.random.default_rng(seed)
    indices = np.arange(round(duration_s * rate_hz) // packet_size * packet_size).reshape(-1, packet_size)
    times_s = indices / rate_hz
    arrivals_s = times_s[:, -1:] + rng.exponential(latency_s, (len(indices), 1))
    for start_s in rng.uniform(0.05, 0.9, stall_count) * duration_s:
        end_s = start_s + rng.uniform(0.3, 3)
        arrivals_s[(arrivals_s > start_s) & (arrivals_s < end_s)] = end_s
    arrivals_s = np.maximum.accumulate(arrivals_s)
    errors_s = rng.uniform(-jitter_s, jitter_s, times_s.shape if stamping == "device" else arrivals_s.shape)
    offsets_s = PUSH_INTERVAL_S * np.arange(packet_size) if stamping == "bunched" else times_s - times_s[:, -1:]
    is_received = rng.random(len(indices)) >= loss_probability
    is_received[:INTACT_PACKET_COUNT] = True
    is_received[-INTACT_PACKET_COUNT:] = True
    return Delivery(*(array[is_received].ravel() for array in (arrivals_s + errors_s + offsets_s, times_s, indices)))


def compute_trailing_hrv(
    timestamps_s: np.ndarray, ppg: np.ndarray, end_s: float, span_s: float = HRV_WINDOW_S
) -> HrvMetrics:
    """Measure the delivered samples in the `span_s` up to `end_s`, by the steps that labels and models apply."""
    rows = find_past_rows(np.maximum.accumulate(timestamps_s), end_s, span_s)
    samples = place_on_grid(timestamps_s[rows], ppg[rows])
    return compute_segment_hrv(select_longest_segment(samples, end_s - span_s), span_s)

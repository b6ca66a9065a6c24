"""RMSSD of real resting wrists under imperfect delivery against its clean value, and the sample clock's speed."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.timers import CpuTimer
from support.heart_scores import STAMPINGS, compute_delivery_errors
from support.sensor_delivery import Stamping, simulate_delivery
from takeover.signals.sample_clock import reconstruct_sample_clock

CONDITIONS = ((50, 0.0), (50, 0.01), (50, 0.03), (10, 0.0), (10, 0.01), (10, 0.03))  # packet size, loss probability


def measure_cpu_s(hours: float, stamping: Stamping) -> float:
    """Return the CPU time to reconstruct a 1 kHz stream that loses 3% of its 50-sample packets."""
    delivery = simulate_delivery(
        0,
        rate_hz=1000,
        duration_s=3600 * hours,
        packet_size=50,
        stamping=stamping,
        jitter_s=2e-4,
        loss_probability=0.03,
    )
    with CpuTimer() as timer:
        reconstruct_sample_clock(delivery.timestamps_s, 1000)
    return timer.duration_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--hours", type=float, nargs="*", default=[1, 10])
    arguments = parser.parse_args()
    for packet_size, loss_probability in CONDITIONS:
        errors_by_seed = [
            compute_delivery_errors(arguments.data_directory, packet_size, loss_probability, seed)
            for seed in range(arguments.seeds)
        ]
        errors_ms = np.abs(np.concatenate(errors_by_seed))
        answered_ms = errors_ms[np.isfinite(errors_ms)]
        print(
            f"{packet_size} samples a packet, {loss_probability:.0%} lost: {len(answered_ms)} of {len(errors_ms)} "
            f"answered, {np.sum(answered_ms > 3)} over 3 ms off, at most {answered_ms.max(initial=0):.2f} ms"
        )
    for hours in arguments.hours:
        print(f"{hours:g} h at 1 kHz:", *(f"{name} {measure_cpu_s(hours, name):.1f} s" for name in STAMPINGS))


if __name__ == "__main__":
    main()

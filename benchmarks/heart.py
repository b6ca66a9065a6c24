"""The errors of heart rate and HRV on public recordings, and the speed of `hrv`, against HeartPy if it is installed."""

import argparse
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from support import heart_scores, wrist_recordings
from support.heart_scores import format_mean_error
from support.wrist_recordings import REST_RATE_HZ
from takeover.signals import hrv


def print_errors(data_directory: Path) -> None:
    for name, errors in heart_scores.compute_resting_errors(data_directory).items():
        print(f"Resting wrists, mean error of {name}: {format_mean_error(errors)}")
    errors_ms = heart_scores.compute_finger_errors(data_directory)["rmssd_ms"]
    print(f"Resting fingers, mean error of rmssd_ms: {format_mean_error(errors_ms)}")
    for channel in (1, 2):
        for causal in (False, True):
            errors_bpm = heart_scores.compute_treadmill_errors(data_directory, channel=channel, causal=causal)
            print(f"Running, channel {channel}, {causal=}: {format_mean_error(errors_bpm)}")
    for causal, with_accel in ((False, True), (True, True), (False, False)):
        errors_by_record = heart_scores.compute_exercise_errors(data_directory, causal=causal, with_accel=with_accel)
        errors_bpm = np.concatenate(list(errors_by_record.values()))
        print(f"Exercise, {causal=}, {with_accel=}: {wrist_recordings.format_errors(errors_bpm)}")
    for with_accel in (True, False):
        errors_bpm = heart_scores.compute_arm_movement_errors(data_directory, with_accel=with_accel)
        print(f"Irregular arm movement, {with_accel=}: {format_mean_error(errors_bpm)}")


def print_speed(data_directory: Path) -> None:
    ppg = np.load(data_directory / "wrist_ppg_rest" / "s002.npz")["rest_wrist_ppg"]
    ppg = np.resize(ppg, 3600 * REST_RATE_HZ).astype(float)
    start_s = time.perf_counter()
    hrv(ppg, REST_RATE_HZ)
    duration_s = time.perf_counter() - start_s
    print(f"An hour of resting PPG: {duration_s:.3f} s")
    if find_spec("heartpy"):
        import heartpy

        start_s = time.perf_counter()
        filtered = heartpy.filter_signal(ppg, [0.7, 3.5], REST_RATE_HZ, 3, "bandpass")
        heartpy.process_segmentwise(filtered, REST_RATE_HZ, segment_width=60, high_precision=True, clean_rr=True)
        heartpy_s = time.perf_counter() - start_s
        print(f"HeartPy: {heartpy_s:.2f} s; ratio {heartpy_s / duration_s:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="the directory that holds the wrist_* sets")
    data_directory = parser.parse_args().data_directory
    print_errors(data_directory)
    print_speed(data_directory)


if __name__ == "__main__":
    main()

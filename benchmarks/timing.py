"""A long real-time run at 1280x720, with inputs injected at known times. Linux; run it under an X server or Xvfb."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from support.fake_carla import start_fake_carla
from support.injected_run import read_press_times_s
from support.studies import load_recording, make_study
from takeover import workflows

TRIAL_DURATION_S = 40


def print_percentiles(title: str, values_s: np.ndarray) -> None:
    median, p99, worst = 1000 * np.percentile(np.abs(values_s), [50, 99, 100])
    print(f"{title}: median {median:.2f} ms, 99th percentile {p99:.2f} ms, worst {worst:.2f} ms (n = {len(values_s)})")


def compute_errors_s(study_directory: Path, control: str, timestamps_s: np.ndarray) -> np.ndarray:
    """Return the distance from each of `timestamps_s` to the nearest injected press of `control`."""
    press_times_s = np.array(read_press_times_s(study_directory, control))
    return np.abs(timestamps_s[:, None] - press_times_s).min(axis=1)


def run_visit(study_directory: Path, simulation: dict[str, Any], device: str, minutes: float) -> float:
    """Return the CPU time in s of the run's processes."""
    trial_count = round(minutes * 60 / TRIAL_DURATION_S)
    hazards = {f"walker_{index}": {"hazard": "jaywalker-v1"} for index in range(trial_count)}
    make_study(
        study_directory,
        simulation=simulation,
        scenarios={"hazards": hazards, "gap_s": [33, 35]},
        experiment={"protocol": [{"step": "drive"}]},
    )
    os.environ["TAKEOVER_RIG"] = str(study_directory / "rig.json")
    workflows.state_audio_lag(1)
    subprocess.run([sys.executable, "-m", "support.injected_run", study_directory, device], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def print_results(study_directory: Path, cpu_s: float) -> None:
    recording = load_recording(study_directory, "P01")
    timing = recording.streams["takeover.timing"]
    events = workflows.label(study_directory)
    ok_events = events[events["status"] == "ok"]
    print(f"{np.ptp(timing.times_s) / 60:.1f} minutes; {len(ok_events)} of {len(events)} trials ok")

    takeover_times_s = (ok_events["tor_time_s"] + ok_events["tot_s"]).to_numpy()
    print_percentiles("TOT error", compute_errors_s(study_directory, "brake", takeover_times_s))
    is_throttle_down = recording.inputs["throttle"] > 0
    throttle_times_s = recording.inputs.times_s[np.diff(is_throttle_down, prepend=False) & is_throttle_down]
    print_percentiles("Error of an input's timestamp", compute_errors_s(study_directory, "throttle", throttle_times_s))
    print_percentiles("Text after the beep", ok_events["text_lag_s"].to_numpy())
    print_percentiles("The session loop's work per tick", timing["work_s"])
    print_percentiles("The same with the server's time", timing["work_s"] + timing["server_s"])
    print(f"CPU of all processes per tick, start-up included: {1000 * cpu_s / len(timing.times_s):.1f} ms")
    print(f"Trials excluded: {events['excluded'].sum()}")
    print(f"Lowest real-time ratio: {ok_events['real_time_ratio'].min():.3f}")

    ticks_per_minute = round(60 * timing.spec.rate_hz)
    offsets_s = timing.times_s - timing["simulated_s"]
    drift_s = np.median(offsets_s[-ticks_per_minute:]) - np.median(offsets_s[:ticks_per_minute])
    print(f"Drift from the first minute to the last: {1000 * drift_s:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--simulator", choices=["builtin", "carla"], default="carla", help="carla is the fake server, with render cost"
    )
    parser.add_argument("--device", choices=["wheel", "xkeys"], default="wheel")
    parser.add_argument("--minutes", type=float, default=15)
    options = parser.parse_args()
    with ExitStack() as stack:
        simulation = {"simulator": options.simulator}
        if options.simulator == "carla":
            simulation["carla"] = {"port": stack.enter_context(start_fake_carla("--render-cost")).port}
        study_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        print_results(study_directory, run_visit(study_directory, simulation, options.device, options.minutes))


if __name__ == "__main__":
    main()

"""Kills a real-time run's processes at random times, resumes it each time, and measures the data loss. Linux only."""

import os
import random
import signal
import time
from typing import NamedTuple

import av
import psutil
from pylsl import local_clock

from support.processes import start_cli, wait_until
from support.studies import load_recording, make_study
from support.synthetic import write_pulse_file
from takeover.experiment.realtime.processes.window import OPTIONAL_PROCESSES
from takeover.recording.markers import TorDueMarker, TrialStartMarker, select_markers

PARTICIPANT = "T01"
STREAM_NAMES = ("takeover.ego", "takeover.imu", "Watch")
PROCESS_NAMES = ("window", "simulation", "recorder", "render", "video", "console")  # in the order of their start
MIN_TICK_COUNT = 45
EXIT_TIMEOUT_S = 40


class CrashResult(NamedTuple):
    target: str  # a process's name, or "all"
    streams_lost_s: float
    video_lost_s: float
    first_trial: int
    expected_first_trial: int


def run_crashes(study_directory, kill_count, max_delay_s, seed=0):
    """Yield a CrashResult for each kill. Every other kill hits all processes, and the rest hit one process in turn."""
    make_study(
        study_directory,
        scenarios={"gap_s": [30, 31]},
        experiment={"protocol": [{"step": "drive"}]},
        recording={"streams": [{"name": "Watch", "role": "ppg"}], "connect_timeout_s": 60},
    )
    rng = random.Random(seed)
    expected_first_trial = 1
    ppg_path = write_pulse_file(study_directory / "ppg.csv")
    with start_cli("replay", ppg_path, "--rate", 100, "--name", "Watch", "--loop"):
        for index in range(kill_count):
            run_number = index + 1
            target = PROCESS_NAMES[index // 2 % len(PROCESS_NAMES)] if index % 2 else "all"
            kill_time_s = _run_until_killed(study_directory, run_number, target, rng.uniform(0, max_delay_s))
            recording = load_recording(study_directory, PARTICIPANT, run_number)
            with av.open(study_directory / "raw" / PARTICIPANT / f"run-{run_number:03d}" / "view.mp4") as video:
                video_duration_s = max(frame.time for frame in video.decode(video=0))
            streams_end_s = min(recording.streams[name].times_s[-1] for name in STREAM_NAMES)
            video_end_s = recording.streams["takeover.video.view"].times_s[0] + video_duration_s
            yield CrashResult(
                target,
                max(kill_time_s - streams_end_s, 0.0),
                max(kill_time_s - video_end_s, 0.0),
                select_markers(recording.markers, TrialStartMarker)[0].trial,
                expected_first_trial,
            )
            expected_first_trial += len(select_markers(recording.markers, TorDueMarker))


def _run_until_killed(study_directory, run_number, target, delay_s):
    """Return the LSL time of the kill, once every process has exited."""
    with start_cli("run", study_directory, PARTICIPANT, "--virtual") as process:
        wait_until(lambda: len(load_recording(study_directory, PARTICIPANT, run_number).ego.times_s) > MIN_TICK_COUNT)
        time.sleep(delay_s)
        children = psutil.Process(process.pid).children()
        pids = [process.pid, *sorted(child.pid for child in children if "spawn_main" in " ".join(child.cmdline()))]
        kill_time_s = local_clock()
        if target == "all":
            os.killpg(process.pid, signal.SIGKILL)
        else:
            os.kill(pids[PROCESS_NAMES.index(target)], signal.SIGKILL)
        if target in OPTIONAL_PROCESSES:
            time.sleep(2.0)
            assert process.poll() is None
            os.kill(process.pid, signal.SIGINT)
        process.communicate(timeout=EXIT_TIMEOUT_S)
    return kill_time_s

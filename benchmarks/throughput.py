"""Measures the throughput of a virtual session, the renderer and ACT, on one core."""

import argparse
import importlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pygame

from benchmarks.timers import measure_calls, measure_command, measure_median_s
from support.synthetic import make_random_pairs
from takeover import workflows
from takeover.experiment.config.session_config import SessionConfig
from takeover.experiment.hmi.renderer import HmiRenderer
from takeover.experiment.virtual.cohort import simulate_participant
from takeover.experiment.virtual.participant_model import ParticipantModel
from takeover.labeling import act
from takeover.labeling.run_recording import RunRecording
from takeover.simulation.builtin.rendering.renderer import get_renderer
from takeover.simulation.settings import load_map
from takeover.study.table_writer import write_table_chunks
from takeover.workflows.context import open_study

MILLION = 1_000_000
FRAME_COUNT = 600
PARTS = ("act-command", "maps", "act-function")


def measure_map(study_directory: Path, map_file: Path | None) -> None:
    workflows.init(study_directory, map_file=map_file)
    config = open_study(study_directory).session_config
    recordings = measure_sessions(config)
    measure_rendering(config, recordings[0])


def measure_sessions(config: SessionConfig) -> list[RunRecording]:
    """Print the speed of virtual sessions relative to real time, and return their recordings."""
    design_indices = itertools.count()

    def simulate_next_participant() -> None:
        index = next(design_indices)
        simulate_participant(config, f"V{index}", index, ParticipantModel((1, index)))

    duration_s = measure_median_s(simulate_next_participant)
    study = config.study
    recordings = [RunRecording(study.list_runs(name)[0].recording_path) for name in study.list_participants()]
    speed = np.median([recording.ego.times_s[-1] for recording in recordings]) / duration_s
    print(f"{config.simulation.map}: a virtual session, planning included: {speed:.0f} times real time")
    return recordings


def measure_rendering(config: SessionConfig, recording: RunRecording) -> None:
    """Print the frame rate over scenes spread across `recording`, after one warm-up frame."""
    renderer = get_renderer(load_map(config.simulation.map, config.study.directory))
    hmi = HmiRenderer(config.experiment, None)
    screen = pygame.Surface(hmi.size)
    durations_s = []
    for scene in map(recording.get_scene_at, np.linspace(5, recording.ego.times_s[-1], FRAME_COUNT + 1)):
        start_s = time.perf_counter()
        hmi.draw_frame(screen, scene, renderer.render(hmi.cameras, scene.ego, scene.actors, scene.traffic_lights))
        durations_s.append(time.perf_counter() - start_s)
    median_fps, slowest_fps = 1 / np.percentile(durations_s[1:], [50, 99])
    print(f"{config.simulation.map}: the view at 1280x720: {median_fps:.0f} frames/s, slowest 1% {slowest_fps:.0f}")


def measure_act_command(directory: Path, million_row_count: int) -> None:
    chunk = pa.Table.from_pandas(make_random_pairs(MILLION).astype(np.float32))
    write_table_chunks([chunk] * million_row_count, directory / "pairs.parquet")
    measurement = measure_command("act", directory / "pairs.parquet", "-o", directory / "act.parquet")
    print(f"`takeover act`, {million_row_count} million rows: {measurement}")


def compare_act_command_with_copy(directory: Path, decimals: int) -> None:
    """Time `takeover act` on a CSV file against a Python process in which pyarrow reads and writes that file."""
    source, output = directory / "pairs.csv", directory / "out.csv"
    pyarrow.csv.write_csv(pa.Table.from_pandas(make_random_pairs(2 * MILLION).round(decimals)), source)
    program = "import sys, pyarrow.csv as csv; csv.write_csv(csv.read_csv(sys.argv[1]), sys.argv[2])"
    copy_s, act_s = (
        measure_median_s(partial(subprocess.run, [sys.executable, *arguments, output], check=True, capture_output=True))
        for arguments in (["-c", program, source], ["-m", "takeover", "act", source, "-o"])
    )
    print(
        f"`takeover act`, 2 million rows with {decimals} decimals: {act_s:.1f} s, {act_s / copy_s:.2f} of a copy's time"
    )


def measure_act_function(peer_directory: Path | None) -> None:
    """Print the speed in CPU time, which is that of one core."""
    pairs = make_random_pairs(MILLION)
    cpu_s = measure_calls(partial(act, pairs), 7).cpu_s
    print(f"ACT, all four columns: {1 / cpu_s:.1f} million pairs/s")
    if peer_directory:
        sys.path.insert(0, str(peer_directory))
        peer = importlib.import_module("src.two_dimensional_ssms")
        peer_cpu_s = measure_calls(partial(peer.ACT, pairs, "values")).cpu_s
        print(f"SSMsOnPlane's ACT alone: {1 / peer_cpu_s:.2f} million pairs/s; ratio {peer_cpu_s / cpu_s:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", type=Path, help="an OpenDRIVE file to measure besides the built-in town")
    parser.add_argument("--ssms", type=Path, help="a checkout of SSMsOnPlane, the peer for ACT")
    parser.add_argument(
        "--millions", type=int, default=50, help="the rows for `takeover act`, in millions; each needs 170 MB of disk"
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to measure")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if "act-command" in arguments.parts:
            measure_act_command(Path(directory), arguments.millions)
            for decimals in (2, 12):
                compare_act_command_with_copy(Path(directory), decimals)
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        if "maps" in arguments.parts:
            measure_map(Path(directory, "town"), None)
            if arguments.map:
                measure_map(Path(directory, "map"), arguments.map)
    if "act-function" in arguments.parts:
        measure_act_function(arguments.ssms)


if __name__ == "__main__":
    main()

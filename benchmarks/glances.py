"""Compares first glances and hands-on times with virtual participants' ground truth, and times their labelling."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from benchmarks.timers import CpuTimer
from support.fake_carla import start_fake_carla
from support.studies import make_study
from support.virtual_gaze import TIME_COLUMNS, TOLERANCE_S, compute_errors_s, join_ground_truth, make_gaze_study
from takeover.experiment.config.session_config import load_session_config
from takeover.experiment.virtual.cohort import simulate_participant
from takeover.experiment.virtual.participant_model import ParticipantModel
from takeover.labeling.events import label_participant
from takeover.labeling.settings import LabelingSettings
from takeover.study.directory import Study

ONE_MONITOR = {"width_cm": 89, "distance_cm": 75}
THREE_MONITORS = {
    "width_px": 5760,
    "height_px": 1080,
    "monitors": 3,
    "fov_deg": 135,
    "width_cm": 180,
    "distance_cm": 75,
}
TOWN = {"scenarios": {"gap_s": [30, 32]}}
MOTORWAY = {
    "protocol": "traffic-density",
    "scenarios": {"gap_s": [45, 50], "vehicles_per_km": 10},
    "analysis": {"interactions": []},
}
MOTORWAY_DESIGN = {
    "ndrts": {"none": "Please watch the road", "phone": "Please use your phone"},
    "factors": {
        "ndrt": {"assign": "trial", "levels": ["none", "phone"]},
        "sight": {"assign": "trial", "levels": {"clear": {"weather": "clear"}, "fog": {"weather": "fog"}}},
    },
    "protocol": [{"step": "drive", "repetitions": 8}],
    "manual_m": None,
}
TOWN_DESIGN = {"protocol": [{"step": "drive"}]}
SETUPS = {
    "town": TOWN | {"experiment": TOWN_DESIGN},
    "town-left-3": TOWN | {"simulation": {"map": "town-left"}, "experiment": TOWN_DESIGN | {"display": THREE_MONITORS}},
    "motorway": MOTORWAY | {"experiment": MOTORWAY_DESIGN | {"display": ONE_MONITOR}},
    "motorway-3": MOTORWAY | {"experiment": MOTORWAY_DESIGN | {"display": THREE_MONITORS}},
    "carla": TOWN | {"experiment": TOWN_DESIGN},
}


def simulate_and_label(directory: Path, participant_count: int, seed: int) -> tuple[pd.DataFrame, float]:
    """Return the events, and the CPU time of labelling them, timelines included."""
    study = Study(directory)
    config = load_session_config(study)
    names = [f"V{number:02d}" for number in range(1, participant_count + 1)]
    for index, name in enumerate(names):
        simulate_participant(config, name, index, ParticipantModel((seed, index + 1)))
    label_participant(study, names[0], LabelingSettings(), directory)  # loads the kernels
    with CpuTimer() as timer:
        events = pd.concat([label_participant(study, name, LabelingSettings(), directory).events for name in names])
    return events, timer.duration_s


def print_accuracy(name: str, trials: pd.DataFrame) -> None:
    for column in TIME_COLUMNS:
        errors_s = compute_errors_s(trials, column)
        is_correct = errors_s.abs() <= TOLERANCE_S
        is_timed = trials.loc[errors_s.index, f"true_{column}"] != 0
        print(
            f"{name:12} {column:17} {is_correct.sum()} of {len(errors_s)} within {TOLERANCE_S} s, "
            f"{errors_s.isna().sum()} with a time on one side only; "
            f"without `already` {is_correct[is_timed].sum()} of {is_timed.sum()}, "
            f"median absolute error {errors_s[is_timed].abs().median():.3f} s",
            flush=True,
        )


def measure_accuracy(directory: Path, setup_names: list[str], participant_count: int, seed: int) -> None:
    tables = []
    for name in setup_names:
        options = dict(SETUPS[name])
        with ExitStack() as stack:
            if name == "carla":
                options["simulation"] = stack.enter_context(start_fake_carla()).get_settings("town")
            study_directory = make_gaze_study(directory / name, **options)
            events, _ = simulate_and_label(study_directory, participant_count, seed + list(SETUPS).index(name))
        tables.append(join_ground_truth(study_directory, events))
        print_accuracy(name, tables[-1])
    print_accuracy("all", pd.concat(tables, ignore_index=True))


def measure_speed(directory: Path, participant_count: int, seed: int) -> None:
    _, without_s = simulate_and_label(make_study(directory / "without"), participant_count, seed)
    _, with_s = simulate_and_label(make_gaze_study(directory / "with"), participant_count, seed)
    print(f"Labelling: {without_s:.1f} s without gaze, {with_s:.1f} s with it, ratio {with_s / without_s:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "speed"])
    parser.add_argument("--participants", type=int, default=29, help="for each setup")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--setups", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--directory", type=Path, help="keeps the studies there")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = arguments.directory or Path(temporary_directory)
        if arguments.measure == "speed":
            measure_speed(directory, arguments.participants, arguments.seed)
        else:
            measure_accuracy(directory, arguments.setups, arguments.participants, arguments.seed)

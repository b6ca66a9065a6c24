"""Rows that need no study: tables of pairs and of trials, and signals."""

import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.scaling.workspace import GAZE_RATE_HZ, Row, Workspace
from benchmarks.timers import Measurement, measure_command, measure_function, measure_median_s
from support.synthetic import PPG_RATE_HZ, make_random_pairs, make_synthetic_ppg, make_synthetic_trials
from takeover import workflows
from takeover.labeling import act
from takeover.signals import detect_gaze_events, detect_r_peaks, hrv
from takeover.signals.breathing import detect_breaths
from takeover.signals.skin_conductance import analyze_skin_conductance
from takeover.study.table_writer import write_table

PAIRS_PER_PARTICIPANT = 10_000
PPG_MINUTES_PER_PARTICIPANT = 20
CENSORED_FRACTION = 0.2
LMER_PROGRAM = 'anova(lmerTest::lmer(outcome ~ ndrt + (1|participant) + (1|scenario), read.csv("{}")))'
# The keywords of `stats`, by the end of the row's name.
STATS_MODELS: dict[str, dict[str, Any]] = {
    "": {"outcome": "outcome", "factors": ["ndrt"]},
    ", interaction": {"outcome": "outcome", "factors": ["ndrt", "cue"]},
    ", binomial, interaction": {"outcome": "collision", "factors": ["ndrt", "cue"]},
    ", censored, interaction": {"outcome": "limited", "factors": ["ndrt", "cue"], "censored": "is_censored"},
}


def make_pairs(workspace: Workspace) -> pd.DataFrame:
    return make_random_pairs(PAIRS_PER_PARTICIPANT * workspace.participant_count).round(3)


def measure_act_command(workspace: Workspace) -> Measurement:
    path = workspace.directory / "pairs.csv"
    write_table(make_pairs(workspace), path)
    return measure_command("act", path, "-o", workspace.output_path)


def make_ppg(workspace: Workspace) -> np.ndarray:
    return make_synthetic_ppg(PPG_MINUTES_PER_PARTICIPANT * workspace.participant_count)


def measure_hrv_command(workspace: Workspace) -> Measurement:
    path = workspace.directory / "ppg.parquet"
    write_table(pd.DataFrame({"ppg": make_ppg(workspace)}), path)
    return measure_command("hrv", path, "--rate", PPG_RATE_HZ, "-o", workspace.output_path)


def measure_gaze_command(workspace: Workspace) -> Measurement:
    path = workspace.directory / "gaze.csv"
    table = pd.DataFrame(workspace.gaze_deg.round(3), columns=["x", "y"])
    write_table(table.assign(time_s=table.index / GAZE_RATE_HZ), path)
    return measure_command("gaze", path, "--unit", "deg", "-o", workspace.output_path)


def measure_biosignal(function: Callable[[np.ndarray, float], object], role: str, workspace: Workspace) -> Measurement:
    return measure_function(partial(function, workspace.biosignals[role].to_numpy(), PPG_RATE_HZ))


def write_trials(workspace: Workspace) -> Path:
    trials = make_synthetic_trials(workspace.participant_count)
    limit = trials["outcome"].quantile(1 - CENSORED_FRACTION)
    trials["cue"] = np.random.default_rng(1).choice(["beep", "speech"], len(trials))
    trials["collision"] = (trials["outcome"] > trials["outcome"].median()).astype(int)
    trials["is_censored"] = (trials["outcome"] > limit).astype(int)
    trials["limited"] = trials["outcome"].clip(upper=limit)
    path = workspace.directory / "trials.csv"
    write_table(trials, path)
    return path


def measure_stats_command(model: dict[str, Any], workspace: Workspace) -> Measurement:
    options = [f"--factor={name}" for name in model["factors"]]
    options += [f"--{option}={column}" for option, column in model.items() if option != "factors"]
    options += ["--participant=participant", "--random=scenario"]
    return measure_command("stats", write_trials(workspace), *options, "-o", workspace.output_path)


def measure_stats_function(model: dict[str, Any], workspace: Workspace) -> Measurement:
    path = write_trials(workspace)
    return measure_function(partial(workflows.stats, path, participant="participant", random="scenario", **model), 1)


def measure_lmer(workspace: Workspace) -> Measurement:
    command = ["Rscript", "-e", LMER_PROGRAM.format(write_trials(workspace).as_posix())]
    return Measurement(measure_median_s(partial(subprocess.run, command, capture_output=True, check=True), 1))


ROWS: dict[str, Row] = {
    "takeover act": measure_act_command,
    "act()": lambda workspace: measure_function(partial(act, make_pairs(workspace))),
    "takeover hrv": measure_hrv_command,
    "hrv()": lambda workspace: measure_function(partial(hrv, make_ppg(workspace), PPG_RATE_HZ), 1),
    "takeover gaze": measure_gaze_command,
    "detect_gaze_events()": lambda workspace: measure_function(
        partial(detect_gaze_events, *workspace.gaze_deg.T, GAZE_RATE_HZ), 1
    ),
    "detect_r_peaks()": partial(measure_biosignal, detect_r_peaks, "ecg"),
    "analyze_skin_conductance()": partial(measure_biosignal, analyze_skin_conductance, "eda"),
    "detect_breaths()": partial(measure_biosignal, detect_breaths, "resp"),
    **{f"takeover stats{name}": partial(measure_stats_command, model) for name, model in STATS_MODELS.items()},
    **{f"stats(){name}": partial(measure_stats_function, model) for name, model in STATS_MODELS.items()},
    **({"peer of stats: Rscript with lmerTest": measure_lmer} if shutil.which("Rscript") else {}),
}

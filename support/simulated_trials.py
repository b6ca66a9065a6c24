"""Trial tables with known effects, and the error rates of the report's test on them."""

import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

from takeover import workflows
from takeover.analysis.statistics.power import plan_events, simulate_events
from takeover.analysis.statistics.significance import ALPHA
from takeover.analysis.statistics.takeover_model import fit_takeover_model
from takeover.common.progress import track_progress
from takeover.workflows.context import open_study


class ErrorRates(NamedTuple):
    rejection_rate: float  # of the F test
    coverage: float  # of the true difference by the first contrast's interval


def plan_default_design(participant_count=29):
    """Return the scheduled trials of the study that `takeover init` writes."""
    with tempfile.TemporaryDirectory() as study_directory:
        workflows.init(study_directory)
        return plan_events(open_study(study_directory).session_config, participant_count)


def plan_design(scenario_count, task_count, participant_count):
    """Return the scheduled trials of a study with one drive."""
    settings = {
        "format_version": 1,
        "name": "Error rates",
        "seed": 1,
        "scenarios": {"hazards": {f"s{index}": {"hazard": "accident-v1"} for index in range(scenario_count)}},
        "experiment": {"ndrts": {f"task{index}": "Please do the task" for index in range(task_count)}},
    }
    with tempfile.TemporaryDirectory() as study_directory:
        Path(study_directory, "study.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
        return plan_events(open_study(study_directory).session_config, participant_count)


def estimate_error_rates(planned, assumptions, study_count, first_trial_effect=0.0):
    """Simulate and test `study_count` studies. `first_trial_effect` is in SDs of single trials."""
    rejections = []
    coverages = []
    for seed in track_progress(range(study_count), "Simulating studies", study_count):
        events = simulate_events(planned, assumptions, np.random.default_rng(seed))
        events.loc[events["trial"] == 1, "outcome"] += first_trial_effect
        analysis = fit_takeover_model(events, "outcome")
        rejections.append(analysis.test_term(assumptions.factor).p < ALPHA)
        contrast = analysis.estimate_contrasts(assumptions.factor).iloc[0]
        coverages.append(contrast["ci_low"] <= -assumptions.effect <= contrast["ci_high"])
    return ErrorRates(float(np.mean(rejections)), float(np.mean(coverages)))


def make_balanced_table(rng, sds, participant_count=24, tasks=("none", "phone"), repeat_count=6):
    """Return the columns participant, task, repeat and y. `sds` are those of participant, slope and residual."""
    rows = product(range(participant_count), tasks, range(repeat_count))
    table = pd.DataFrame(rows, columns=["participant", "task", "repeat"])
    groupings = (table["participant"], table.index // repeat_count, table.index)
    return table.assign(y=sum(rng.normal(0, sd, len(table))[codes] for sd, codes in zip(sds, groupings, strict=True)))

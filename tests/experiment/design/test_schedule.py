"""The schedules of the bundled protocols."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from support.studies import make_study
from takeover.experiment.design.schedule import get_groups, schedule_drives, schedule_trials
from takeover.experiment.visit.visit import plan_drives
from takeover.simulation.backends import open_world
from takeover.workflows.context import open_study


def load_config(study_directory, **options):
    return open_study(make_study(study_directory, **options)).session_config


def compute_tor_times_s(config):
    """Return the TOR times in the first drive after the practice, at design index 0."""
    drive = schedule_drives(config, 0)[1]
    with open_world(config.simulation, config.study.directory) as world:
        [(_, course)] = plan_drives(config, [drive], world, 0)
    return [course.route.get_time_s(placed.tor_m) for placed in course.placed]


def test_first_round_has_every_combination_once(tmp_path):
    config = load_config(tmp_path, experiment={"conditions": {"early": {"lead_s": 7}, "late": {"lead_s": 4}}})
    visits = [schedule_trials(config, index) for index in range(6)]
    counts = Counter((trial.scenario, trial.ndrt, trial.condition) for trials in visits for trial in trials)
    assert list(counts.values()) == [1] * (13 * 3 * 2)
    for trials in visits:
        assert min(Counter((trial.ndrt, trial.condition) for trial in trials).values()) == 2


def test_cogload_has_21_drives_in_latin_squares(tmp_path):
    config = load_config(tmp_path, protocol="cogload")
    visits = [schedule_trials(config, index) for index in range(42)]
    for trials in visits:
        assert len({trial.drive for trial in trials}) == len({(trial.scenario, trial.ndrt) for trial in trials}) == 21
        assert all(len({trial.scenario for trial in trials[start : start + 7]}) == 1 for start in (0, 7, 14))
    for position in range(21):
        assert len({(trials[position].scenario, trials[position].ndrt) for trials in visits[:21]}) == 21
    transitions = Counter((first.ndrt, second.ndrt) for trials in visits for first, second in pairwise(trials[:7]))
    assert set(transitions.values()) == {6}
    assert [step.step for step in config.experiment.steps].count("break") == 2


@pytest.mark.slow
def test_cogload_tor_comes_after_390_seconds(tmp_path):
    assert compute_tor_times_s(load_config(tmp_path, protocol="cogload")) == pytest.approx([390], abs=25)


def test_drowsiness_rotates_all_scenarios_but_the_last(tmp_path):
    config = load_config(tmp_path, protocol="drowsiness")
    visits = [schedule_trials(config, index) for index in range(4)]
    assert {trials[-1].scenario for trials in visits} == {"emergency_stop"}
    assert len({trials[0].scenario for trials in visits}) == 4


@pytest.mark.parametrize("participant_count", [6, 60])
def test_drowsiness_groups_are_equal(tmp_path, participant_count):
    config = load_config(tmp_path, protocol="drowsiness")
    sizes = Counter(tuple(get_groups(config, index).values()) for index in range(participant_count))
    assert list(sizes.values()) == [participant_count // 6] * 6


@pytest.mark.slow
def test_drowsiness_drive_takes_90_minutes(tmp_path):
    config = load_config(tmp_path, protocol="drowsiness", scenarios={"traffic_per_min": 0})
    assert np.diff([0, *compute_tor_times_s(config)]) / 60 == pytest.approx([15, 15, 15, 15, 30], abs=0.5)

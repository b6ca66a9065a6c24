"""The schedule of the `must` template: 13 scenarios and 3 NDRTs. test_counterbalancing.py covers other sizes."""

from collections import Counter
from itertools import pairwise

from support.studies import make_study
from takeover.experiment.design.schedule import schedule_trials
from takeover.workflows.context import open_study


def get_distinct_counts(pairs):
    return set(Counter(pairs).values())


def test_counterbalanced_order_is_balanced(tmp_path):
    config = open_study(make_study(tmp_path)).session_config
    visits = [schedule_trials(config, design_index) for design_index in range(78)]
    orders = [[trial.scenario for trial in visit] for visit in visits[:26]]
    assert get_distinct_counts(pair for order in orders for pair in enumerate(order)) == {2}
    assert get_distinct_counts(pair for order in orders for pair in pairwise(order)) == {2}
    assert get_distinct_counts((trial.scenario, trial.ndrt) for visit in visits[:3] for trial in visit) == {1}
    assert get_distinct_counts((trial.trial, trial.ndrt) for visit in visits for trial in visit) == {26}


def test_paper_order_fixes_ndrt_of_each_trial(tmp_path):
    config = open_study(make_study(tmp_path, experiment={"order": "paper"})).session_config
    assert [trial.ndrt for trial in schedule_trials(config, 5)] == ["phone"] * 5 + ["drink"] * 3 + ["video"] * 5

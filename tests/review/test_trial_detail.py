import pytest

from support.scripted_session import run_session
from support.studies import make_study
from takeover.experiment.virtual.participant_model import Response
from takeover.review.trial_cache import TrialCache
from takeover.review.trial_detail import create_trial_detail
from takeover.study.directory import Study


def test_detail_marks_the_stages_and_each_intervention(tmp_path):
    experiment = {"cue": {"monitoring": {"before_s": 4}, "stop_after_s": 1}, "lane_centring": {"duration_s": 0.5}}
    make_study(tmp_path, only_scenarios=["05_construction"], scenarios={"first_tor_s": 25}, experiment=experiment)
    [row] = run_session(tmp_path, Response(1.5))
    assert (row.planned_tor_onset_s, row.automation_assisted) == (4, True)
    detail = create_trial_detail(TrialCache(Study(tmp_path)).load_trials("P01").trials[1])
    assert detail.origin_label == "Monitoring"
    expected_s = {"monitoring request": 0, "TOR": 4, "automation brakes": 5, "end of on": row.on_s}
    assert detail.event_times_s == pytest.approx(expected_s, abs=0.1)
    [line] = next(trace.lines for trace in detail.traces if trace.title == "Lane centring")
    assert line.values == [0, 1, 0]
    assert line.times_s[1:] == pytest.approx([5.5, 6.0], abs=0.15)

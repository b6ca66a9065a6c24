"""Resuming a visit."""

import pytest

from support.scripted_session import run_session
from support.studies import make_study
from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.experiment.session.interfaces import SessionStoppedError


@pytest.mark.slow
@pytest.mark.parametrize(
    ("after_tor", "expected"),
    [(False, [("ok", 1), ("ok", 2), ("ok", 1)]), (True, [("ok", 1), ("aborted", 1), ("ok", 1)])],
)
def test_resumed_visit_repeats_only_trial_whose_tor_was_not_due(tmp_path, after_tor, expected):
    def stop_in_second_trial(state, inputs):
        if state.trial.trial == 2 and state.hazard and state.hazard.committed == after_tor:
            raise SessionStoppedError("power cut")
        return inputs

    make_study(tmp_path, only_scenarios=["05_construction", "03_jaywalker", "02_red_light"])
    with pytest.raises(SessionStoppedError):
        run_session(tmp_path, modify_inputs=stop_in_second_trial)
    assert workflows.label(tmp_path)["status"].tolist() == ["ok", "aborted", "skipped"]
    assert [(row.status, row.attempt) for row in run_session(tmp_path)] == expected
    with pytest.raises(TakeoverError, match="has finished"):
        run_session(tmp_path)

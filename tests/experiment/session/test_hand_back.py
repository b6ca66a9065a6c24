"""Handing back on a collision course, from the session to its labels."""

import pandas as pd
import pytest

from support.scripted_session import run_session
from support.studies import load_recording, make_study
from takeover.experiment.session.control_arbiter import Input
from takeover.recording.markers import EngageRefusedMarker, select_markers


@pytest.fixture
def allow_unsafe_hand_back(monkeypatch):
    """Stored runs can hold such a hand-back."""
    monkeypatch.setattr("takeover.experiment.session.loop.is_on_collision_course", lambda *args, **kwargs: False)


def press_button_twice(state, inputs):
    """In trial 1: at the TOR and 2.1 s later, with no other input."""
    if state.trial.trial != 1 or not (state.hazard and state.hazard.committed):
        return inputs
    since_tor_s = state.hazard.time_s - state.hazard.placed.timing.tor_s
    return [Input(state.now_s, button=since_tor_s < 0.1 or 2.1 < since_tor_s < 2.3)]


@pytest.mark.parametrize("scenario", ["07_accident", "08_lead_stops", "04_bus_stop"])
def test_hand_back_on_collision_course_is_rejected(tmp_path, scenario):
    """Neither the lead car nor the hidden pedestrian has a finite TTC yet at the second press."""
    notices = set()

    def modify_inputs(state, inputs):
        notices.add(state.notice)
        return press_button_twice(state, inputs)

    [row] = run_session(make_study(tmp_path, only_scenarios=[scenario]), modify_inputs=modify_inputs)
    recording = load_recording(tmp_path, "P01")
    assert [marker.collision_course for marker in select_markers(recording.markers, EngageRefusedMarker)] == [True]
    assert "collision_course" in notices
    assert (row.status, row.manoeuvre, row.automation_assisted) == ("ok", "none", False)
    assert row.peak_braking_mps2 < 0.3  # rolling resistance
    assert not recording.ego.select_interval(row.tor_time_s, row.tor_time_s + row.on_s)["brake"].any()


@pytest.mark.usefixtures("allow_unsafe_hand_back")
@pytest.mark.parametrize("scenario", ["07_accident", "08_lead_stops"])
def test_braking_after_unsafe_hand_back_is_not_credited_to_driver(tmp_path, scenario):
    [row] = run_session(make_study(tmp_path, only_scenarios=[scenario]), modify_inputs=press_button_twice)
    assert (row.status, row.manoeuvre, row.automation_assisted) == ("ok", "none", True)
    assert row.peak_accel_mps2 < 0.3
    assert pd.isna([row.collision, row.action, row.min_act_s, row.min_ttc_s, row.time_exposed_s, row.stabilise_s]).all()
    assert "handed back on a collision course" in row.driving_missing_reason


@pytest.mark.usefixtures("allow_unsafe_hand_back")
def test_collision_after_unsafe_hand_back_counts(tmp_path):
    [row] = run_session(make_study(tmp_path, only_scenarios=["04_bus_stop"]), modify_inputs=press_button_twice)
    assert (row.manoeuvre, row.automation_assisted, row.collision, row.min_act_s) == ("none", True, True, 0)

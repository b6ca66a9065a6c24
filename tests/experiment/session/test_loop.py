"""The session loop with scripted drivers and simulator faults, from the session to its labels."""

import math

import numpy as np
import pandas as pd
import pytest

from support.scripted_session import run_session
from support.studies import load_recording, make_study
from takeover.experiment.session.control_arbiter import Input
from takeover.experiment.virtual.participant_model import Response
from takeover.recording.markers import ActorFailedMarker, RecoveryMarker, RemoveMarker, TakeoverMarker, select_markers
from takeover.review.clips import list_clips
from takeover.study.directory import Study

SCENARIOS = ["05_construction", "03_jaywalker"]


def load_markers(study_directory, marker_class):
    return select_markers(load_recording(study_directory, "P01").markers, marker_class)


def create_actor_failure(select_actors):
    """Return a `modify_snapshot` that fails the first actor of `select_actors(state)` once, and its failures."""
    failures = []

    def modify_snapshot(state, snapshot):
        actor_ids = select_actors(state)
        if failures or not actor_ids:
            return snapshot
        failures.append((actor_ids[0], "destroyed by the server"))
        return snapshot._replace(failures=tuple(failures))

    return modify_snapshot, failures


@pytest.mark.parametrize("method", ["button", "brake", "steer"])
def test_each_method_takes_over(tmp_path, method):
    first, _ = run_session(make_study(tmp_path, only_scenarios=SCENARIOS), Response(1.234, method))
    assert (first.status, first.takeover_by, first.collision, first.action) == ("ok", method, False, "steer")
    assert first.tot_s == pytest.approx(1.234, abs=0.0021)
    assert getattr(first, f"first_{method}_s") == first.tot_s
    assert math.isnan(first.first_button_s) == (method != "button")
    assert first.after_s == pytest.approx(5)
    assert first.min_act_paper_s < 0.5 < first.min_act_s  # Only the paper's measure counts a safe pass as a near miss.


def test_missing_response_is_censored(tmp_path):
    first, second = run_session(make_study(tmp_path, only_scenarios=SCENARIOS), Response(None))
    assert (first.status, first.collision, first.min_act_s, second.status) == ("no_takeover", True, 0, "ok")
    assert first.tot_censored_s == pytest.approx(5, abs=0.1)
    assert np.isnan([first.tot_s, first.after_s]).all()


def test_automatic_stop_avoids_collision(tmp_path):
    make_study(tmp_path, only_scenarios=SCENARIOS, experiment={"cue_by_scenario": {SCENARIOS[0]: {"stop_after_s": 2}}})
    first, second = run_session(tmp_path, Response(None))
    assert (first.status, first.collision, second.status) == ("no_takeover", False, "ok")
    assert first.vehicle_min_ttc_s > 1
    assert (first.min_act_s, first.collision_or_assisted) == (0, True)  # The driver alone would have collided.


def test_late_takeover_collides(tmp_path):
    first, second = run_session(make_study(tmp_path, only_scenarios=SCENARIOS), Response(4.6))
    assert (first.status, first.collision, first.min_act_s, second.status) == ("ok", True, 0, "ok")
    assert first.on_s == pytest.approx(first.collision_s, abs=1e-9)


def test_driver_reverses_after_stopping_at_barrier(tmp_path):
    first, _ = run_session(make_study(tmp_path, only_scenarios=SCENARIOS), Response(3.8))
    assert (first.status, first.collision) == ("ok", False)
    assert load_recording(tmp_path, "P01").ego["reverse"].any()


def test_premature_takeover_has_no_tot(tmp_path):
    first, second = run_session(make_study(tmp_path, only_scenarios=SCENARIOS), Response(1.0, early_s=2.0))
    assert (first.status, second.status) == ("premature", "ok")
    assert math.isnan(first.tot_s)


def test_ego_off_route_is_reset(tmp_path):
    def leave_route(state, inputs):
        if 8 < state.now_s < 18:
            return [Input(state.now_s, wheel_rad=3.0 if state.now_s < 9 else 0.0, throttle=0.3)]
        return inputs

    rows = run_session(make_study(tmp_path, only_scenarios=SCENARIOS), modify_inputs=leave_route)
    assert load_markers(tmp_path, RecoveryMarker)
    assert [row.status for row in rows] == ["ok", "ok"]


def test_ego_is_reset_after_hand_back_at_barrier(tmp_path):
    def hand_back_at_barrier(state, inputs):
        if state.trial.trial == 1 and not state.automated and state.hazard.time_s > -1:
            return [Input(state.now_s - 0.01), Input(state.now_s, button=True)]
        return inputs

    first, second = run_session(make_study(tmp_path, only_scenarios=SCENARIOS), modify_inputs=hand_back_at_barrier)
    assert (first.status, first.collision, second.status) == ("ok", False, "ok")
    assert [marker.reason for marker in load_markers(tmp_path, RecoveryMarker)] == ["stuck"]


def test_ego_parked_between_trials_is_reset(tmp_path):
    def hold_brake(state, inputs):
        return [Input(state.now_s, brake=1.0)] if 3 < state.now_s < 70 else inputs

    rows = run_session(make_study(tmp_path, only_scenarios=SCENARIOS), modify_inputs=hold_brake)
    assert [marker.reason for marker in load_markers(tmp_path, RecoveryMarker)] == ["stuck"]
    assert [row.status for row in rows] == ["ok", "ok"]


def test_ego_below_road_is_reset_immediately(tmp_path):
    def lower_ego(state, snapshot):
        return snapshot._replace(ego=snapshot.ego._replace(z_m=-2.5)) if 4.99 < state.now_s < 5.01 else snapshot

    [row] = run_session(make_study(tmp_path, only_scenarios=SCENARIOS[:1]), modify_snapshot=lower_ego)
    [recovery] = load_markers(tmp_path, RecoveryMarker)
    assert (recovery.reason, recovery.time_s, row.status) == ("off_route", pytest.approx(5), "ok")


def test_trial_without_hand_back_has_no_after_phase(tmp_path):
    def release_button(state, inputs):
        return [sample._replace(button=False) for sample in inputs]

    first, second = run_session(make_study(tmp_path, only_scenarios=SCENARIOS), modify_inputs=release_button)
    assert (first.status, second.status) == ("ok", "premature")
    assert first.on_s < 25
    assert math.isnan(first.after_s)


def test_automatic_braking_before_takeover_is_not_credited_to_driver(tmp_path):
    def release_pedals(state, inputs):
        return [sample._replace(brake=0.0, throttle=0.0) for sample in inputs]

    make_study(tmp_path, only_scenarios=["03_jaywalker"], experiment={"cue": {"stop_after_s": 0.5}})
    [row] = run_session(tmp_path, Response(1.5, "button"), release_pedals)
    assert load_recording(tmp_path, "P01").ego["accel_mps2"].min() < -5
    assert (row.status, row.manoeuvre, row.automation_assisted) == ("ok", "none", True)
    assert row.peak_braking_mps2 < 0.4
    assert row.min_ttc_s == pytest.approx(5 - 1.5, abs=0.07)  # The pedestrian is on no collision course yet.
    assert row.vehicle_min_ttc_s > 5
    assert row.collision_or_assisted


def test_collision_speed_is_speed_before_impact(tmp_path):
    def stop_on_contact(state, snapshot):  # as CARLA reports it
        return snapshot._replace(ego=snapshot.ego._replace(vx_mps=0.5, vy_mps=0.0)) if snapshot.contacts else snapshot

    make_study(tmp_path, only_scenarios=SCENARIOS[:1])
    [row] = run_session(tmp_path, Response(4.9, "button"), modify_snapshot=stop_on_contact)
    assert row.collision_speed_kmh == pytest.approx(50, abs=1)
    assert pd.isna(row.impossible_values)


@pytest.mark.parametrize("after_tor", [False, True])
def test_failed_hazard_actor_aborts_only_its_trial(tmp_path, after_tor):
    modify_snapshot, failures = create_actor_failure(
        lambda state: state.hazard and state.hazard.committed == after_tor and list(state.hazard.actors)
    )
    rows = run_session(make_study(tmp_path, only_scenarios=SCENARIOS), modify_snapshot=modify_snapshot)
    assert [row.status for row in rows] == ["aborted", "ok"]
    assert [(marker.actor, marker.reason) for marker in load_markers(tmp_path, ActorFailedMarker)] == failures


def test_failed_traffic_vehicle_aborts_no_trial(tmp_path):
    modify_snapshot, failures = create_actor_failure(
        lambda state: state.hazard and [actor_id for actor_id in state.actors if actor_id not in state.hazard.actors]
    )
    make_study(tmp_path, only_scenarios=SCENARIOS, scenarios={"traffic_per_min": 30})
    rows = run_session(tmp_path, modify_snapshot=modify_snapshot)
    [(actor_id, _)] = failures
    assert load_recording(tmp_path, "P01").spawns[actor_id].role == "traffic"
    assert actor_id in [marker.actor for marker in load_markers(tmp_path, RemoveMarker)]
    assert [row.status for row in rows] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("failure_time", "expected"),
    [
        ("never", [("ok", False, True), ("ok", True, False)]),
        ("before_tor", [("aborted", False, False), ("ok", False, True)]),
        ("after_tor", [("aborted", False, False), ("ok", True, True)]),
    ],
)
def test_first_attempt_with_outcome_is_analysed(tmp_path, failure_time, expected):
    committed = {"before_tor": False, "after_tor": True}.get(failure_time)
    modify_snapshot, _ = create_actor_failure(
        lambda state: state.hazard and state.hazard.committed is committed and list(state.hazard.actors)
    )
    make_study(tmp_path, only_scenarios=["07_accident"])
    [row] = run_session(tmp_path, Response(2.0), modify_snapshot=modify_snapshot, repeat_first_trial=True)
    attempts = pd.read_csv(tmp_path / "derived" / "attempts.csv")
    assert list(attempts[["status", "repeated_after_tor", "analysed"]].itertuples(False, None)) == expected
    [analysed] = attempts[attempts["analysed"]].itertuples()
    assert (row.attempt, row.repeated_after_tor) == (analysed.attempt, analysed.repeated_after_tor)
    assert row.tot_s == pytest.approx(2.0 if row.attempt == 1 else 1.2, abs=0.003)
    assert 1 < row.min_ttc_s < 4
    assert set(pd.read_parquet(tmp_path / "derived" / "act.parquet")["attempt"]) == {row.attempt}
    assert {clip.episode.start.attempt for clip in list_clips(Study(tmp_path), "P01")} == {row.attempt}


@pytest.mark.parametrize("offset_deg", [-4, 4])
def test_wheel_resting_off_centre_causes_no_takeover(tmp_path, offset_deg):
    make_study(tmp_path, only_scenarios=SCENARIOS)
    rows = run_session(tmp_path, Response(1.234, "steer"), wheel_offset_rad=math.radians(offset_deg))
    assert len(load_markers(tmp_path, TakeoverMarker)) == 2
    assert [row.tot_s for row in rows] == pytest.approx([1.234, 1.2], abs=0.0021)

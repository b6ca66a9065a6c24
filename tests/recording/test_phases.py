"""Phase boundaries for marker sequences with known answers. The TOR is due at 10 s."""

import math

import pytest

from takeover.recording.markers import (
    ClearedMarker,
    CollisionMarker,
    CueMarker,
    DriveEndMarker,
    EngageMarker,
    PauseMarker,
    TakeoverMarker,
    TorDueMarker,
    TrialEndMarker,
    TrialStartMarker,
)
from takeover.recording.phases import derive_phases, get_current_phase, split_attempts

KEY = {"drive": "main", "trial": 1}
START = TrialStartMarker(
    time_s=0.0, **KEY, scenario="a", ndrt="none", hazard="a", hazard_type="vehicle", cue={"modalities": ["beep"]}
)
TOR_DUE = TorDueMarker(time_s=10.0, **KEY, premature=False)
BEEP = CueMarker(time_s=10.1, **KEY, modality="beep")
TAKEOVER = TakeoverMarker(time_s=12.0)
CLEARED = ClearedMarker(time_s=16.0)
ENGAGE = EngageMarker(time_s=20.0)
RECORDING_END_S = 60.0


def derive_from(*markers):
    return derive_phases(sorted([START, TOR_DUE, *markers], key=lambda marker: marker.time_s), RECORDING_END_S)


def test_tor_is_earliest_cue_of_any_modality():
    assert derive_from(BEEP, CueMarker(time_s=10.05, **KEY, modality="vibration")).tor_s == 10.05


def test_tor_without_cue_is_due_time():
    assert derive_from().tor_s == 10.0


def test_attempt_without_tor_has_no_phases():
    assert derive_phases([START, TrialEndMarker(time_s=5.0, **KEY), TOR_DUE], RECORDING_END_S) is None


@pytest.mark.parametrize(
    ("markers", "expected_ends_s"),
    [
        pytest.param([TAKEOVER, CLEARED, ENGAGE], (20, 25), id="hand-back"),
        pytest.param([TAKEOVER, CLEARED], (16, math.nan), id="no hand-back"),
        pytest.param([TAKEOVER, CollisionMarker(time_s=15.0, actor=1), ENGAGE], (15, math.nan), id="collision"),
        pytest.param(
            [TAKEOVER, EngageMarker(time_s=14.0), TakeoverMarker(time_s=15.0), CLEARED, ENGAGE],
            (20, 25),
            id="second takeover",
        ),
        pytest.param([TAKEOVER, CLEARED, ENGAGE, PauseMarker(time_s=22.0, reason="paused")], (20, 22), id="late pause"),
        pytest.param(
            [TAKEOVER, PauseMarker(time_s=13.0, reason="paused"), CLEARED, ENGAGE],
            (math.nan, math.nan),
            id="early pause",
        ),
        pytest.param([TAKEOVER, CLEARED, ENGAGE, TrialEndMarker(time_s=23.0, **KEY)], (20, 23), id="trial end"),
    ],
)
def test_phase_ends(markers, expected_ends_s):
    phases = derive_from(BEEP, *markers)
    assert (phases.on_end_s, phases.after_end_s) == pytest.approx(expected_ends_s, nan_ok=True)


@pytest.mark.parametrize(("takeover_s", "expected"), [(4.0, False), (6.0, True), (10.05, True), (10.2, False)])
def test_takeover_during_before_phase_is_premature(takeover_s, expected):
    assert derive_from(BEEP, TakeoverMarker(time_s=takeover_s)).is_premature == expected


def test_takeover_after_outcome_does_not_count():
    assert derive_from(BEEP, CLEARED, TakeoverMarker(time_s=17.0)).takeover is None


def test_split_attempts_starts_group_at_each_trial_start():
    assert split_attempts([ENGAGE, START, TOR_DUE, START]) == [(START, [START, TOR_DUE]), (START, [START])]


@pytest.mark.parametrize(
    ("time_s", "expected"),
    [
        (10.1, (START, "before", 10.1)),
        (10.2, (START, "on", 10.1)),
        (20.0, (START, "on", 10.1)),
        (21.0, (START, "after", 10.1)),
        (31.0, (None, "before", 31.0)),
    ],
)
def test_get_current_phase_uses_only_earlier_markers(time_s, expected):
    markers = [START, TOR_DUE, BEEP, TAKEOVER, CLEARED, ENGAGE, DriveEndMarker(time_s=30.0, drive="main")]
    assert get_current_phase(markers, time_s) == expected

from math import nan

import pytest

from support.maneuvers import TRIAL_START
from takeover.labeling.episodes import extract_episodes
from takeover.recording.markers import (
    AbortMarker,
    ClearedMarker,
    CollisionMarker,
    CueMarker,
    EngageMarker,
    PauseMarker,
    ResumeMarker,
    TakeoverMarker,
    TorDueMarker,
    TrialEndMarker,
    TrialSkippedMarker,
)

TRIAL_KEY = {"drive": "main", "trial": 1}
MARKER_FACTORIES = {
    "takeover": lambda time_s: TakeoverMarker(time_s=time_s),
    "engage": lambda time_s: EngageMarker(time_s=time_s),
    "cleared": lambda time_s: ClearedMarker(time_s=time_s),
    "collision": lambda time_s: CollisionMarker(time_s=time_s, actor=1),
    "pause": lambda time_s: PauseMarker(time_s=time_s, reason="paused"),
    "resume": lambda time_s: ResumeMarker(time_s=time_s),
    "abort": lambda time_s: AbortMarker(time_s=time_s, reason="stopped"),
    "trial_end": lambda time_s: TrialEndMarker(time_s=time_s, **TRIAL_KEY),
}


def extract_episode(events, cue_onsets_s):
    """Return the episode of a TOR that is due at -0.02 s. `events` is like "takeover 1, engage 3"."""
    markers = [TRIAL_START, TorDueMarker(time_s=-0.02, premature=False, **TRIAL_KEY)]
    markers += [CueMarker(time_s=time_s, modality=name, **TRIAL_KEY) for name, time_s in cue_onsets_s.items()]
    markers += [MARKER_FACTORIES[event](float(time_s)) for event, time_s in map(str.split, events.split(", "))]
    [episode] = extract_episodes(sorted(markers, key=lambda marker: marker.time_s), 100)
    return episode


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("takeover 1, cleared 8, engage 10, trial_end 15", ("ok", 10, 15, False, False)),
        ("takeover 1, cleared 8, pause 9, resume 70, engage 73, trial_end 78", ("ok", 8, nan, False, False)),
        ("takeover 1, cleared 8, abort 9", ("ok", 8, nan, False, False)),
        ("takeover 1, cleared 8, engage 10, pause 11, resume 30, trial_end 35", ("ok", 10, 11, False, False)),
        ("takeover 1, pause 2, resume 9, cleared 15, engage 16, trial_end 21", ("aborted", nan, nan, False, False)),
        ("takeover 1, engage 3.1, takeover 3.4, cleared 9, engage 12, trial_end 17", ("ok", 12, 17, False, False)),
        ("takeover 1, engage 3.1, collision 5.5, trial_end 7.5", ("ok", 5.5, nan, True, False)),
        ("takeover 1, cleared 8, collision 30, trial_end 32", ("ok", 30, nan, False, True)),
        ("cleared 6, takeover 7, engage 10, trial_end 15", ("no_takeover", 6, nan, False, False)),
        ("takeover -0.01, cleared 8, engage 10, trial_end 15", ("premature", 10, 15, False, False)),
    ],
)
def test_episode_follows_the_markers(events, expected):
    episode = extract_episode(events, {"beep": 0})
    has_collision = episode.collision is not None
    actual = (episode.status, episode.on_end_s, episode.after_end_s, has_collision, episode.has_later_collision)
    assert actual == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("cue_onsets_s", [{"beep": 0.1, "text": 0.2}, {"text": 0.1}, {"beep": 0.3, "vibration": 0.1}])
def test_tor_is_the_earliest_cue_of_any_modality(cue_onsets_s):
    assert extract_episode("takeover 1, cleared 8", cue_onsets_s).tor_s == 0.1


def test_attempt_whose_cue_was_never_presented_is_aborted():
    assert extract_episode("takeover 1, cleared 8", {}).status == "aborted"


@pytest.mark.parametrize(
    ("markers", "expected"), [([], "aborted"), ([TrialSkippedMarker(time_s=-9, **TRIAL_KEY)], "skipped")]
)
def test_status_of_an_attempt_without_a_tor(markers, expected):
    [episode] = extract_episodes([TRIAL_START, *markers], 100)
    assert episode.status == expected
    assert not episode.reached_tor

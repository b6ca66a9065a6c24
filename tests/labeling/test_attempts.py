from dataclasses import replace
from math import nan

import pytest

from support.maneuvers import EPISODE
from takeover.labeling.attempts import select_attempts

EPISODES = {
    **{status: replace(EPISODE, status=status) for status in ("ok", "no_takeover", "premature")},
    "paused": replace(EPISODE, status="aborted", on_end_s=nan),
    "skipped": replace(EPISODE, status="skipped", tor_s=nan, on_end_s=nan),
}


@pytest.mark.parametrize(
    ("names", "expected_index"),
    [
        ("premature ok ok", 1),
        ("premature no_takeover", 1),
        ("no_takeover ok", 0),
        ("ok premature", 0),
        ("paused premature premature", 1),
        ("premature paused", 0),
        ("skipped paused paused skipped", 1),
    ],
)
def test_first_usable_attempt_is_analysed(names, expected_index):
    episodes = [replace(EPISODES[name]) for name in names.split()]
    assert select_attempts(episodes)[EPISODE.trial] is episodes[expected_index]

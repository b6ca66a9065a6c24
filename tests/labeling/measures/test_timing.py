from dataclasses import replace

import pytest

from support.maneuvers import EPISODE, add_stalls, make_attempt, make_ego, slow_down
from takeover.labeling.measures.timing import measure_timing


def test_slow_simulation_is_flagged():
    timing = measure_timing(make_attempt(*slow_down(make_ego(), 1.25)))
    assert timing["real_time_ratio"] == pytest.approx(0.8)
    assert timing["timing_disturbed"]


@pytest.mark.parametrize(
    ("stall_start_s", "cue_s", "audio_lag_s", "expected"),
    [
        (3.01, 0.0, 0.0, False),
        (0.41, 0.0, 0.0, False),  # The ticks catch up before the takeover.
        (0.91, 0.0, 0.0, True),  # The input's timestamp may be late.
        (3.01, 0.08, 0.0, True),
        (3.01, 0.08, 0.08, False),
    ],
)
def test_timing_is_flagged_if_the_cue_or_the_takeover_moved(stall_start_s, cue_s, audio_lag_s, expected):
    ego = add_stalls(make_ego(), [stall_start_s], 0.08)
    timing = measure_timing(make_attempt(ego, replace(EPISODE, tor_s=cue_s), audio_lag_s))
    assert timing["timing_disturbed"] == expected
    assert timing["real_time_ratio"] == pytest.approx(1)
    assert 0.08 < timing["slowest_tick_s"] < 0.12


def test_timing_is_flagged_if_the_simulation_caught_up_after_a_late_tor():
    """Runs of earlier releases can hold this, which shortened the driver's time budget."""
    ego = add_stalls(make_ego(), [-0.01], 0.08)
    tor_s = ego.times_s[6 * 30]
    assert measure_timing(make_attempt(ego, replace(EPISODE, due_s=tor_s, tor_s=tor_s)))["timing_disturbed"]

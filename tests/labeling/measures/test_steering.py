import math

import numpy as np
import pytest

from takeover.labeling.measures.steering import compute_reversal_rate_per_min, count_reversals


def test_count_reversals_ignores_movements_under_the_gap():
    assert count_reversals(np.array([0, 4, 0, 4, 9, 5, 3.9, 8, 9]), 5) == 2


@pytest.mark.parametrize("tick_hz", [20, 30])
@pytest.mark.parametrize("duration_s", [20, 60])
def test_reversal_rate_is_independent_of_duration_tick_rate_or_tremor(tick_hz, duration_s):
    """At 0.25 Hz the wheel reverses 30 times a minute. The filter removes 3 Hz, and 2 degrees are under the gap."""
    times_s = np.arange(duration_s * tick_hz + 1) / tick_hz
    steering = np.cos(2 * np.pi * 0.25 * times_s)
    tremor = np.sin(2 * np.pi * 3 * times_s)
    rates = [
        compute_reversal_rate_per_min([np.radians(angles_deg)], 1 / tick_hz, math.radians(5), 0.6)
        for angles_deg in (10 * steering, 10 * steering + 8 * tremor, 2 * steering)
    ]
    assert rates == pytest.approx([30, 30, 0], abs=60 / duration_s)  # The last movement may be incomplete.
    assert rates[2] == 0

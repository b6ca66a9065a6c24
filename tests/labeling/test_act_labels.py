import numpy as np
import pandas as pd
import pytest

from takeover.labeling.act_labels import interpolate_act_s

TIMES_S = np.arange(30, 151) / 30
FRAMES = pd.DataFrame({"time_s": TIMES_S, "simulated_s": TIMES_S, "act": 5 - TIMES_S})
EVENT = {"collision": False, "min_act_hazard_s": 0.1, "automation_assisted": False, "fallback_s": np.nan}
COLLISION = {"collision": True, "min_act_hazard_s": 0.0}


@pytest.mark.parametrize(
    ("changes", "centred_from_s", "expected_s"),
    [
        ({}, np.inf, [np.nan, 3, 1, np.nan]),
        (COLLISION, np.inf, [np.nan, 3, 1, 0]),
        ({"collision": True}, np.inf, [np.nan, 3, 1, np.nan]),  # with another vehicle
        (COLLISION, 3.0, [np.nan, 3, np.nan, np.nan]),
        (COLLISION | {"automation_assisted": True, "fallback_s": 3.0}, np.inf, [np.nan, 3, np.nan, np.nan]),
        ({"automation_assisted": True}, np.inf, [np.nan] * 4),
    ],
)
def test_label_is_zero_after_a_collision_and_missing_after_an_intervention(changes, centred_from_s, expected_s):
    actual_s = interpolate_act_s(EVENT | changes, FRAMES, np.array([0.5, 2, 4, 6]), centred_from_s)
    np.testing.assert_allclose(actual_s, expected_s)

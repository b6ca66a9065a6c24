import numpy as np
import pandas as pd
import pytest

from takeover.analysis.figures.act_traces import ActMinimum, compute_act_curves
from takeover.labeling.measures.exposure import create_empty_frames

INF = np.inf
NAN = np.nan


def create_frames(vehicle_act_s):
    """The hazard is passed closely at 2 s, and is on a collision course again after handing back."""
    times = {"time_s": [0.0, 1.0, 2.0, 3.0], "phase": ["on", "on", "on", "after"]}
    hazard = pd.DataFrame(times | {"target": "hazard", "act": [12, 3, 0.2, 1], "ttc": [12, 3, INF, 1]})
    vehicle = pd.DataFrame(times | {"target": "vehicle_1", "act": vehicle_act_s, "ttc": [INF, INF, 2, INF]})
    return pd.concat([hazard, vehicle])


@pytest.mark.parametrize(("vehicle_act_s", "expected"), [(4, ActMinimum(1, 3, True)), (2, ActMinimum(2, 2, False))])
def test_minimum_is_the_lowest_point_of_the_counted_curves(vehicle_act_s, expected):
    event = {"min_act_s": expected.act_s, "min_act_hazard_s": 3}
    curves = compute_act_curves(event, create_frames(vehicle_act_s))
    np.testing.assert_array_equal(curves.hazard.act_s, [10, 3, 0.2, 1])
    np.testing.assert_array_equal(curves.counted_hazard.act_s, [10, 3, NAN, NAN])
    np.testing.assert_array_equal(curves.counted_vehicles.act_s, [NAN, NAN, vehicle_act_s, NAN])
    assert curves.minimum == expected


def test_minimum_of_a_collision_is_at_the_contact():
    event = {"min_act_s": 0, "min_act_hazard_s": 0, "collision": True, "on_s": 2.5}
    assert compute_act_curves(event, create_frames(4)).minimum == ActMinimum(2.5, 0, True)


@pytest.mark.parametrize("min_act_s", [NAN, INF, 11])
def test_missing_or_capped_minimum_is_not_marked(min_act_s):
    assert compute_act_curves({"min_act_s": min_act_s}, create_frames(4)).minimum is None


def test_trial_without_frames_has_empty_curves():
    *curves, minimum = compute_act_curves({"min_act_s": NAN}, create_empty_frames())
    assert [len(curve.act_s) for curve in curves] == [0, 0, 0]
    assert minimum is None

"""The safety measures of a trial in which the automation brakes first, from the session to its labels."""

import pytest

from support.scripted_session import run_session
from support.studies import make_study
from takeover.experiment.virtual.participant_model import Response

LEAD_S = 5.0
TOLERANCE_S = 0.07  # two ticks


def run_trial(directory, tot_s, scenario="05_construction", **experiment):
    make_study(directory, only_scenarios=[scenario], scenarios={"first_tor_s": 18}, experiment=experiment)
    [row] = run_session(directory, Response(tot_s))
    return row


@pytest.mark.parametrize(("tot_s", "expected_s"), [(4.5, LEAD_S - 4.5), (6.0, 0.0), (None, 0.0)])
def test_min_ttc_omits_the_time_that_the_automation_gained(tmp_path, tot_s, expected_s):
    """At 50 km/h, Level 3 brakes fully at a TTC of 1.53 s. Without that, ACT is under 3 s from 2 s after the TOR."""
    row = run_trial(tmp_path, tot_s, automation_level=3)
    assert (row.automation_assisted, row.collision, row.collision_or_assisted) == (True, False, True)
    assert row.min_ttc_s == row.min_ttc_hazard_s == pytest.approx(expected_s, abs=TOLERANCE_S)
    assert row.min_act_s == pytest.approx(expected_s, abs=TOLERANCE_S)
    assert row.vehicle_min_ttc_s == pytest.approx(1.5, abs=0.1)
    if not expected_s:
        assert (row.time_exposed_s, row.time_integrated_s2) == pytest.approx((3, 4.5), rel=0.03)


def test_takeover_before_the_fallback_is_not_assisted(tmp_path):
    row = run_trial(tmp_path, 1.2, automation_level=3)
    assert (row.automation_assisted, row.collision_or_assisted) == (False, False)
    assert row.min_ttc_s == row.vehicle_min_ttc_s

import numpy as np
import pytest

from support.maneuvers import make_attempt, make_ego
from takeover.experiment.virtual.eyes_and_hands import HANDS
from takeover.labeling.measures.hands import measure_hands
from takeover.labeling.sensor_samples import reconstruct_sensor_samples
from takeover.recording.streams import Stream


@pytest.mark.parametrize(
    ("changes", "status", "expected_s"),
    [
        ({-9: 1, 0.05: 0, 0.07: 1}, "already", None),  # The switch bounces.
        ({-9: 1, -0.02: np.nan, 0.04: 1}, "already", None),
        ({0.05: 1}, "already", None),
        ({-9: 0, -0.03: 1, 0.03: 0, 0.9: 1}, "moved", 0.9),
        ({-9: 1, -0.01: 0, 0.9: 1}, "moved", 0.9),
    ],
)
def test_contact_around_the_tor_gives_no_hands_on_time_of_milliseconds(changes, status, expected_s):
    attempt = make_attempt(make_ego())
    stream = Stream(HANDS, np.array(list(changes), float), np.array([list(changes.values())], float).T)
    attempt.recording.get_sensor_samples = lambda role: reconstruct_sensor_samples(stream, role)
    values = measure_hands(attempt)
    assert (values["hands_on_status"], values.get("hands_on_s")) == (status, pytest.approx(expected_s))

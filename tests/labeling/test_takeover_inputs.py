import math
from dataclasses import replace

import numpy as np
import pytest

from support.maneuvers import EPISODE, make_attempt, make_ego
from takeover.experiment.session.control_arbiter import Input
from takeover.experiment.session.telemetry import INPUTS
from takeover.labeling.takeover_inputs import list_candidate_inputs
from takeover.recording.markers import EngageRefusedMarker
from takeover.recording.streams import Stream

BUMP_EPISODE = replace(EPISODE, takeover_s=0.125, takeover_method="steer")
REST_RAD = math.radians(3)
INPUT_SAMPLES = [
    Input(-3, REST_RAD),
    Input(0.0625, REST_RAD + math.radians(1)),
    Input(0.125, REST_RAD + math.radians(3)),  # The bump disengages the automation.
    Input(0.25, REST_RAD),
    Input(1.25, REST_RAD, brake=0.05),
    Input(1.5, REST_RAD, brake=0.3),
    Input(1.75, REST_RAD, brake=0.8),
    Input(2, math.radians(10)),
    Input(2.125, math.radians(30)),
    Input(2.5, math.radians(30), button=True),
    Input(2.75, math.radians(30)),
    Input(4, math.radians(30), brake=0.5),
    Input(5, math.radians(30), button=True),  # a refused hand-back
    Input(9, math.radians(30), brake=0.5),  # after the outcome
]


def make_attempt_with_inputs(episode):
    attempt = make_attempt(make_ego(), episode)
    samples = np.array(INPUT_SAMPLES, float)
    attempt.recording.inputs = Stream(INPUTS, samples[:, 0], samples[:, 1:])
    attempt.recording.markers = [EngageRefusedMarker(time_s=5)]
    return attempt


def test_each_input_up_to_the_outcome_is_listed_once():
    assert list_candidate_inputs(make_attempt_with_inputs(BUMP_EPISODE)) == [
        (0.125, "steer", True),
        (1.5, "brake", False),
        (2, "steer", False),
        (2.5, "button", False),
        (4, "brake", False),
    ]


def test_run_without_inputs_has_only_the_recorded_takeover():
    assert list_candidate_inputs(make_attempt(make_ego())) == [(1, None, True)]


@pytest.mark.parametrize("status", ["no_takeover", "premature", "aborted"])
def test_attempt_without_a_takeover_time_has_no_candidates(status):
    assert list_candidate_inputs(make_attempt_with_inputs(replace(BUMP_EPISODE, status=status))) == []

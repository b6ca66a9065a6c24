import numpy as np
import pytest
from scipy import stats

from takeover.experiment.design.schedule import Trial
from takeover.experiment.virtual.participant_model import ParticipantModel

PARTICIPANT_COUNT = 300


def sample_outcomes(trial, has_effects):
    """Return the TOT in seconds and the valence of each participant, shape (PARTICIPANT_COUNT, 2)."""
    models = [ParticipantModel((0, index), has_effects) for index in range(PARTICIPANT_COUNT)]
    return np.array(
        [
            [model.sample_response(trial).tot_s or np.nan, model.sample_rating(trial, "vehicle", "on", False)[0]]
            for model in models
        ]
    )


@pytest.mark.parametrize("has_effects", [True, False])
def test_ndrt_affects_the_outcomes_only_with_effects(has_effects):
    phone_outcomes = sample_outcomes(Trial("main", 1, "any", "phone"), has_effects)
    video_outcomes = sample_outcomes(Trial("main", 2, "any", "video"), has_effects)
    p_values = stats.ttest_ind(phone_outcomes, video_outcomes, nan_policy="omit").pvalue
    assert (p_values < 0.001).tolist() == [has_effects, has_effects]


@pytest.mark.parametrize("has_effects", [True, False])
def test_tot_is_right_skewed(has_effects):
    tot_s = sample_outcomes(Trial("main", 2, "any", "video"), has_effects)[:, 0]
    assert stats.skew(tot_s, nan_policy="omit") > 0.5

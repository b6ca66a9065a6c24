import numpy as np
import pytest

from takeover.models.evaluation.bootstrap import bootstrap_participant_interval


def test_interval_resamples_participants_instead_of_rows():
    means = np.random.default_rng(0).normal(size=40)
    values = np.repeat(means, 25)
    participants = np.repeat(np.arange(40), 25)
    value, low, high = bootstrap_participant_interval(lambda weights: weights @ values / weights.sum(1), participants)
    assert value == pytest.approx(means.mean())
    assert high - low == pytest.approx(2 * 1.96 * means.std() / 40**0.5, rel=0.1)

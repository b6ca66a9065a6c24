import numpy as np
import torch

from takeover.models.data.dataset import DatasetSchema, Task
from takeover.models.networks.must import Must
from takeover.models.registry import get_preset

SCHEMA = DatasetSchema(
    shapes={"vehicle": (100, 1), "hrv": (7,), "survey": (7,), "scenario": (), "phase": ()},
    tasks={"tot_s": Task()},
    scenarios=("a",),
)
TRIAL_COUNT = 13


def draw_cohort(rng, participant_count, hrv_effect):
    """Return inputs and labels. Participants differ in HRV and survey answers, and independently in their mean TOT."""
    participants = np.repeat(np.arange(participant_count), TRIAL_COUNT)
    row_count = len(participants)
    traits = rng.normal(size=(participant_count, 15))[participants]
    hrv = traits[:, :7] + rng.normal(0, 0.5, (row_count, 7))
    tot_s = 0.7 * traits[:, 14:] + hrv_effect * hrv[:, :1] + rng.normal(size=(row_count, 1))
    values = {"vehicle": np.zeros((row_count, 100, 1)), "hrv": hrv, "survey": traits[:, 7:14]}
    inputs = {name: torch.tensor(array, dtype=torch.float32) for name, array in values.items()}
    inputs |= dict.fromkeys(("scenario", "phase"), torch.zeros(row_count, dtype=torch.long))
    return inputs, {
        "tot_s": torch.tensor(tot_s, dtype=torch.float32),
        "participant": torch.tensor(participants[:, None]),
    }


def compute_error_ratio(seed, participant_count, hrv_effect):
    """Return the skip path's RMSE on new participants, divided by that of the training mean."""
    rng = np.random.default_rng(seed)
    network = Must(get_preset("must", "short"), SCHEMA)
    cohort = draw_cohort(rng, participant_count, hrv_effect)
    network.fit_scales(*cohort)
    network.fit_linear_layers(*cohort)
    inputs, labels = draw_cohort(rng, 100, hrv_effect)
    expected = network.label_scales["tot_s"](labels["tot_s"])
    predicted = network.skip_path(network.skip_path.extract_features(inputs), "tot_s").detach()
    return float((predicted - expected).norm() / expected.norm())


def test_skip_path_does_not_explain_few_participants_by_their_traits():
    assert max(compute_error_ratio(seed, 5, hrv_effect=0) for seed in range(30)) < 1.1


def test_skip_path_learns_an_effect_of_hrv():
    """The lowest possible ratio is 0.74."""
    assert compute_error_ratio(0, 24, hrv_effect=1) < 0.82

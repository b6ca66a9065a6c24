import numpy as np
import pandas as pd
import pytest

from takeover.analysis.statistics.agreement import compute_heart_agreement, compute_rating_agreement
from takeover.experiment.surveys.answers import SCALES
from takeover.recording.phases import PHASES


@pytest.fixture
def unrated_events():
    columns = [f"{scale}_{phase}{suffix}" for scale in SCALES for phase in PHASES for suffix in ("", "_in_situ")]
    return pd.DataFrame(np.nan, index=range(4), columns=columns).assign(participant="P01")


def test_rating_agreement_matches_known_answer(unrated_events):
    recalled = [1, 3, 6, 9]
    in_situ = [1, 4, 4, 9]
    agreement = compute_rating_agreement(unrated_events.assign(valence_on=recalled, valence_on_in_situ=in_situ))
    assert agreement.pairs["point_difference"].tolist() == [0, 1, 2, 0]
    assert agreement.pairs["class_difference"].tolist() == [0, 1, 0, 0]
    assert agreement.correlations["r"].tolist() == pytest.approx([np.corrcoef(recalled, in_situ)[0, 1]])


def test_rating_agreement_needs_both_ratings(unrated_events):
    assert compute_rating_agreement(unrated_events.assign(valence_on=[1, 3, 6, 9])) is None


def test_heart_agreement_uses_windows_with_both_values():
    ecg = pd.DataFrame({"hr_bpm": [60, 70, 80, 90], "rmssd_ms": np.nan, "sdnn_ms": np.nan})
    ppg = ecg.assign(hr_bpm=[62, 69, 82, np.nan])
    row = compute_heart_agreement(ppg, ecg).set_index("measure").loc["hr_bpm"]
    assert row[["windows", "ecg_mean", "bias", "mae"]].tolist() == pytest.approx([3, 70, 1, 5 / 3])

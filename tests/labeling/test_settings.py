import numpy as np
import pandas as pd
import pytest

from takeover.labeling.settings import (
    TOT_CLASSES,
    LabelingSettings,
    assign_tot_classes,
    classify_tot,
    compute_tot_cutoffs_s,
)


@pytest.mark.parametrize(
    ("scheme", "expected_counts"),
    [
        ("quartiles", [25, 50, 25]),
        ("median", [50, 0, 50]),
        ("absolute", [39, 41, 20]),
        ("20_40_40", [20, 40, 40]),
        ("paper", [37, 40, 23]),
    ],
)
def test_tot_scheme_gives_its_class_sizes(scheme, expected_counts):
    tot_s = np.append(np.arange(1, 101) * 0.025, np.nan)
    class_indices = classify_tot(tot_s, compute_tot_cutoffs_s(scheme, tot_s))
    assert [(class_indices == index).sum() for index in range(len(TOT_CLASSES))] == expected_counts


def test_each_monitoring_interval_has_its_own_classes():
    events = pd.DataFrame({"tot_s": [1.0, 2, 3, 4, 8, 9, 10, 11], "planned_tor_onset_s": np.repeat([0.0, 7.0], 4)})
    events = events.assign(kind="takeover", excluded=False, synthetic=False, simulator="builtin", pilot=False)
    classes = assign_tot_classes(events, LabelingSettings())["tot_class"]
    assert classes.tolist() == ["fast", "normal", "normal", "slow"] * 2

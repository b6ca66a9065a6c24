from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from takeover.labeling.measures.stability import classify_stability
from takeover.recording.streams import Stream, StreamSpec

DEFAULT_COLUMNS = {"time_s": np.arange(7.0), "brake": 0.0, "automated": [1, 0, 0, 0, 0, 0, 1], "act": 5.0, "ttc": 5.0}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, "smooth"),
        ({"brake": [0, 0.8, 0, 0.8, 0.7, 0.8, 0]}, "smooth"),
        ({"brake": [0, 0.8, 0, 0.8, 0, 0.8, 0.8]}, "oscillating"),
        ({"automated": [1, 0, 1, 0, 0, 0, 1]}, "oscillating"),
        ({"act": [5, 1, 3, 1, 5, 9, 9]}, "smooth"),
        ({"act": [5, 1, 5, 1, 5, 9, 9]}, "oscillating"),
        ({"act": [5, 1, 5, 1, 5, 9, 9], "ttc": [5, 1, 5] + [np.inf] * 4}, "smooth"),  # The second dip is a safe pass.
        ({"brake": np.nan}, "unknown"),
    ],
)
def test_stability_class(columns, expected):
    table = pd.DataFrame(DEFAULT_COLUMNS | columns)
    ego = Stream(StreamSpec("ego", "", tuple(table)), table["time_s"].to_numpy(), table.to_numpy())
    event = {"tor_time_s": 0, "on_s": 6, "collision": False, "manoeuvre": "brake"}
    assert classify_stability(SimpleNamespace(ego=ego), event, table)["recovery"] == expected

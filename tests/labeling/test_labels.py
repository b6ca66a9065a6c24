import pandas as pd
import pytest

from takeover.labeling.labels import Labels


@pytest.fixture
def labels():
    rows = [
        ("ok", False, "takeover"),
        ("ok", True, "takeover"),
        ("no_takeover", False, "takeover"),
        ("ok", False, "catch"),
        ("premature", False, "takeover"),
        ("aborted", False, "takeover"),
        ("skipped", False, None),
        ("damaged", True, None),
    ]
    events = pd.DataFrame(rows, columns=["status", "excluded", "kind"]).astype({"kind": "string"})
    return Labels(events, pd.DataFrame(), pd.DataFrame())


def test_usable_events_are_complete_trials_that_are_not_excluded(labels):
    assert labels.usable_events.index.tolist() == [0, 2, 3]


def test_usable_takeover_events_omit_catch_trials(labels):
    assert labels.usable_takeover_events.index.tolist() == [0, 2]

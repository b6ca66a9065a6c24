import numpy as np
import pytest

from takeover.recording.roles import EDA_ROLE, SensorRole, find_role, select_role_channels
from takeover.recording.settings import StreamMapping
from takeover.recording.streams import Stream, StreamSpec
from takeover.signals.causal_filter import Band


def select_value(role, unit, value):
    """Assign `role` to a live stream in `unit`, and return `value` as its readers receive it."""
    spec = StreamMapping(name="Device", role=role).apply_to_spec(StreamSpec("Device", "", ("x",), 4, units=(unit,)))
    return select_role_channels(Stream(spec, np.zeros(1), np.array([[value]])), role).values.item()


@pytest.mark.parametrize(
    ("unit", "value"), [("S", 2e-6), ("microsiemens", 2), ("kOhms", 500), ("MΩ", 0.5), ("", 2), ("a.u.", 2)]
)
def test_live_eda_is_converted_to_microsiemens(unit, value):
    assert select_value("eda", unit, value) == pytest.approx(2)


@pytest.mark.parametrize(("unit", "expected"), [("microvolts", 0.5), ("counts", 500), ("", 500)])
def test_ecg_is_converted_only_from_a_voltage(unit, expected):
    assert select_value("ecg", unit, 500) == expected


@pytest.mark.parametrize("role", ["eda", "role_of_a_removed_plugin"])
def test_stored_channel_that_cannot_be_converted_is_read_unchanged(role):
    spec = StreamSpec("Device", "", ("x",), 4, roles=((role, (0,)),), units=("V",))
    assert select_role_channels(Stream(spec, np.zeros(1), np.array([[1.5]])), role).values.tolist() == [[1.5]]


def test_find_role_accepts_a_name_or_an_lsl_type():
    assert [find_role(text) for text in ("eda", "GSR", "Markers", None)] == [EDA_ROLE, EDA_ROLE, None, None]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "Skin temperature"}, "name must be a lower-case identifier"),
        ({"channels": "xy"}, "channels must be a tuple"),
        ({"units": ("rad",)}, "units must have one entry for each"),
        ({"band": Band(5, 1)}, "band must have"),
        ({"band": Band(high_hz=60)}, "band must have"),
    ],
)
def test_invalid_definition_is_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        SensorRole(**{"name": "gaze", "title": "gaze", "channels": ("x", "y")} | changes)

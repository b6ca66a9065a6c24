"""Reconnection and stream status, with a scripted source."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from takeover.recording.settings import StreamSettings
from takeover.recording.sources import base
from takeover.recording.streams import StreamSpec

PPG = StreamSpec("Watch", "PPG", ("ppg",), 100, roles=(("ppg", (0,)),))
WAVE = np.sin(np.arange(100))[:, None]


class ScriptedSource(base.Source):
    """Each connection attempt raises the next exception of `attempts`, or connects with the next StreamSpec."""

    def __init__(self, *attempts):
        super().__init__(StreamSettings(name="Watch"), lambda _: None, threading.Event())
        self.attempts = list(attempts)
        self.errors_before_attempts = []

    def _receive(self):
        self.errors_before_attempts.append(self.get_status().error)
        attempt = self.attempts.pop(0)
        if not self.attempts:
            self._stop_event.set()
        if isinstance(attempt, Exception):
            raise attempt
        self._handle_connection(attempt)

    def add_samples(self, values):
        self._handle_samples(self.spec, np.zeros(len(values)), values)


@pytest.fixture(autouse=True)
def no_retry_delay(monkeypatch):
    monkeypatch.setattr(base, "RETRY_INTERVAL_S", 0)


def set_clock(monkeypatch, time_s):
    monkeypatch.setattr(base, "local_clock", lambda: time_s)


def list_errors_by_second(monkeypatch, spec, values):
    """Pass `values` to a source one second at a time, and return its error after each."""
    source = ScriptedSource(spec)
    source.run()
    errors = []
    for second, chunk in enumerate(np.reshape(values, (-1, 100, 1))):
        set_clock(monkeypatch, second)
        source.add_samples(chunk)
        errors.append(source.get_status().error)
    return errors


def test_unexpected_exception_becomes_the_status_until_a_retry_succeeds():
    source = ScriptedSource(KeyError("channel"), PPG)
    source.run()
    source.add_samples(WAVE)
    assert "'Watch' failed unexpectedly (KeyError: 'channel')" in source.errors_before_attempts[1]
    assert source.get_status().error is None


def test_repeated_exception_is_logged_once_with_its_traceback(caplog):
    ScriptedSource(KeyError("channel"), KeyError("channel"), ZeroDivisionError()).run()
    assert [record.exc_info[0] for record in caplog.records] == [KeyError, ZeroDivisionError]


@pytest.mark.parametrize("changes", [{"channels": ("ppg", "ambient")}, {"format": "int16"}, {"units": ("mV",)}])
def test_reconnection_with_another_layout_is_an_error(changes):
    source = ScriptedSource(PPG, replace(PPG, **changes))
    source.run()
    assert "reconnected with other channels or units" in source.get_status().error


def test_rate_is_correct_when_samples_arrive_one_at_a_time(monkeypatch):
    source = ScriptedSource(replace(PPG, rate_hz=500))
    source.run()
    for index in range(2000):
        set_clock(monkeypatch, index / 500)
        source.add_samples(np.array([[index]]))
    assert source.get_status().rate_hz == pytest.approx(500, abs=1)


@pytest.mark.parametrize("spec", [PPG, replace(PPG, roles=())], ids=["role", "type"])
@pytest.mark.parametrize(("value", "expected_text"), [(np.nan, "only NaN"), (512.0, "a constant")])
def test_stream_has_an_error_while_its_samples_are_invalid(monkeypatch, spec, value, expected_text):
    invalid = np.full(500, value)
    valid = np.sin(np.arange(200))
    errors = list_errors_by_second(monkeypatch, spec, np.concatenate([invalid, valid, invalid, valid]))
    assert all(expected_text in error for error in errors[:5] + errors[10:12])
    assert errors[5:8] + errors[12:] == [None] * 5


@pytest.mark.parametrize(
    ("stream_type", "value", "expected_valid_s"),
    [
        ("Battery", 87, 70),
        ("Temperature", 31.5, 70),
        ("Markers", 0, 70),
        ("EDA", 0.8, 61),
        ("EDA", 0, 0),
        ("GSR", 0, 0),
        ("IMU", 1, 0),
        ("EEG", 1, 0),
    ],
)
def test_stream_type_decides_how_long_a_constant_is_valid(monkeypatch, stream_type, value, expected_valid_s):
    errors = list_errors_by_second(monkeypatch, StreamSpec("Device", stream_type, ("x",), 100), np.full(7000, value))
    assert errors.count(None) == expected_valid_s

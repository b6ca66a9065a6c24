from functools import partial
from multiprocessing.connection import Listener

import pytest

from support.processes import wait_until
from takeover.common.errors import TakeoverError
from takeover.recording.loopback import connect_to_outlet, list_registrations
from takeover.recording.outlets import publish_stream
from takeover.recording.recorder import open_sources
from takeover.recording.settings import StreamSettings
from takeover.recording.sources.base import Samples
from takeover.recording.streams import StreamSpec

SPEC = StreamSpec("Local", "PPG", ("ppg",), 0, "float32")


@pytest.mark.real_time
def test_stream_is_received_again_after_its_outlet_restarts():
    messages = []

    def push_and_check_received(outlet, value):
        outlet.push_chunk([[value]], [12.5])
        return any(isinstance(message, Samples) and message.values.tolist() == [[value]] for message in messages)

    with open_sources([StreamSettings(name=SPEC.name, role="ppg")], messages.append):
        for value in (1, 2):
            with publish_stream(SPEC, over_lsl=False) as outlet:
                wait_until(partial(push_and_check_received, outlet, value), 30)
    spec, timestamps_s, _ = messages[-1]
    assert messages[0].offset_s == 0
    assert timestamps_s.tolist() == [12.5]
    assert spec.roles == (("ppg", (0,)),)


def test_closed_outlet_is_not_found():
    with publish_stream(SPEC, over_lsl=False):
        assert list_registrations(SPEC.name)
    assert connect_to_outlet(SPEC.name) is None


def test_two_outlets_with_one_name_are_rejected():
    with (
        publish_stream(SPEC, over_lsl=False),
        publish_stream(SPEC, over_lsl=False),
        pytest.raises(TakeoverError, match="2 programs on this computer send 'Local'"),
    ):
        connect_to_outlet(SPEC.name)


@pytest.mark.parametrize("text", ["", "{}", "[]"])
def test_damaged_registration_is_removed(text):
    with publish_stream(SPEC, over_lsl=False):
        [path] = list_registrations(SPEC.name)
    path.write_text(text)
    assert connect_to_outlet(SPEC.name) is None
    assert not path.exists()


def test_outlet_logs_a_failed_accept_and_retries(monkeypatch, caplog):
    def fail_once(listener):
        monkeypatch.undo()
        raise OSError("Too many open files")

    monkeypatch.setattr(Listener, "accept", fail_once)
    with publish_stream(SPEC, over_lsl=False), connect_to_outlet(SPEC.name) as connection:
        assert connection.recv().name == SPEC.name
    assert "Too many open files" in caplog.text

import threading
import time

import pylsl
import pytest

from support.live_recording import run_recorder, send_lsl_counter
from support.processes import wait_until
from takeover.labeling.run_recording import RunRecording
from takeover.recording.recorder import open_sources
from takeover.recording.settings import StreamSettings
from takeover.recording.sources.base import Samples

pytestmark = pytest.mark.real_time


def test_silent_stream_is_received_while_its_sender_is_resolved(monkeypatch):
    """Otherwise the monitor would receive a TOR late, and predict for the wrong phase."""
    outlet = pylsl.StreamOutlet(pylsl.StreamInfo("Silent", "Markers", 1, 0, "float32", "silent"))
    messages = []
    search_started = threading.Event()
    search_released = threading.Event()

    def resolve_when_released(timeout_s):
        search_started.set()
        search_released.wait()
        return []

    with open_sources([StreamSettings(name="Silent")], messages.append):
        assert outlet.wait_for_consumers(60)
        monkeypatch.setattr(pylsl, "resolve_streams", resolve_when_released)
        try:
            assert search_started.wait(60)
            outlet.push_sample([7])
            [samples] = wait_until(lambda: [message for message in messages if isinstance(message, Samples)], 20)
        finally:
            search_released.set()
    assert samples.values.tolist() == [[7]]


def test_two_streams_with_one_name_are_rejected(tmp_path):
    with (
        send_lsl_counter("Duplicate", "a"),
        send_lsl_counter("Duplicate", "b"),
        run_recorder(tmp_path / "a.xdf", {"name": "Duplicate"}) as recorder,
    ):
        wait_until(lambda: "2 LSL streams are named" in recorder.get_error(), 30)
    assert "Duplicate" not in RunRecording(tmp_path / "a.xdf").streams


def test_unix_timestamps_are_rejected_without_own_clock(tmp_path):
    with send_lsl_counter("Unix", get_time_s=time.time), run_recorder(tmp_path / "a.xdf", {"name": "Unix"}) as recorder:
        wait_until(lambda: "own_clock" in recorder.get_error(), 30)
    stream = RunRecording(tmp_path / "a.xdf").streams.get("Unix")
    assert stream is None or not len(stream.times_s)


def test_own_clock_is_aligned_by_arrival(tmp_path):
    stream = {"name": "OwnClock", "own_clock": True, "role": "ppg"}
    with send_lsl_counter("OwnClock", get_time_s=time.time), run_recorder(tmp_path / "a.xdf", stream) as recorder:
        wait_until(lambda: not recorder.get_error(), 30)
        ready_s = pylsl.local_clock()
    assert RunRecording(tmp_path / "a.xdf").get_role_stream("ppg").times_s[0] == pytest.approx(ready_s, abs=3)

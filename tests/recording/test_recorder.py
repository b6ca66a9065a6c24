"""The recorder, with real LSL streams."""

import socket
import time

import numpy as np
import pylsl
import pytest

from support.live_recording import run_recorder, send_lsl_counter
from support.processes import wait_until
from support.soak import run_soak
from takeover.labeling.run_recording import RunRecording
from takeover.recording.markers import StreamBackMarker, StreamStalledMarker
from takeover.recording.outlets import create_lsl_outlet
from takeover.recording.predictions import PREDICTION_STREAM_NAME
from takeover.recording.streams import MARKERS, StreamSpec

pytestmark = pytest.mark.real_time


@pytest.mark.parametrize("source_ids", [("same", "same"), ("one", "another"), ("", "")])
def test_stream_that_restarts_leaves_one_gap_between_stall_markers(tmp_path, source_ids):
    with run_recorder(tmp_path / "a.xdf", {"name": "Restarting", "role": "ppg"}) as recorder:
        wait_until(lambda: "No LSL stream is named" in recorder.get_error())
        for source_id in source_ids:
            with send_lsl_counter("Restarting", source_id):
                wait_until(lambda: not recorder.get_error(), 30)
                time.sleep(1)
            wait_until(recorder.get_error, 30)
    recording = RunRecording(tmp_path / "a.xdf")
    ppg = recording.get_role_stream("ppg")
    assert (np.diff(ppg.times_s) > 1).sum() == (np.diff(ppg.values[:, 0]) != 1).sum() == 1
    assert list(map(type, recording.markers)) == [StreamStalledMarker, StreamBackMarker] * 2 + [StreamStalledMarker]


def test_markers_are_published_over_lsl_on_request(tmp_path):
    with run_recorder(tmp_path / "a.xdf", published_streams=[MARKERS], offer_over_lsl=True) as recorder:
        inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", MARKERS.name, timeout=20)[0])
        inlet.open_stream(10)
        recorder.pipe.send((MARKERS, [12.5], [['{"event": "x"}']]))
        assert inlet.pull_sample(10) == (['{"event": "x"}'], 12.5)


def test_predictions_of_remote_monitor_are_stored_with_its_clock_offset(tmp_path, monkeypatch):
    offset_s = -0.4  # Too small to be taken for a clock reset.
    predictions = []
    monkeypatch.setattr(pylsl.StreamInlet, "time_correction", lambda *_: offset_s)
    outlet = create_lsl_outlet(StreamSpec(PREDICTION_STREAM_NAME, "Predictions", ("tot_s",), 30))
    with run_recorder(tmp_path / "a.xdf", on_prediction=predictions.append, monitor_host=socket.gethostname()):
        assert outlet.wait_for_consumers(30)
        sent_s = pylsl.local_clock()
        outlet.push_sample([1.5], sent_s - offset_s)
        wait_until(lambda: predictions, 30)
    assert RunRecording(tmp_path / "a.xdf").streams[PREDICTION_STREAM_NAME].times_s == pytest.approx([sent_s], abs=1e-6)


def test_no_sample_is_lost_or_repeated(tmp_path):
    result = run_soak(tmp_path / "soak.xdf", 8)
    assert (result.stream_count, result.lost_count, result.repeated_count) == (6, 0, 0)
    assert result.shortest_stream_s > 7

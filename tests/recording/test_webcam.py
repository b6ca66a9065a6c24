"""Webcam capture, from FFmpeg's test source and from a fake device with the faults of real ones."""

import errno
import threading
import time
from contextlib import nullcontext
from types import SimpleNamespace

import av
import pytest
from pylsl import local_clock

from takeover.common.errors import TakeoverError
from takeover.recording import webcam
from takeover.recording.settings import WebcamSettings


def capture_frames(settings, frame_count):
    stop_event = threading.Event()
    frames = []

    def on_frame(frame, time_s):
        frames.append((frame, time_s))
        if len(frames) == frame_count:
            stop_event.set()

    webcam.capture_webcam(settings, stop_event, on_frame)
    return frames


def install_fake_device(monkeypatch, demux):
    """Return a dict that receives the options of av.open."""
    received_options = {}

    def open_device(device, format, options):
        received_options.update(options)
        return nullcontext(SimpleNamespace(demux=demux))

    monkeypatch.setattr(av, "open", open_device)
    return received_options


def demux_one_frame_then_block(video):
    """Yield a packet whose frame is the time of its decoding, then raise EAGAIN as avfoundation does."""
    yield SimpleNamespace(decode=lambda: [local_clock()])
    raise av.error.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")


def test_frames_of_real_decoder_arrive_in_order():
    frames = capture_frames(WebcamSettings(device="testsrc=size=64x48:rate=30", format="lavfi"), 5)
    assert [(frame.width, frame.pts) for frame, _ in frames] == [(64, index) for index in range(5)]


@pytest.mark.parametrize(
    ("capture_format", "options", "expected"),
    [
        ("dshow", {}, {"rtbufsize": "100M"}),
        ("avfoundation", {}, {"framerate": "30"}),
        ("avfoundation", {"framerate": "60"}, {"framerate": "60"}),
    ],
)
def test_default_options_depend_on_the_capture_format(monkeypatch, capture_format, options, expected):
    received_options = install_fake_device(monkeypatch, demux_one_frame_then_block)
    capture_frames(WebcamSettings(device="0", format=capture_format, options=options), 1)
    assert received_options == expected


def test_capture_continues_after_eagain(monkeypatch):
    install_fake_device(monkeypatch, demux_one_frame_then_block)
    assert len(capture_frames(WebcamSettings(device="0"), 3)) == 3


def test_frame_is_timestamped_before_decoding(monkeypatch):
    install_fake_device(monkeypatch, demux_one_frame_then_block)
    [(decoded_s, time_s)] = capture_frames(WebcamSettings(device="0"), 1)
    assert time_s <= decoded_s


def test_unexpected_exception_of_the_reader_thread_is_reported(monkeypatch):
    def demux(video):
        raise IndexError("no video stream")

    install_fake_device(monkeypatch, demux)
    with pytest.raises(TakeoverError, match="no video stream"):
        capture_frames(WebcamSettings(device="0"), 1)


def test_device_that_stops_sending_times_out(monkeypatch):
    def demux(video):
        yield SimpleNamespace(decode=lambda: ["frame"])
        time.sleep(60)

    install_fake_device(monkeypatch, demux)
    monkeypatch.setattr(webcam, "READ_TIMEOUT_S", 0.1)
    with pytest.raises(TakeoverError, match="sends no frames"):
        capture_frames(WebcamSettings(device="0"), 2)


def test_error_names_missing_device(tmp_path):
    with pytest.raises(TakeoverError, match="video9' cannot be read"):
        capture_frames(WebcamSettings(device=str(tmp_path / "video9"), format="v4l2"), 1)

"""Reads a webcam through FFmpeg, and timestamps each frame on arrival."""

import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import av
from pylsl import local_clock

from takeover.common.errors import TakeoverError
from takeover.recording.settings import WebcamSettings

CAPTURE_FORMATS = {"linux": "v4l2", "win32": "dshow", "darwin": "avfoundation"}
DEFAULT_OPTIONS = {
    "dshow": {"rtbufsize": "100M"},  # The default holds less than one raw 1080p frame.
    "avfoundation": {"framerate": "30"},  # Cameras reject the default, 29.97.
}
OPEN_TIMEOUT_S = 10.0
READ_TIMEOUT_S = 3.0
POLL_INTERVAL_S = 0.002
STOP_CHECK_INTERVAL_S = 0.1
MAX_QUEUED_FRAMES = 30

type FrameQueue = queue.Queue[tuple[av.VideoFrame, float] | Exception]


def capture_webcam(
    webcam: WebcamSettings, stop_event: threading.Event, on_frame: Callable[[av.VideoFrame, float], None]
) -> None:
    """Call `on_frame` with each frame and its time on the LSL clock, until `stop_event` is set.

    A separate thread reads: FFmpeg cannot interrupt a device's read, and `on_frame` must not delay a timestamp.
    """
    frames: FrameQueue = queue.Queue(MAX_QUEUED_FRAMES)
    threading.Thread(target=_read_frames, args=(webcam, frames), name="webcam", daemon=True).start()
    deadline_s = time.monotonic() + OPEN_TIMEOUT_S
    try:
        while not stop_event.is_set():
            try:
                item = frames.get(timeout=STOP_CHECK_INTERVAL_S)
            except queue.Empty:
                if time.monotonic() < deadline_s:
                    continue
                item = TimeoutError("it sends no frames")
            if isinstance(item, Exception):
                raise TakeoverError(
                    f"The webcam {webcam.device!r} cannot be read ({item}). Check recording.webcam in study.yaml."
                )
            on_frame(*item)
            deadline_s = time.monotonic() + READ_TIMEOUT_S
    finally:
        frames.shutdown(immediate=True)


def _read_frames(webcam: WebcamSettings, frames: FrameQueue) -> None:
    """Put frames into `frames` until it is shut down. Any exception is put there too, for the consumer to report."""
    with suppress(queue.ShutDown):
        try:
            capture_format = webcam.format or CAPTURE_FORMATS[sys.platform]
            options = DEFAULT_OPTIONS.get(capture_format, {}) | webcam.options
            with av.open(webcam.device, format=capture_format, options=options) as camera:
                while not frames.is_shutdown:
                    _read_available_frames(camera, frames)
        except Exception as error:
            frames.put(error)


def _read_available_frames(camera: av.container.InputContainer, frames: FrameQueue) -> None:
    try:
        for packet in camera.demux(video=0):
            arrival_s = local_clock()
            for frame in packet.decode():
                with suppress(queue.Full):  # The encoder is behind. Blocking here would delay the next timestamp.
                    frames.put_nowait((frame, arrival_s))
        raise EOFError("its stream ended")
    except BlockingIOError:  # avfoundation has no frame yet.
        time.sleep(POLL_INTERVAL_S)

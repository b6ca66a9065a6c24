"""Runs a recorder on a thread, and simulates the devices that it receives."""

import threading
import time
from contextlib import contextmanager
from multiprocessing import Pipe

import pylsl

from support.processes import wait_until
from takeover.common.message_pipe import MessagePipe
from takeover.recording.recorder import Recorder, StartRecording
from takeover.recording.settings import RecordingSettings

DEVICE_RATE_HZ = 100


class RecorderClient:
    """The pipe to a running recorder, and the latest statuses that it reported."""

    def __init__(self, pipe):
        self.pipe = pipe
        self.statuses = None

    def update_statuses(self, statuses, new_samples):
        self.statuses = statuses

    def get_error(self):
        """Return the error of the first stream, or "" if it has none."""
        return self.statuses[0].error or ""


@contextmanager
def run_recorder(path, *streams, published_streams=(), on_prediction=None, **settings):
    """Record `streams` (entries of recording.streams) to `path`, and yield a RecorderClient."""
    client_pipe, recorder_pipe = map(MessagePipe, Pipe())
    client = RecorderClient(client_pipe)
    recorder = Recorder(
        RecordingSettings(streams=streams, **settings),
        [recorder_pipe],
        client.update_statuses,
        published_streams=published_streams,
        on_prediction=on_prediction,
    )
    thread = threading.Thread(target=recorder.run)
    thread.start()
    client_pipe.send(StartRecording(path))
    try:
        wait_until(lambda: client.statuses is not None)
        yield client
    finally:
        client_pipe.close()
        thread.join()


@contextmanager
def send_periodically(send_sample):
    """Call `send_sample` with a counter at DEVICE_RATE_HZ, from a thread."""
    stop_event = threading.Event()

    def send_samples():
        count = 0
        start_s = time.monotonic()
        while not stop_event.wait(max(start_s + count / DEVICE_RATE_HZ - time.monotonic(), 0)):
            send_sample(count)
            count += 1

    thread = threading.Thread(target=send_samples)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def send_lsl_counter(name, source_id="", get_time_s=pylsl.local_clock):
    """Return a context manager that sends a counter as an LSL stream of type PPG."""
    outlet = pylsl.StreamOutlet(pylsl.StreamInfo(name, "PPG", 1, DEVICE_RATE_HZ, "float32", source_id))
    return send_periodically(lambda count: outlet.push_sample([count], get_time_s()))

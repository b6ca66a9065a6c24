import os
import pty
import time
import tty

import numpy as np
import pylsl
import pytest

from support.live_recording import run_recorder, send_periodically
from support.processes import wait_until
from takeover.labeling.run_recording import RunRecording
from takeover.recording.recorder import open_sources
from takeover.recording.settings import SerialSettings, StreamSettings
from takeover.recording.sources.serial import DeviceClock, parse_lines


@pytest.mark.wall_time
def test_serial_watch_is_recorded_from_settings_alone(tmp_path):
    device_fd, port_fd = pty.openpty()
    tty.setraw(port_fd)
    stream = {
        "name": "Custom",
        "serial": {"port": os.ttyname(port_fd), "counter": "n", "counter_bits": 8},
        "channels": ["n", "light", "ax", "ay", "az", "gx", "gy", "gz"],
        "units": dict.fromkeys(["ax", "ay", "az"], "g") | dict.fromkeys(["gx", "gy", "gz"], "deg/s"),
        "roles": {"ppg": ["light"], "imu": ["ax", "ay", "az", "gx", "gy", "gz"]},
    }

    def send_line(count):
        line = b"\xff\xfe boot\r\n" if count % 100 == 50 else b"%d,%d,0,0,1,180,0,0\r\n" % (count % 256, count)
        os.write(device_fd, line)

    with run_recorder(tmp_path / "a.xdf", stream) as recorder, send_periodically(send_line):
        start_s = pylsl.local_clock()
        wait_until(lambda: not recorder.get_error())
        time.sleep(3.5)
    recording = RunRecording(tmp_path / "a.xdf")
    ppg = recording.get_role_stream("ppg")
    assert ppg.values[-1, 0] > 300  # The counter has wrapped.
    # Each corrupt line leaves a gap.
    np.testing.assert_allclose(np.diff(ppg.times_s), np.diff(ppg.values[:, 0]) / 100, atol=1e-3)
    assert ppg.times_s[0] - ppg.values[0, 0] / 100 == pytest.approx(start_s, abs=0.5)
    np.testing.assert_allclose(recording.get_role_stream("imu").values[0], [0, 0, 9.80665, np.pi, 0, 0])


def test_unplugged_device_is_not_attributed_to_settings():
    device_fd, port_fd = pty.openpty()
    settings = StreamSettings(name="Custom", serial={"port": os.ttyname(port_fd)}, channels=["light"])
    with open_sources([settings], lambda _: None) as [source]:
        wait_until(lambda: source.spec, 30)
        os.close(device_fd)
        os.close(port_fd)
        wait_until(lambda: "'Custom' has disconnected" in (source.get_status().error or ""), 30)
        assert "study.yaml" not in source.get_status().error


@pytest.mark.parametrize("line", [b"1,2.5,-3", b" 1\t2.5\t-3\r", b"a:1; b = 2.5; c:-3;"])
def test_parse_lines_accepts_separators_and_labels(line):
    assert parse_lines([line], 3).tolist() == [[1, 2.5, -3]]


def test_parse_lines_skips_invalid_lines():
    rng = np.random.default_rng(0)
    lines = [b"1,2.5", b"1,2.5,-3,4", b"1,nan,3", b"hello", b"", *(rng.bytes(40) for _ in range(500))]
    assert parse_lines(lines, 3).shape == (0, 3)


def test_device_clock_distinguishes_a_reset_from_lost_samples():
    clock = DeviceClock(SerialSettings(port="any"))
    counters_with_arrivals_s = [(500, 1.0), (501, 1.01), (801, 4.0), (0, 6.0), (1, 6.01)]
    is_reset = [clock.compute_timestamp(*sample)[1] for sample in counters_with_arrivals_s]
    assert is_reset == [True, False, False, True, False]

"""The audio lag's measurement, on synthetic captures and through a PulseAudio loopback."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from support.processes import wait_until
from takeover.common.errors import TakeoverError
from takeover.experiment.hmi.sound import BUFFER_SAMPLES, RATE_HZ
from takeover.experiment.rig.audio_latency import BEEP_INTERVAL_S, AudioChunk, estimate_lag_from_capture
from takeover.experiment.rig.rig_config import load_rig

LAG_S = 0.087
MAX_CALIBRATION_ATTEMPTS = 3
SLOW_CALLBACK_SCRIPT = """
import time
from takeover.experiment.rig import audio_latency

def read_clock_slowly():
    time.sleep(0.3)
    return time.monotonic()

audio_latency.BEEP_COUNT = 1
audio_latency.WARM_UP_S = 0
audio_latency.local_clock = read_clock_slowly
audio_latency.measure_audio_lag()
"""


def create_capture(lags_s, amplitude):
    """Return the noisy, irregularly delayed chunks and the play times of ten beeps."""
    rng = np.random.default_rng(0)
    play_times_s = 1 + BEEP_INTERVAL_S * np.arange(10)
    times_s = np.arange(BUFFER_SAMPLES * 1700) / RATE_HZ
    since_onsets_s = times_s[:, None] - play_times_s - lags_s
    is_sounding = ((since_onsets_s > 0) & (since_onsets_s < 0.1)).any(axis=1)
    samples = amplitude * is_sounding * np.sin(2e3 * np.pi * times_s) + rng.normal(0, 0.02, len(times_s))
    chunks = [
        AudioChunk(number * BUFFER_SAMPLES / RATE_HZ + rng.exponential(0.004), chunk)
        for number, chunk in enumerate(samples.reshape(-1, BUFFER_SAMPLES), 1)
    ]
    return chunks, play_times_s


def test_known_lag_is_recovered_despite_noise():
    lag_s, _ = estimate_lag_from_capture(*create_capture(LAG_S, 0.2))
    assert lag_s == pytest.approx(LAG_S, abs=0.001)


def test_silent_capture_is_rejected():
    with pytest.raises(TakeoverError, match="0 of 10 beeps"):
        estimate_lag_from_capture(*create_capture(LAG_S, 0.0))


def test_varying_lag_is_rejected():
    with pytest.raises(TakeoverError, match="The lag varied from"):
        estimate_lag_from_capture(*create_capture(np.linspace(0.05, 0.15, 10), 0.2))


@pytest.mark.slow
def test_measure_audio_lag_does_not_deadlock_during_callback():
    result = subprocess.run([sys.executable, "-c", SLOW_CALLBACK_SCRIPT], capture_output=True, text=True, timeout=60)
    assert "Only 0 of 1 beeps" in result.stderr


@contextmanager
def start_loopback_server(directory):
    """Run a private PulseAudio server whose input is its output. Yields the environment for its clients."""
    socket_path = directory / "pulse"
    modules = [
        f"module-native-protocol-unix socket={socket_path} auth-anonymous=1",
        "module-null-sink rate=48000",
        "module-remap-source master=null.monitor",
    ]
    environment = os.environ | {
        "PULSE_SERVER": f"unix:{socket_path}",
        "PULSE_RUNTIME_PATH": str(directory),
        "HOME": str(directory),
        "SDL_AUDIODRIVER": "pulseaudio",
    }
    command = ["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load={module}" for module in modules)]
    with subprocess.Popen(command, env=environment) as server:
        try:
            wait_until(socket_path.exists)
            yield environment
        finally:
            server.terminate()


@pytest.mark.wall_time
@pytest.mark.skipif(not shutil.which("pulseaudio"), reason="needs PulseAudio")
def test_calibrate_audio_stores_the_loopback_lag(tmp_path, isolated_rig):
    command = [sys.executable, "-m", "takeover", "calibrate", "audio"]
    with start_loopback_server(tmp_path) as environment:
        for _ in range(MAX_CALIBRATION_ATTEMPTS):  # A buffer underrun makes the command reject a measurement.
            result = subprocess.run(command, input="\n", env=environment, capture_output=True, text=True)
            if "was not saved" not in result.stderr:
                break
            assert load_rig().audio_lag_s is None
    assert result.returncode == 0, result.stderr
    rig = load_rig()
    assert 0 <= rig.audio_lag_s < 0.1
    assert f"{1000 * rig.audio_lag_s:.1f} ms" in result.stdout
    assert not rig.audio_lag_stated

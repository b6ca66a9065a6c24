"""Measures the delay from a play call to the sound, through a microphone or a loopback cable."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pygame._sdl2 import audio, sdl2
from pylsl import local_clock
from scipy.ndimage import uniform_filter1d

from takeover.common.errors import TakeoverError
from takeover.common.progress import track_progress
from takeover.experiment.hmi.sound import BUFFER_SAMPLES, RATE_HZ, create_beep, open_mixer
from takeover.experiment.rig.joysticks import load_sdl
from takeover.study.settings import format_suggestion

BEEP_COUNT = 10
BEEP_HZ = 1000.0
BEEP_DURATION_S = 0.1
BEEP_VOLUME = 0.8
BEEP_INTERVAL_S = 0.713  # not a multiple of any buffer duration
WARM_UP_S = 2.0

PRE_ROLL_S = 0.1  # Each beep's analysis window starts this long before its play call.
ENVELOPE_PERIOD_COUNT = 2
PEAK_PERCENTILE = 95
MIN_PEAK_AMPLITUDE = 1e-4
MIN_SIGNAL_TO_NOISE = 8.0
MIN_DETECTED_FRACTION = 0.8
MAX_LAG_SD_S = 0.015


class AudioChunk(NamedTuple):
    arrival_s: float  # on the LSL clock
    samples: np.ndarray  # mono, at RATE_HZ


def measure_audio_lag(microphone: str | None = None) -> tuple[float, float]:
    """Play BEEP_COUNT beeps, and return the median and SD of their lag in seconds.

    The result includes the input's latency, so it is an upper bound. `microphone` defaults to the first input.
    """
    open_mixer()
    return estimate_lag_from_capture(*_capture_beeps(_select_microphone(microphone)))


def estimate_lag_from_capture(chunks: Sequence[AudioChunk], play_times_s: Sequence[float]) -> tuple[float, float]:
    """Return the median and SD, in seconds, of the delay from each play call to its beep in `chunks`."""
    lags_s = []
    for play_s in play_times_s:
        start_s = play_s - PRE_ROLL_S
        onset_s = _detect_onset_s([chunk for chunk in chunks if start_s < chunk.arrival_s < start_s + BEEP_INTERVAL_S])
        if onset_s is not None:
            lags_s.append(onset_s - play_s)
    if len(lags_s) < MIN_DETECTED_FRACTION * len(play_times_s):
        raise TakeoverError(
            f"Only {len(lags_s)} of {len(play_times_s)} beeps were detected. Turn the volume up, hold the microphone "
            "against the headphone, or choose another input with --microphone."
        )
    if np.std(lags_s) > MAX_LAG_SD_S or np.median(lags_s) < 0:
        raise TakeoverError(
            f"The lag varied from {1000 * min(lags_s):.0f} to {1000 * max(lags_s):.0f} ms, and was not saved. "
            "Use wired headphones in a quiet room."
        )
    return float(np.median(lags_s)), float(np.std(lags_s))


def _select_microphone(name: str | None) -> str:
    names = audio.get_audio_device_names(True)
    if not names:
        raise TakeoverError("This computer has no sound input. Plug in a microphone.")
    if name is not None and name not in names:
        raise TakeoverError(f"No sound input is named {name!r}. {format_suggestion(name, names)}")
    return name or names[0]


def _capture_beeps(microphone: str) -> tuple[list[AudioChunk], list[float]]:
    """Return the captured audio, and the time of each play call."""
    chunks = []

    def store_chunk(_: object, samples: memoryview) -> None:
        chunks.append(AudioChunk(local_clock(), np.frombuffer(samples, np.float32).copy()))

    try:
        device = audio.AudioDevice(
            devicename=microphone,
            iscapture=True,
            frequency=RATE_HZ,
            audioformat=audio.AUDIO_F32,
            numchannels=1,
            chunksize=BUFFER_SAMPLES,
            allowed_changes=0,
            callback=store_chunk,
        )
    except sdl2.error as error:
        raise TakeoverError(f"{microphone} cannot be opened ({error}). Choose another with --microphone.") from None
    beep = create_beep(BEEP_HZ, BEEP_DURATION_S, BEEP_VOLUME)
    play_times_s = []
    try:
        device.pause(0)
        time.sleep(WARM_UP_S)
        for _ in track_progress(range(BEEP_COUNT), f"Listening on {microphone}"):
            play_times_s.append(local_clock())
            beep.play()
            time.sleep(BEEP_INTERVAL_S)
    finally:
        # close() holds the GIL while it waits for the callback, which deadlocks. A ctypes call releases the GIL.
        load_sdl().SDL_PauseAudioDevice(device.deviceid, 1)
        device.close()
    return chunks, play_times_s


def _detect_onset_s(chunks: Sequence[AudioChunk]) -> float | None:
    """Return when the envelope at BEEP_HZ first exceeds half of its peak, or None if `chunks` hold no beep."""
    if not chunks:
        return None
    samples = np.concatenate([chunk.samples for chunk in chunks])
    end_positions_s = np.cumsum([len(chunk.samples) for chunk in chunks]) / RATE_HZ
    # A chunk can only arrive late, so the one with the least delay gives the time of the first sample.
    start_s = np.min([chunk.arrival_s for chunk in chunks] - end_positions_s)
    times_s = start_s + np.arange(len(samples)) / RATE_HZ
    demodulated = samples * np.exp(-2j * np.pi * BEEP_HZ * times_s)
    envelope = np.abs(uniform_filter1d(demodulated, int(ENVELOPE_PERIOD_COUNT * RATE_HZ / BEEP_HZ)))
    peak = np.percentile(envelope, PEAK_PERCENTILE)
    if peak > max(MIN_SIGNAL_TO_NOISE * np.median(envelope), MIN_PEAK_AMPLITUDE):
        return float(times_s[np.argmax(envelope > peak / 2)])
    return None

"""Generates a virtual participant's ECG, EDA and respiration, which follow load, sleepiness and arousal.

Each virtual lab has its own equipment. The labs and all magnitudes are invented.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import scipy

from takeover.experiment.virtual.participant_model import (
    NINE_POINT_MIDDLE,
    ParticipantModel,
    PhysiologicalState,
    RandomStream,
)
from takeover.experiment.virtual.rig import create_virtual_stream_spec
from takeover.recording.roles import ECG_ROLE, EDA_ROLE, RESP_ROLE
from takeover.recording.streams import Sink, StreamSpec


class Lab(NamedTuple):
    name: str
    rate_hz: int
    ecg_gain: float  # units per mV; negative if the leads are swapped
    eda_gain: float  # units per microsiemens
    noise_gain: float  # multiplies all noise and the mains hum
    mains_hz: float  # 0 for no hum
    kss_bias: float  # added to its participants' KSS ratings
    kss_noise_sd: float


class StateGains(NamedTuple):
    """The change of a quantity per unit of each component of the physiological state."""

    load: float
    sleepiness: float
    arousal: float


class EcgWave(NamedTuple):
    """A Gaussian component of a heartbeat."""

    amplitude_mv: float
    offset_s: float  # from the R peak
    sd_s: float


LABS = (
    Lab("virtual-a", 100, 1.0, 1.0, 1.0, 0.0, 0.0, 0.5),
    Lab("virtual-b", 500, 1000.0, 1.6, 2.0, 50.0, 0.5, 0.9),
    Lab("virtual-c", 256, -0.6, 0.7, 3.0, 60.0, -0.4, 1.3),
    Lab("virtual-d", 125, 2.0, 1.2, 1.5, 50.0, 0.0, 0.2),
)
ROLES = (ECG_ROLE, EDA_ROLE, RESP_ROLE)
STATE_TIME_CONSTANT_S = 6.0  # of the adaptation to a new state, and of the random drift of both rates

MEAN_BREATHS_PER_MIN = 15
BREATHS_PER_MIN_SD = 2  # between participants
BREATHS_PER_MIN_DRIFT_SD = 1.5
BREATHS_PER_MIN_EFFECTS = StateGains(1.3, -0.6, 0.3)
MIN_BREATHS_PER_MIN = 6.0
RESPIRATION_NOISE_SD = 0.04  # The signal's amplitude is 1.

BPM_DRIFT_SD = 2.0
BPM_EFFECTS = StateGains(4.0, -2.0, 2.0)
MIN_BPM = 42.0
LOG_SINUS_ARRHYTHMIA_EFFECTS = StateGains(-0.2, 0.1, -0.1)
ECG_WAVES = (  # P, Q, R, S, T
    EcgWave(0.12, -0.17, 0.025),
    EcgWave(-0.12, -0.03, 0.01),
    EcgWave(1.0, 0.0, 0.012),
    EcgWave(-0.22, 0.03, 0.011),
    EcgWave(0.28, 0.24, 0.045),
)
R_PEAK_PHASE = 0.35  # the fraction of a beat that precedes its R peak
ECG_BREATHING_AMPLITUDE_MV = 0.08
ECG_HUM_AMPLITUDE_MV = 0.02
ECG_NOISE_SD_MV = 0.015

# Skin conductance level (SCL) and responses (SCR), in microsiemens.
MEDIAN_SCL_US = 6
LOG_SCL_SD = 0.3  # between participants
LOG_SCL_EFFECTS = StateGains(0.1, -0.06, 0.04)
SCR_PER_MIN = 3
LOG_SCR_RATE_EFFECTS = StateGains(0.4, -0.2, 0.2)
SCR_AMPLITUDE_LOGNORMAL = (-1, 0.5)  # mean and SD of the logarithm
SCR_RISE_S = 0.8
SCR_DECAY_S = 3.0
EDA_NOISE_SD_US = 0.004


def create_biosignal_specs(lab: Lab) -> dict[str, StreamSpec]:
    """Return the lab's streams by role."""
    return {role.name: create_virtual_stream_spec(role, lab.rate_hz) for role in ROLES}


class BiosignalGenerator:
    """Writes the streams of `roles`, which can include those of ROLES, to `sink`."""

    def __init__(self, model: ParticipantModel, lab: Lab, sink: Sink, roles: Collection[str]) -> None:
        self._rng = model.create_rng(RandomStream.BIOSIGNALS)
        self._lab = lab
        self._sink = sink
        self._specs = {role: spec for role, spec in create_biosignal_specs(lab).items() if role in roles}

        breathing_trait, skin_trait = self._rng.normal(size=2)
        self._resting_bpm = model.resting_bpm
        self._sinus_arrhythmia = model.sinus_arrhythmia
        self._resting_breaths_per_min = MEAN_BREATHS_PER_MIN + BREATHS_PER_MIN_SD * breathing_trait
        self._resting_scl_us = MEDIAN_SCL_US * math.exp(LOG_SCL_SD * skin_trait)

        # The filter's impulse response is exp(-t / SCR_DECAY_S) - exp(-t / SCR_RISE_S).
        poles = np.exp(-1 / (lab.rate_hz * np.array([SCR_RISE_S, SCR_DECAY_S])))
        self._scr_filter = [0.0, poles[1] - poles[0]], np.poly(poles)
        self._scr_filter_state = np.zeros(len(poles))

        self._next_index: int | None = None
        self._state = np.zeros(len(StateGains._fields))
        self._drift = np.zeros(2)  # standard Ornstein-Uhlenbeck processes: breathing rate, heart rate
        self._breath_cycles = 0.0
        self._beat_cycles = 0.0
        self._scl_us: float | None = None

    def write_samples(self, now_s: float, state: PhysiologicalState) -> None:
        """Write the samples since the previous call, up to `now_s`."""
        lab = self._lab
        stop_index = math.floor(now_s * lab.rate_hz) + 1
        start_index = stop_index - 1 if self._next_index is None else self._next_index
        self._next_index = stop_index
        sample_count = stop_index - start_index
        if sample_count <= 0:
            return
        times_s = np.arange(start_index, stop_index) / lab.rate_hz
        self._update_state(state, sample_count / lab.rate_hz)
        ecg_noise, eda_noise, respiration_noise = lab.noise_gain * self._rng.normal(size=(len(ROLES), sample_count))
        breathing = self._generate_breathing(sample_count)
        samples = {
            ECG_ROLE.name: lab.ecg_gain * (self._generate_ecg_mv(times_s, breathing) + ECG_NOISE_SD_MV * ecg_noise),
            EDA_ROLE.name: lab.eda_gain * (self._generate_eda_us(sample_count) + EDA_NOISE_SD_US * eda_noise),
            RESP_ROLE.name: breathing + RESPIRATION_NOISE_SD * respiration_noise,
        }
        for role, spec in self._specs.items():
            self._sink.write(spec, times_s, samples[role][:, None])

    def _update_state(self, target: PhysiologicalState, elapsed_s: float) -> None:
        decay = math.exp(-elapsed_s / STATE_TIME_CONSTANT_S)
        target_state = np.array([target.load, target.sleepiness - NINE_POINT_MIDDLE, target.arousal])
        self._state = decay * self._state + (1 - decay) * target_state
        self._drift = decay * self._drift + math.sqrt(1 - decay**2) * self._rng.normal(size=len(self._drift))

    def _generate_breathing(self, sample_count: int) -> np.ndarray:
        mean_per_min = self._resting_breaths_per_min + self._state @ BREATHS_PER_MIN_EFFECTS
        breaths_per_min = max(mean_per_min + BREATHS_PER_MIN_DRIFT_SD * self._drift[0], MIN_BREATHS_PER_MIN)
        cycles = self._breath_cycles + np.arange(1, sample_count + 1) * breaths_per_min / 60 / self._lab.rate_hz
        self._breath_cycles = cycles[-1]
        return np.asarray(np.sin(2 * np.pi * cycles))

    def _generate_ecg_mv(self, times_s: np.ndarray, breathing: np.ndarray) -> np.ndarray:
        lab = self._lab
        bpm = max(self._resting_bpm + self._state @ BPM_EFFECTS + BPM_DRIFT_SD * self._drift[1], MIN_BPM)
        sinus_arrhythmia = self._sinus_arrhythmia * np.exp(self._state @ LOG_SINUS_ARRHYTHMIA_EFFECTS)
        cycles = self._beat_cycles + np.cumsum(bpm * (1 + sinus_arrhythmia * breathing)) / 60 / lab.rate_hz
        self._beat_cycles = cycles[-1]
        from_peak_s = ((cycles + R_PEAK_PHASE) % 1 - R_PEAK_PHASE) * 60 / bpm
        beats_mv = sum(
            wave.amplitude_mv * np.exp(-0.5 * ((from_peak_s - wave.offset_s) / wave.sd_s) ** 2) for wave in ECG_WAVES
        )
        hum_mv = ECG_HUM_AMPLITUDE_MV * lab.noise_gain * np.sin(2 * np.pi * lab.mains_hz * times_s)
        return np.asarray(beats_mv + ECG_BREATHING_AMPLITUDE_MV * breathing + hum_mv)

    def _generate_eda_us(self, sample_count: int) -> np.ndarray:
        scr_per_min = SCR_PER_MIN * np.exp(self._state @ LOG_SCR_RATE_EFFECTS)
        is_onset = self._rng.random(sample_count) < scr_per_min / 60 / self._lab.rate_hz
        impulses_us = is_onset * self._rng.lognormal(*SCR_AMPLITUDE_LOGNORMAL)
        scr_us, self._scr_filter_state = scipy.signal.lfilter(*self._scr_filter, impulses_us, zi=self._scr_filter_state)
        scl_us = self._resting_scl_us * math.exp(self._state @ LOG_SCL_EFFECTS)
        previous_scl_us = scl_us if self._scl_us is None else self._scl_us
        self._scl_us = scl_us
        return np.asarray(np.linspace(previous_scl_us, scl_us, sample_count + 1)[1:] + scr_us)

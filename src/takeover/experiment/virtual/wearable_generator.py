"""Generates a virtual participant's watch signals: PPG that follows arousal, and wrist motion that follows the task.

All magnitudes are invented. PPG amplitudes are relative to the systolic peak.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from takeover.experiment.virtual.participant_model import ParticipantModel, PhysiologicalState, RandomStream
from takeover.experiment.virtual.rig import create_virtual_stream_spec
from takeover.recording.roles import IMU_ROLE, PPG_ROLE
from takeover.recording.streams import Sink

RATE_HZ = 100
PPG = create_virtual_stream_spec(PPG_ROLE, RATE_HZ)
IMU = create_virtual_stream_spec(IMU_ROLE, RATE_HZ)


class Posture(NamedTuple):
    """The forearm's mean orientation, its slow sinusoidal sweep, and its tremor."""

    pitch_rad: float
    roll_rad: float
    sweep_rad: float  # amplitude in pitch
    sweep_hz: float
    tremor_sd_mps2: float


POSTURES = {  # by activity
    "phone": Posture(0.55, 0.5, 0.06, 0.5, 0.45),
    "drink": Posture(0.45, 1.1, 0.5, 0.16, 0.12),
    "steering": Posture(0.35, 1.4, 0.1, 0.6, 0.25),
    "resting": Posture(0.05, 0.3, 0.04, 0.1, 0.06),
}
LOG_POSTURE_SD = 0.3  # between participants, of each parameter
POSTURE_TIME_CONSTANT_S = 0.4
ROLL_SWEEP_RATIO = 0.5  # to the sweep in pitch
SENSOR_NOISE_SD_MPS2 = 0.03
NOISE_GAINS = (1, 1, 1, 0.2, 0.2, 0.2)  # per IMU channel: its unit per m/s2 of noise
GRAVITY_MPS2 = 9.81

AROUSAL_TIME_CONSTANT_S = 3.0
BPM_PER_AROUSAL = 5.0
LOG_VARIABILITY_PER_AROUSAL = -0.2
LOG_AMPLITUDE_PER_AROUSAL = -0.1
BREATHING_HZ = 0.25
MAYER_WAVE_HZ = 0.1
MAYER_WAVE_RATIO = 0.6  # to the sinus arrhythmia
SYSTOLIC_PEAK_PHASE = 0.16  # Phases and widths are fractions of a beat.
DIASTOLIC_PEAK_PHASE = 0.48
DIASTOLIC_WIDTH = 0.12
DIASTOLIC_AMPLITUDE = 0.3
PPG_BREATHING_AMPLITUDE = 0.15
PPG_NOISE_SD = 0.01
PPG_ARTIFACT_PER_MPS2 = 0.02


class WearableGenerator:
    """Writes the streams of `roles`, which can include "ppg" and "imu", to `sink`.

    With `max_delay_s`, it defers samples for up to that long, to generate them in fewer calls. That changes only
    their rounding.
    """

    def __init__(self, model: ParticipantModel, sink: Sink, roles: Collection[str], max_delay_s: float = 0.0) -> None:
        self._max_deferred_count = max_delay_s * RATE_HZ
        self._deferred_counts: list[int] = []  # of samples, per call of `write_samples`
        self._targets = ("resting", 0.0)  # the activity and the arousal of the deferred samples
        self._rng = model.create_rng(RandomStream.WEARABLE)
        self._sink = sink
        self._roles = roles
        self._resting_bpm = model.resting_bpm
        self._sinus_arrhythmia = model.sinus_arrhythmia
        self._postures = {
            activity: np.array(posture) * self._rng.lognormal(0, LOG_POSTURE_SD, len(posture))
            for activity, posture in POSTURES.items()
        }
        self._posture = self._postures["resting"]
        self._next_index: int | None = None
        self._sweep_cycles = 0.0
        self._beat_cycles = 0.0
        self._arousal = 0.0

    def write_samples(self, now_s: float, state: PhysiologicalState) -> None:
        """Write the samples since the previous call, up to `now_s`."""
        stop_index = math.floor(now_s * RATE_HZ) + 1
        sample_count = 1 if self._next_index is None else stop_index - self._next_index
        targets = (state.activity, state.arousal)
        if targets != self._targets or sample_count <= 0:
            self.flush()
        self._targets = targets
        self._next_index = stop_index
        if sample_count > 0:
            self._deferred_counts.append(sample_count)
        if sum(self._deferred_counts) >= self._max_deferred_count:
            self.flush()

    def flush(self) -> None:
        """Write the deferred samples."""
        if not self._deferred_counts or self._next_index is None:
            return
        start_index = self._next_index - sum(self._deferred_counts)
        times_s = np.arange(start_index, self._next_index) / RATE_HZ
        elapsed_s = times_s - (start_index - 1) / RATE_HZ  # since the previous sample
        has_ppg = PPG_ROLE.name in self._roles
        imu_noise = []
        ppg_noise = []
        for count in self._deferred_counts:  # The draws have the same order with any delay.
            imu_noise.append(self._rng.normal(size=(count, IMU_ROLE.channel_count)))
            ppg_noise.append(self._rng.normal(0, PPG_NOISE_SD, count if has_ppg else 0))
        self._deferred_counts.clear()
        activity, arousal = self._targets
        posture = self._postures.get(activity, self._postures["resting"])
        imu = self._generate_imu(elapsed_s, posture, np.concatenate(imu_noise))
        if IMU_ROLE.name in self._roles:
            self._sink.write(IMU, times_s, imu)
        if has_ppg:
            ppg = self._generate_ppg(times_s, elapsed_s, arousal) + np.concatenate(ppg_noise)
            self._sink.write(PPG, times_s, (ppg + PPG_ARTIFACT_PER_MPS2 * imu[:, 0])[:, None])

    def _generate_imu(self, elapsed_s: np.ndarray, target_posture: np.ndarray, unit_noise: np.ndarray) -> np.ndarray:
        """Return shape (samples, IMU_ROLE.channels). The posture approaches `target_posture` exponentially."""
        # These arrays start with the previous sample, from which the angular rates are differenced.
        decay = np.exp(-np.r_[0, elapsed_s] / POSTURE_TIME_CONSTANT_S)
        postures = target_posture + (self._posture - target_posture) * decay[:, None]  # (1 + samples, Posture fields)
        mean_pitch_rad, mean_roll_rad, sweep_rad, sweep_hz, tremor_sd_mps2 = postures.T
        sweep_cycles = self._sweep_cycles + np.r_[0, np.cumsum(sweep_hz[1:])] / RATE_HZ
        pitch_rad = mean_pitch_rad + sweep_rad * np.sin(2 * np.pi * sweep_cycles)
        roll_rad = mean_roll_rad + ROLL_SWEEP_RATIO * sweep_rad * np.cos(2 * np.pi * sweep_cycles)
        self._posture = postures[-1]
        self._sweep_cycles = sweep_cycles[-1]

        noise_sd_mps2 = SENSOR_NOISE_SD_MPS2 + tremor_sd_mps2[1:, None]
        imu = unit_noise * noise_sd_mps2 * NOISE_GAINS
        imu[:, 0] += GRAVITY_MPS2 * np.sin(pitch_rad[1:])
        imu[:, 1] += GRAVITY_MPS2 * np.cos(pitch_rad[1:]) * np.sin(roll_rad[1:])
        imu[:, 2] += GRAVITY_MPS2 * np.cos(pitch_rad[1:]) * np.cos(roll_rad[1:])
        imu[:, 3] += np.diff(roll_rad) * RATE_HZ
        imu[:, 4] -= np.diff(pitch_rad) * RATE_HZ
        return np.asarray(imu)

    def _generate_ppg(self, times_s: np.ndarray, elapsed_s: np.ndarray, target_arousal: float) -> np.ndarray:
        """Return shape (samples,). The arousal approaches `target_arousal` exponentially."""
        arousal = target_arousal + (self._arousal - target_arousal) * np.exp(-elapsed_s / AROUSAL_TIME_CONSTANT_S)
        breathing = np.sin(2 * np.pi * BREATHING_HZ * times_s)
        mayer_wave = MAYER_WAVE_RATIO * np.sin(2 * np.pi * MAYER_WAVE_HZ * times_s)
        variability = self._sinus_arrhythmia * np.exp(LOG_VARIABILITY_PER_AROUSAL * arousal)
        bpm = (self._resting_bpm + BPM_PER_AROUSAL * arousal) * (1 + variability * (breathing + mayer_wave))
        beat_cycles = self._beat_cycles + np.cumsum(bpm) / 60 / RATE_HZ
        self._arousal = arousal[-1]
        self._beat_cycles = beat_cycles[-1]

        pulse = _compute_pulse_wave(beat_cycles % 1) * np.exp(LOG_AMPLITUDE_PER_AROUSAL * arousal)
        return np.asarray(pulse + PPG_BREATHING_AMPLITUDE * breathing)


def _compute_pulse_wave(phase: np.ndarray) -> np.ndarray:
    """Return a gamma-shaped systolic wave of height 1 plus a Gaussian diastolic wave, at `phase` in [0, 1)."""
    systolic = (phase / SYSTOLIC_PEAK_PHASE) ** 2 * np.exp(2 - phase / (SYSTOLIC_PEAK_PHASE / 2))
    diastolic = DIASTOLIC_AMPLITUDE * np.exp(-(((phase - DIASTOLIC_PEAK_PHASE) / DIASTOLIC_WIDTH) ** 2))
    return np.asarray(systolic + diastolic)

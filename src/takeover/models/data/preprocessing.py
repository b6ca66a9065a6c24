"""Computes a model's inputs at one time, from earlier samples only. Training and the monitor share it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from takeover.common.errors import TakeoverError
from takeover.labeling.run_recording import RunRecording
from takeover.models.data.dataset import Arrays
from takeover.models.data.input_signal import InputSignal, Signals
from takeover.models.data.vehicle_signal import VEHICLE_CHANNEL_COUNT, convert_to_simulated_time, create_vehicle_signal
from takeover.models.settings import list_input_roles
from takeover.recording.markers import Marker
from takeover.recording.phases import PHASES, get_current_phase
from takeover.recording.roles import SENSOR_ROLES
from takeover.signals.causal_filter import UNFILTERED, detrend_window, filter_trailing_window
from takeover.signals.trailing_hrv import compute_segment_hrv, select_longest_segment
from takeover.signals.variability import HRV_WINDOW_S, HrvMetrics

SURVEY_ITEMS = (  # (survey, item)
    ("demographics", "age"),
    ("driving", "driving_years"),
    ("driving", "simulator_experience"),
    ("driving", "confidence"),
    ("state", "stress"),
    ("state", "fatigue"),
    ("state", "drowsiness"),
)
HRV_ROLES = ("ppg", "ecg")  # The `hrv` input comes from the first of these that the model has.
RECENT_HEART_RATE_S = 10.0
EDA_GAIN = 10.0  # Makes the scale logarithmic above about 0.3 µS.


@dataclass(frozen=True)
class ParticipantBaseline:
    """A participant's survey answers and resting measurements, from before their first trial."""

    survey: tuple[float, ...] = (np.nan,) * len(SURVEY_ITEMS)
    resting_hrv: Mapping[str, HrvMetrics] = field(default_factory=dict)  # By role.
    resting_rms: Mapping[str, float] = field(default_factory=dict)  # By role.


@dataclass(frozen=True)
class Preprocessor:
    """Its fields are stored with a model."""

    input_names: Collection[str]  # Sensor roles, and any of imu_at_tor, vehicle, hrv, survey, scenario and phase.
    window_s: float
    scenarios: Sequence[str] = ()
    uses_resting_baseline: bool = False  # Scale signals by their RMS at rest, if it is known.

    def compute_inputs(
        self, time_s: float, signals: Signals, markers: Iterable[Marker], baseline: ParticipantBaseline
    ) -> Arrays:
        """Return one example's inputs at `time_s`, by name. A signal has shape (samples, channels)."""
        trial, phase, tor_s = get_current_phase(markers, time_s)
        if trial is None:  # The monitor learns who the participant is only from `trial_start`.
            baseline = ParticipantBaseline()
        inputs: Arrays = {}
        for name in self.input_names:
            match name:
                case "survey":
                    inputs[name] = np.array(baseline.survey, np.float32)
                case "scenario":
                    inputs[name] = np.array(self._encode_scenario(trial.scenario if trial else None))
                case "phase":
                    inputs[name] = np.array(PHASES.index(phase))
                case "hrv":
                    inputs[name] = self._compute_hrv_features(signals, time_s, baseline)
                case "imu_at_tor" if phase == "before" and "imu" in inputs:
                    inputs[name] = inputs["imu"]
                case "imu_at_tor":  # The NDRT at the TOR also affects emotion in the later phases.
                    inputs[name] = self._compute_window("imu", signals, tor_s, baseline)
                case _:
                    inputs[name] = self._compute_window(name, signals, time_s, baseline)
        return inputs

    def _encode_scenario(self, scenario: str | None) -> int:
        """An unknown scenario gets the index after the last."""
        return self.scenarios.index(scenario) if scenario in self.scenarios else len(self.scenarios)

    def _compute_window(self, name: str, signals: Signals, end_s: float, baseline: ParticipantBaseline) -> np.ndarray:
        window = get_filtered_window(name, signals, end_s, self.window_s)
        if name == "eda":
            reference = self._get_reference_rms(name, window, baseline) if self.uses_resting_baseline else 1.0
            return np.asarray(np.arcsinh(EDA_GAIN * window / reference), np.float32)
        if name != "vehicle" and SENSOR_ROLES[name].has_arbitrary_units:
            return window / np.float32(self._get_reference_rms(name, window, baseline))
        return window

    def _get_reference_rms(self, name: str, window: np.ndarray, baseline: ParticipantBaseline) -> float:
        resting_rms = baseline.resting_rms.get(name, np.nan)
        return resting_rms if self.uses_resting_baseline and resting_rms > 0 else compute_rms(window)

    def _compute_hrv_features(self, signals: Signals, end_s: float, baseline: ParticipantBaseline) -> np.ndarray:
        """Return log(1 + value) - log(1 + reference) for 7 pairs. The ratios remove differences between people."""
        role = next((role for role in HRV_ROLES if role in self.input_names), HRV_ROLES[-1])
        current, recent = compute_hrv(role, signals, end_s, [HRV_WINDOW_S, RECENT_HEART_RATE_S])
        resting = baseline.resting_hrv.get(role, HrvMetrics())
        pairs = [
            (current.hr_bpm, 0),
            (current.rmssd_ms, 0),
            (current.sdnn_ms, 0),
            (current.hr_bpm, resting.hr_bpm),
            (current.rmssd_ms, resting.rmssd_ms),
            (recent.hr_bpm, resting.hr_bpm),
            (recent.hr_bpm, current.hr_bpm),
        ]
        log_values, log_references = np.log1p(pairs).T
        return np.asarray(log_values - log_references, np.float32)


def read_recorded_signals(recording: RunRecording) -> Signals:
    signals = {"vehicle": create_vehicle_signal(recording.ego)}
    for role in list_input_roles():
        if stream := recording.get_role_stream(role):
            signals[role] = InputSignal(stream.times_s, stream.values, stream.spec.rate_hz)
    return signals


def get_filtered_window(name: str, signals: Signals, end_s: float, window_s: float) -> np.ndarray:
    """Return the causally filtered `window_s` up to `end_s`, shape (samples, channels). A missing sample is NaN."""
    if name == "vehicle":
        band = UNFILTERED
        channel_count = VEHICLE_CHANNEL_COUNT
    elif (role := SENSOR_ROLES.get(name)) and role.band is not None:
        band = role.band
        channel_count = role.channel_count
    else:
        raise TakeoverError(f"The model's input {name!r} is no sensor role. Add its file to `plugins` in study.yaml.")

    span_s = window_s + band.settle_s
    if name not in signals:
        times_s = np.empty(0)
        values = np.empty((0, channel_count))
    elif name == "vehicle":
        times_s, values = convert_to_simulated_time(signals[name], end_s, span_s)
    else:
        times_s, values = signals[name].reconstruct_samples(end_s, span_s)
    window = filter_trailing_window(times_s, values, end_s, window_s, band)
    if name == "ppg":
        window[:, 0] = detrend_window(window[:, 0])
    return window


def compute_hrv(role: str, signals: Signals, end_s: float, spans_s: Sequence[float]) -> list[HrvMetrics]:
    """Return the HRV over each of `spans_s` up to `end_s`, from one reconstruction of the sample clock."""
    if role not in signals:
        return [HrvMetrics() for _ in spans_s]
    samples = signals[role].reconstruct_grid(end_s, max(spans_s))
    return [
        compute_segment_hrv(select_longest_segment(samples, end_s - span_s), span_s, is_ecg=role == "ecg")
        for span_s in spans_s
    ]


def compute_rms(window: np.ndarray) -> float:
    """Return the root mean square. It is NaN for a missing or all-zero signal, which then counts as missing."""
    if not np.isfinite(window).any():
        return np.nan
    return float(np.sqrt(np.nanmean(window**2)) or np.nan)

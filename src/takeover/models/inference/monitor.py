"""Live prediction: runs the exported model on a session's streams, without torch."""

import logging
import math
import queue
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import scipy.signal  # noqa: F401  A lazy import would delay the first predictions.
from pylsl import local_clock

from takeover.common.errors import TakeoverError
from takeover.experiment.session.telemetry import ACTORS, EGO
from takeover.models.data.dataset import Arrays, select_rows
from takeover.models.data.input_signal import InputSignal
from takeover.models.data.participant_baseline import read_participant_baseline
from takeover.models.data.preprocessing import ParticipantBaseline
from takeover.models.data.vehicle_signal import create_vehicle_signal
from takeover.models.forecast import MODEL_NAME as FORECAST_NAME
from takeover.models.forecast.features import compile_features
from takeover.models.forecast.live import TelemetryBuffer
from takeover.models.forecast.stored import CHANNELS, has_forecast, load_forecast
from takeover.models.inference.metadata import ONNX_FILE, ModelMetadata, read_metadata, read_model_file
from takeover.models.inference.personalizer import Personalizer
from takeover.models.settings import list_input_roles
from takeover.recording.markers import Marker, TrialStartMarker, read_markers
from takeover.recording.outlets import publish_stream
from takeover.recording.phases import PHASE_MARKER_CLASSES, get_current_phase, split_attempts
from takeover.recording.predictions import PREDICTION_RATE_HZ, PREDICTION_STREAM_NAME
from takeover.recording.recorder import open_sources
from takeover.recording.roles import select_role_channels
from takeover.recording.settings import RecordingSettings, StreamSettings
from takeover.recording.sources.base import ClockOffset, Samples
from takeover.recording.streams import MARKERS, Stream, StreamSpec
from takeover.study.directory import Study

BUFFER_DURATION_S = 180.0
MAX_MARKER_COUNT = 100
SAMPLE_TIMEOUT_S = 2.0  # Predictions do not wait for a stream that lags by more than this.
MARKER_TIMEOUT_S = 0.1
MAX_PREDICTION_LAG_S = 2 * SAMPLE_TIMEOUT_S  # Older predictions are skipped.
PULL_INTERVAL_S = 0.02
IDLE_INTERVAL_S = PULL_INTERVAL_S / 4
CALLBACK_INTERVAL_S = 1.0
CLOCK_OFFSET_DECIMALS = 3  # Finer digits are noise. On one computer, the offset rounds to 0.

logger = logging.getLogger(__name__)


class OnnxModel:
    """Runs model.onnx on one core."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        self._session = read_model_file(
            path, lambda content: onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        )
        self._input_names = [node.name for node in self._session.get_inputs()]
        self._task_names = [node.name.removeprefix("predicted_") for node in self._session.get_outputs()]

    def predict(self, inputs: Arrays) -> Arrays:
        """Return each task's prediction for one example. Neither inputs nor outputs have a batch axis."""
        outputs = self._session.run(None, {name: inputs[name][None] for name in self._input_names})
        return {name: values[0] for name, values in zip(self._task_names, outputs, strict=True)}


class EstimatorModel:
    """Runs a plugin's estimators, with the interface of `OnnxModel`."""

    def __init__(self, directory: Path, metadata: ModelMetadata) -> None:
        from takeover.models.training.estimator_storage import load_estimators  # Imports scikit-learn.

        self._estimators = load_estimators(directory, metadata)

    def predict(self, inputs: Arrays) -> Arrays:
        return select_rows(self._estimators.predict({name: values[None] for name, values in inputs.items()}), 0)


def open_model(directory: Path) -> OnnxModel | EstimatorModel:
    metadata = read_metadata(directory)
    return EstimatorModel(directory, metadata) if metadata.is_estimator else OnnxModel(directory / ONNX_FILE)


class InputBuffer:
    """Buffers the last BUFFER_DURATION_S of each input signal and the latest markers, on this computer's clock."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._participant = ""
        self._clock_offsets_s: dict[str, float] = {}  # By stream name.
        self._pending_samples: dict[str, list[Samples]] = {}  # Of streams whose clock offset has not arrived.
        self.signals: dict[str, InputSignal] = {}
        self.markers: list[Marker] = []
        self.baseline = ParticipantBaseline()
        self.telemetry = TelemetryBuffer()

    def add_item(self, item: Samples | ClockOffset) -> None:
        """Add an item from a source."""
        name = item.spec.name
        if isinstance(item, ClockOffset):
            self._clock_offsets_s[name] = round(item.offset_s, CLOCK_OFFSET_DECIMALS)
        else:
            self._pending_samples.setdefault(name, []).append(item)
        if name in self._clock_offsets_s:
            for spec, timestamps_s, values in self._pending_samples.pop(name, []):
                self._add_stream(Stream(spec, timestamps_s + self._clock_offsets_s[name], values))

    def get_complete_until_s(self, now_s: float) -> float:
        """Return the time up to which every stream that has not timed out has arrived."""
        end_times_s = [signal.latest_timestamps_s[-1] for signal in self.signals.values()]
        end_times_s += self.telemetry.list_end_times_s()
        return min([now_s - MARKER_TIMEOUT_S, *(end_s for end_s in end_times_s if end_s > now_s - SAMPLE_TIMEOUT_S)])

    def _add_stream(self, stream: Stream) -> None:
        self.telemetry.add_stream(stream)
        if stream.spec.name == MARKERS.name:
            for marker in read_markers(stream, "LSL"):
                self._add_marker(marker)
        elif stream.spec.name == EGO.name:
            self._extend_signal("vehicle", create_vehicle_signal(stream))
        for role in list_input_roles():
            if role_stream := select_role_channels(stream, role):
                signal = InputSignal(role_stream.times_s, role_stream.values, role_stream.spec.rate_hz)
                self._extend_signal(role, signal)

    def _add_marker(self, marker: Marker) -> None:
        if isinstance(marker, PHASE_MARKER_CLASSES):
            self.markers = sorted([*self.markers, marker], key=lambda item: item.time_s)[-MAX_MARKER_COUNT:]
        if isinstance(marker, TrialStartMarker) and marker.participant and marker.participant != self._participant:
            self._load_participant_baseline(marker.participant)

    def _load_participant_baseline(self, participant: str) -> None:
        self._participant = participant
        try:
            self.baseline = read_participant_baseline(self._study, participant)
        except TakeoverError as error:  # For example, the session belongs to another study.
            logger.info("Predicting without a baseline for %s: %s", participant, error)
            self.baseline = ParticipantBaseline()

    def _extend_signal(self, name: str, new: InputSignal) -> None:
        if old := self.signals.get(name):
            # An old sample that is far later than the new ones predates a clock reset.
            bounds_s = new.timestamps_s[-1] + np.array([-BUFFER_DURATION_S, SAMPLE_TIMEOUT_S])
            rows = slice(*np.searchsorted(old.latest_timestamps_s, bounds_s))
            timestamps_s = np.concatenate([old.timestamps_s[rows], new.timestamps_s])
            new = InputSignal(timestamps_s, np.concatenate([old.values[rows], new.values]), new.nominal_rate_hz)
        self.signals[name] = new


class NetworkPredictor:
    """Runs a stored network on an `InputBuffer`, adapted to the participant if `personalize` is true."""

    def __init__(self, study: Study, model: str, personalize: bool) -> None:
        self.metadata = read_metadata(study.models_directory / model)
        self._study = study
        self._model = open_model(study.models_directory / model)
        self._preprocessor = self.metadata.preprocessor
        self._personalize = personalize
        self._participant: str | None = None
        self._personalizer: Personalizer | None = None
        self._latest_marker: Marker | None = None

    def predict_row(self, buffer: InputBuffer, time_s: float) -> np.ndarray:
        inputs = self._preprocessor.compute_inputs(time_s, buffer.signals, buffer.markers, buffer.baseline)
        predictions = self._model.predict(inputs)
        trial = get_current_phase(buffer.markers, time_s).trial
        if self._personalize and trial and trial.participant:
            predictions = self._update_personalizer(buffer, trial, time_s).adapt_predictions(predictions, trial)
        return self.metadata.format_output_row(inputs, predictions, trial)

    def _update_personalizer(self, buffer: InputBuffer, trial: TrialStartMarker, time_s: float) -> Personalizer:
        """Takeovers from before the monitor saw the participant come from raw/, and later ones from `buffer`."""
        if self._personalizer is None or trial.participant != self._participant:
            self._participant = trial.participant
            self._personalizer = Personalizer(self.metadata, self._model.predict, buffer.baseline)
            try:
                self._personalizer.add_runs(self._study.list_runs(trial.participant or ""), trial)
            except TakeoverError as error:
                logger.warning("Warning: earlier runs of %s are not used to personalise: %s", trial.participant, error)
        markers = [marker for marker in buffer.telemetry.markers if marker.time_s < time_s]
        if markers and markers[-1] is not self._latest_marker:
            self._latest_marker = markers[-1]
            for start, attempt_markers in split_attempts(markers):
                if start.participant == trial.participant:
                    self._personalizer.add_attempts(attempt_markers, buffer.signals)
        return self._personalizer


class Monitor:
    """Computes the published values: a network's, unless `model` names the forecast, and then any forecast's."""

    def __init__(self, study: Study, model: str, personalize: bool = True) -> None:
        self.buffer = InputBuffer(study)
        self.network = None if model == FORECAST_NAME else NetworkPredictor(study, model, personalize)
        self.forecast = None
        if model == FORECAST_NAME or has_forecast(study):
            self.forecast = load_forecast(study.models_directory / FORECAST_NAME)
        self.channels = (
            *(self.network.metadata.channels if self.network else ()),
            *(CHANNELS if self.forecast else ()),
        )

    def predict_row(self, time_s: float) -> list[float]:
        row = self.network.predict_row(self.buffer, time_s).tolist() if self.network else []
        return row + (self.buffer.telemetry.predict_row(self.forecast, time_s).tolist() if self.forecast else [])


def monitor_study(
    study: Study,
    model: str,
    settings: RecordingSettings,
    on_prediction: Callable[[dict[str, float]], None],
    stop_event: threading.Event,
    personalize: bool = True,
) -> None:
    """Publish the model's predictions at PREDICTIONS_HZ until `stop_event` is set.

    Args:
        on_prediction: Called with the latest prediction, by channel name, once per CALLBACK_INTERVAL_S.
    """
    if settings.monitor_host and not settings.rig_host:
        study.settings_file.raise_error(
            ("recording", "monitor_host"),
            "also set recording.rig_host to the rig's host name, so that the monitor reads no other rig's streams.",
        )
    monitor = Monitor(study, model, personalize)
    buffer = monitor.buffer
    if monitor.forecast:
        compile_features()
    received_items: queue.SimpleQueue[Samples | ClockOffset] = queue.SimpleQueue()
    spec = StreamSpec(PREDICTION_STREAM_NAME, "Predictions", monitor.channels, PREDICTION_RATE_HZ)
    next_tick = math.ceil(local_clock() * PREDICTION_RATE_HZ)
    last_callback_s = 0.0
    with (
        publish_stream(spec, over_lsl=settings.publishes_over_lsl) as outlet,
        open_sources(_list_input_streams(monitor, settings), received_items.put, PULL_INTERVAL_S),
    ):
        while not stop_event.is_set():
            while not received_items.empty():
                buffer.add_item(received_items.get())
            now_s = local_clock()
            next_tick = max(next_tick, math.ceil((now_s - MAX_PREDICTION_LAG_S) * PREDICTION_RATE_HZ))
            time_s = next_tick / PREDICTION_RATE_HZ
            if time_s > buffer.get_complete_until_s(now_s):
                stop_event.wait(IDLE_INTERVAL_S)
                continue
            row = monitor.predict_row(time_s)
            outlet.push_chunk([row], [time_s])
            next_tick += 1
            if now_s - last_callback_s > CALLBACK_INTERVAL_S:
                last_callback_s = now_s
                on_prediction(dict(zip(spec.channels, row, strict=True)))


def _list_input_streams(monitor: Monitor, settings: RecordingSettings) -> list[StreamSettings]:
    """Return the streams to subscribe to. A session republishes its serial devices and its virtual sensors."""
    rig_host = settings.rig_host if settings.monitor_host else None
    input_roles = monitor.network.metadata.shapes.keys() & list_input_roles() if monitor.network else set()
    streams = []
    for stream in settings.streams:
        if input_roles.isdisjoint(stream.role_names):
            continue
        update: dict[str, object] = {"hostname": stream.hostname or rig_host}
        if stream.serial:
            update = {"serial": None, "own_clock": False, "channels": [], "hostname": rig_host}
        streams.append(stream.model_copy(update=update))
    configured_roles = {role for stream in settings.streams for role in stream.role_names}
    for role in input_roles - configured_roles:
        streams.append(StreamSettings(name=f"takeover.{role}", role=role, hostname=rig_host))
    specs = (EGO, MARKERS, ACTORS) if monitor.forecast else (EGO, MARKERS)
    return [*streams, *(StreamSettings(name=spec.name, hostname=rig_host) for spec in specs)]

"""Loads a stored model from safetensors and JSON, without pickle."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load as parse_weights

from takeover.common.errors import TakeoverError
from takeover.labeling.run_recording import RunRecording
from takeover.models.baselines.classical import FittedEstimators
from takeover.models.data.dataset import Arrays, select_rows
from takeover.models.data.participant_baseline import read_participant_baseline
from takeover.models.data.preprocessing import read_recorded_signals
from takeover.models.inference.metadata import WEIGHTS_FILE, ModelMetadata, read_metadata, read_model_file
from takeover.models.inference.personalizer import Personalizer
from takeover.models.inference.staleness import BUILTIN_MODEL_NAMES, compute_plugin_digest
from takeover.models.networks.base import Network
from takeover.models.registry import get_model_spec
from takeover.models.training.estimator_storage import load_estimators
from takeover.models.training.loop import predict_arrays
from takeover.recording.phases import get_current_phase
from takeover.study.directory import Run, Study
from takeover.study.migrations import migrate_weight_key

PREDICTION_CHUNK_SIZE = 512  # Bounds the memory of the input windows.


@dataclass(frozen=True)
class SavedModel:
    metadata: ModelMetadata
    network: Network | FittedEstimators

    def predict(self, inputs: Arrays) -> Arrays:
        """Return each task's class probabilities or values, for inputs of shape (rows, *metadata.shapes[name])."""
        if isinstance(self.network, FittedEstimators):
            return self.network.predict(inputs)
        return predict_arrays(self.network, inputs)

    def predict_run(
        self, run_directory: str | Path, times_s: Sequence[float], *, personalise: bool = True
    ) -> pd.DataFrame:
        """Return what `takeover monitor` would publish during a recorded run, with one row per time.

        Args:
            run_directory: Such as my-study/raw/P01/run-001.
            times_s: Times on the recording's LSL clock.
            personalise: Adapt the predictions of TOT to the participant's earlier takeovers.
        """
        run = Run(Path(run_directory).resolve())
        study = Study(run.path.parents[2])
        baseline = read_participant_baseline(study, run.participant)
        recording = RunRecording(run.recording_path)
        signals = read_recorded_signals(recording)
        preprocessor = self.metadata.preprocessor
        personalizer = Personalizer(self.metadata, self._predict_example, baseline)
        if personalise:
            personalizer.add_runs(takewhile(lambda other: other.path != run.path, study.list_runs(run.participant)))
            personalizer.add_attempts(recording.markers, signals)
        rows = []
        for chunk_times_s in batched(times_s, PREDICTION_CHUNK_SIZE, strict=False):
            examples = [
                preprocessor.compute_inputs(time_s, signals, recording.markers, baseline) for time_s in chunk_times_s
            ]
            inputs = {name: np.array([example[name] for example in examples]) for name in preprocessor.input_names}
            predictions = self.predict(inputs)
            for index, example in enumerate(examples):
                trial = get_current_phase(recording.markers, chunk_times_s[index]).trial
                adapted = personalizer.adapt_predictions(select_rows(predictions, index), trial)
                rows.append(self.metadata.format_output_row(example, adapted, trial))
        return pd.DataFrame(rows, pd.Index(times_s, name="time_s"), self.metadata.channels)

    def _predict_example(self, inputs: Arrays) -> Arrays:
        return select_rows(self.predict({name: values[None] for name, values in inputs.items()}), 0)


def load(model_directory: str | Path) -> SavedModel:
    """Load the model in a directory such as my-study/models/must. For a plugin's model, this opens that study."""
    directory = Path(model_directory)
    metadata = read_metadata(directory)
    study_directory = (directory.resolve() if ".." in directory.parts else directory.absolute()).parent.parent
    if metadata.model not in BUILTIN_MODEL_NAMES and (study_directory / "study.yaml").is_file():
        Study(study_directory)  # Loads its plugins. The active ones may be older, or another study's.
    if metadata.is_estimator:
        return SavedModel(metadata, load_estimators(directory, metadata))
    spec = get_model_spec(metadata.model)
    if spec.create_network is None:
        raise TakeoverError(f"{directory} holds a network, but its plugin now defines an estimator. Train it again.")
    if metadata.plugin_digest not in (None, compute_plugin_digest(metadata.model)):
        raise TakeoverError(
            f"{directory}: the plugin that defines {metadata.model} has changed since training, so these weights may "
            f"predict something else. Restore it, or run `takeover train --model {metadata.model}`."
        )
    with torch.random.fork_rng(devices=[]):  # Initializing the parameters draws random numbers.
        network = spec.create_network(metadata.preset, metadata.dataset_schema)
    current_keys = network.state_dict().keys()
    weights = {
        key if key in current_keys else migrate_weight_key(key): tensor
        for key, tensor in read_model_file(directory / WEIGHTS_FILE, parse_weights).items()
    }
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise TakeoverError(
            f"{directory / WEIGHTS_FILE} does not match the network that {metadata.model} now defines. Train it again."
        ) from error
    return SavedModel(metadata, network.eval())

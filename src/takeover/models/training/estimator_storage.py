"""Stores a plugin's estimators without pickle: as their training features, to which loading fits them again.

A pickle would run arbitrary code when it is loaded, and would stop loading after an upgrade of its library.
"""

from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load

from takeover.common.errors import TakeoverError
from takeover.models.baselines.classical import FittedEstimators
from takeover.models.data.dataset import Arrays, DatasetSchema, select_rows
from takeover.models.inference.metadata import WEIGHTS_FILE, ModelMetadata, read_model_file
from takeover.models.registry import get_model_spec
from takeover.models.training.plugin_estimator import PluginEstimator

REFERENCE_ROW_COUNT = 256  # Training rows whose stored predictions a loaded model must reproduce.
PREDICTION_TOLERANCE = 1e-3  # Relative and absolute.


def fit_plugin_estimators(
    model: str, schema: DatasetSchema, features: Arrays, labels: Arrays, seed: int
) -> FittedEstimators:
    """Fit the estimators of the model named `model` to the result of `extract_training_features`."""
    create_estimator = get_model_spec(model).create_estimator
    if create_estimator is None:
        raise TakeoverError(f"The plugin's model {model} is now a network. Run `takeover train --model {model}`.")
    return FittedEstimators(partial(PluginEstimator, create_estimator), schema, features, labels, seed)


def serialize_estimators(estimators: FittedEstimators, features: Arrays, labels: Arrays) -> Arrays:
    """Return the contents of weights.safetensors for `estimators`, which were fitted to `features` and `labels`."""
    groups = {"features": features, "labels": labels, "predictions": _predict_reference_rows(estimators, features)}
    return {f"{group}.{name}": values for group, arrays in groups.items() for name, values in arrays.items()}


def load_estimators(directory: Path, metadata: ModelMetadata) -> FittedEstimators:
    """Fit the stored model again, and raise TakeoverError unless it predicts what it did when it was trained."""
    groups: dict[str, Arrays] = {}
    for key, values in read_model_file(directory / WEIGHTS_FILE, load).items():
        group, _, name = key.partition(".")
        groups.setdefault(group, {})[name] = values
    schema = metadata.dataset_schema
    estimators = fit_plugin_estimators(metadata.model, schema, groups["features"], groups["labels"], metadata.seed)
    for name, values in _predict_reference_rows(estimators, groups["features"]).items():
        if not np.allclose(values, groups["predictions"][name], PREDICTION_TOLERANCE, PREDICTION_TOLERANCE):
            raise TakeoverError(
                f"{directory}: the estimator of {name} no longer predicts what it did in training. Its plugin or its "
                f"library has changed, or it ignores `seed`. Run `takeover train --model {metadata.model}`."
            )
    return estimators


def _predict_reference_rows(estimators: FittedEstimators, features: Arrays) -> Arrays:
    step = 1 + len(next(iter(features.values()))) // REFERENCE_ROW_COUNT
    return estimators.predict_features(select_rows(features, slice(None, None, step)))

"""Cross-validates a model or baseline on plain arrays or a feature table, without a study."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import ValidationError

from takeover.common.errors import TakeoverError
from takeover.models.data.dataset import Dataset, Task
from takeover.models.data.feature_table import encode_feature_table
from takeover.models.data.splits import split_by_lab, split_by_participant
from takeover.models.evaluation.results import CrossValidationResult, check_finite_predictions
from takeover.models.presets import Hyperparameters
from takeover.models.registry import check_choice, get_preset, is_signal_classifier
from takeover.models.training.config import TrainingConfig
from takeover.models.training.fold import FoldJob
from takeover.models.training.job_runner import run_jobs
from takeover.signals.causal_filter import RATE_HZ

TASK_NAME = "label"
TABLE_INPUT_NAME = "features"
INDEX_COLUMN_NAME = "Unnamed: 0"  # What pandas calls a first column without a header, with ".1" if saved twice.
REDUNDANT_ZEROS_PATTERN = r"(?<![\d.])0+(?=\d)|\.0$"  # As in "P01" and "1.0".
NUMBER_PATTERN = r"-?\d+([.,]\d+)?"  # Also with a decimal comma.
RESERVED_INPUT_NAMES = ("scenario", "phase", "hrv", "survey")
MAX_CLASS_COUNT = 100
MAX_SPARSE_CLASS_COUNT = 20  # More suggest a continuous target, if they are numbers or have under two rows each.
MIN_SAMPLE_COUNT = 8
MIN_FEATURE_EXPONENT = -10  # of 2. A column whose values are all smaller is scaled up.
MAX_VALUE_COUNT = 2_000_000_000

logger = logging.getLogger(__name__)


def cross_validate(
    model: str,
    signals: Mapping[str, ArrayLike] | pd.DataFrame | np.ndarray,
    labels: ArrayLike,
    participants: ArrayLike,
    *,
    rate_hz: float | None = None,
    continuous: bool | None = None,
    folds: int = 5,
    labs: ArrayLike | None = None,
    seed: int = 0,
    preset: str = "default",
    **overrides: Any,
) -> pd.DataFrame:
    """Predict each row's label with a model that was trained without that row's participant.

    Args:
        model: The name of a model, or of a baseline that learns from the inputs.
        signals: Arrays of shape (windows, samples, channels) or (windows, samples) by name, such as imu or ppg. Or a
            feature table: a DataFrame, or an array of shape (rows, features). A missing value is NaN. With a
            DataFrame, `labels`, `participants` and `labs` may name its columns, which are then not features.
        labels: Each row's class or value. A row with a missing label is predicted, but not trained on.
        participants: Each row's participant.
        rate_hz: The sample rate of all signals. A feature table needs none.
        continuous: Whether `labels` are values instead of classes. By default they are if any has a fractional part.
        folds: The number of groups of participants.
        labs: Each row's lab. If given, each fold leaves out one lab, and `folds` is ignored.
        preset: short, default or paper.
        **overrides: Fields of `Hyperparameters` that replace the preset's.

    Returns:
        One row per input row, in order, with `participant`, `label`, `fold` and `prediction`. For classes it also has
        each class's `p_CLASS`, and for values the 90% interval `prediction_from` and `prediction_to`.
    """
    index = None
    if isinstance(signals, pd.DataFrame):
        index = signals.index
        if isinstance(labels, pd.Series) and isinstance(labels.name, str) and labels.name in signals:
            raise TakeoverError(  # Such as np.log(table["rt"]), or table["rt"] > 2.
                f"labels derives from the column {labels.name!r}, which is still a feature. Drop that column, or "
                "rename labels if it is no leak."
            )
        signals, (labels, participants, labs) = _extract_columns(
            signals.rename(columns=str), labels=labels, participants=participants, labs=labs
        )
    labels = _parse_labels(_clean_values("labels", labels), continuous)
    participants = _clean_values("participants", participants)
    dataset, classes = build_array_dataset(signals, labels, participants, rate_hz, continuous)
    if folds < 2:
        raise TakeoverError(f"folds must be 2 or more, got {folds}.")
    hyperparameters = _apply_overrides(get_preset(model, preset), list(dataset.inputs), overrides)
    if is_signal_classifier(model) and not (len(classes) and dataset.schema.signals):
        raise TakeoverError(
            f"{model} only classifies signals. For a feature table or continuous labels, use gradient_boosting or must."
        )
    config = TrainingConfig(learner=model, hyperparameters=hyperparameters, seed=seed)
    if labs is None:
        splits = split_by_participant(dataset, folds, seed)
    else:
        labs = _clean_values("labs", labs)
        _check_one_per_window("labs", labs, len(dataset.index))
        dataset.index["lab"] = labs.astype(str)
        splits = split_by_lab(dataset)
        if shared_count := (dataset.index.groupby("participant")["lab"].nunique() > 1).sum():
            logger.warning(
                "Warning: %d name(s) in participants occur in several labs. If they are the same people, "
                "each is tested with a model that was trained on them.",
                shared_count,
            )
    # A participant without labels must not be selected for validation.
    splits = [
        split._replace(train_indices=split.train_indices[pd.notna(labels)[split.train_indices]]) for split in splits
    ]
    if not all(len(split.train_indices) for split in splits):
        raise TakeoverError("labels are missing for all training participants of a fold. Label more participants.")

    jobs = [FoldJob(config, split) for split in splits]
    result = CrossValidationResult(splits, run_jobs(dataset, jobs, f"Training {model}"))
    predictions = result.get_predictions(dataset, TASK_NAME).select_rows(np.argsort(result.test_indices))
    values = predictions.values
    check_finite_predictions(dataset, model, result)
    columns = {"participant": np.asarray(participants), "label": np.asarray(labels), "fold": predictions.folds}
    if len(classes):
        columns["prediction"] = classes[values.argmax(axis=1)]
        columns |= {f"p_{name}": column for name, column in zip(classes, values.T, strict=True)}
    else:
        columns["prediction"] = values[:, 0]
        columns["prediction_from"] = (values - predictions.half_widths)[:, 0]
        columns["prediction_to"] = (values + predictions.half_widths)[:, 0]
    return pd.DataFrame(columns, index)


def build_array_dataset(
    signals: Mapping[str, ArrayLike] | pd.DataFrame | np.ndarray,
    labels: ArrayLike,
    participants: ArrayLike,
    rate_hz: float | None,
    continuous: bool | None = None,
) -> tuple[Dataset, np.ndarray]:
    """Return a dataset with the task `label`, and any sorted classes. Text must have passed `_clean_values`."""
    labels = np.asarray(labels)
    participants = np.asarray(participants)
    if labels.ndim != 1:
        raise TakeoverError(f"labels must have shape (windows,), got {labels.shape}.")
    _check_one_per_window("participants", participants, len(labels))
    if len(set(participants)) < 2:
        raise TakeoverError(f"participants must have 2 or more distinct values, got {len(set(participants))}.")
    targets, classes = _encode_labels(labels, continuous)
    if isinstance(signals, Mapping):
        if not (rate_hz and rate_hz > 0):
            raise TakeoverError(f"rate_hz must be positive, got {rate_hz}.")
        inputs = _convert_signals(signals, len(labels))
    else:
        inputs = {TABLE_INPUT_NAME: _convert_table(signals, labels)}
    dataset = Dataset(
        index=pd.DataFrame({"participant": participants.astype(str)}),
        inputs=inputs,
        labels={TASK_NAME: targets.astype(np.float32)[:, None]},
        tasks={TASK_NAME: Task(classes=tuple(map(str, classes)), is_signed=not len(classes))},
        rate_hz=rate_hz or RATE_HZ,
    )
    return dataset, classes


def _extract_columns(table: pd.DataFrame, **arguments: Any) -> tuple[pd.DataFrame, list[Any]]:
    """Replace each argument that names a column with that column. Return the other columns, and the arguments."""
    column_names = []
    for parameter, value in arguments.items():
        if isinstance(value, str):
            check_choice("column", value, list(table.columns))
            column_names.append(value)
            arguments[parameter] = table[value]
        elif isinstance(value, pd.Series) and _is_reordered(value.index, table.index):
            raise TakeoverError(f"{parameter} has the table's index in another order. Pass {parameter}[table.index].")
    return table.drop(columns=column_names), list(arguments.values())


def _clean_values(parameter: str, values: ArrayLike) -> np.ndarray:
    """Return `_strip_text(values)`, unless a name has two spellings: "p1" must not be a participant beside "P01"."""
    array = _strip_text(values)
    if array.dtype.kind == "O" and array.ndim == 1:
        names = pd.Series(array).dropna().drop_duplicates().astype(str)
        keys = names.str.casefold().str.replace(REDUNDANT_ZEROS_PATTERN, "", regex=True)
        if variants := sorted(names[keys.duplicated(keep=False)]):
            raise TakeoverError(
                f"{parameter} has values that differ only in case or in zeros: {variants}. Use one spelling of each."
            )
    return array


def _strip_text(values: ArrayLike) -> np.ndarray:
    """If any value is text, return each as stripped text, and None for a blank or missing one."""
    array = np.asarray(values)
    if array.dtype.kind not in "OU" or array.ndim != 1 or not any(isinstance(value, str) for value in array):
        return array
    objects = np.asarray(values, object)  # In `array`, NaN in a list of text has become "nan".
    return np.array([None if pd.isna(value) else str(value).strip() or None for value in objects], object)


def _parse_labels(labels: np.ndarray, continuous: bool | None) -> np.ndarray:
    """Convert text to numbers if it holds a continuous target. One blank cell makes pandas read a column as text."""
    if labels.dtype.kind != "O" or labels.ndim != 1 or continuous is False:
        return labels
    text = pd.Series(labels)
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    invalid_values = text[numbers.isna()].dropna()
    if invalid_values.empty:
        return numbers.to_numpy() if continuous or (numbers % 1 > 0).any() else labels
    if continuous or text.dropna().astype(str).str.fullmatch(NUMBER_PATTERN).mean() > 0.5:
        raise TakeoverError(
            f"Continuous labels must be numbers, but labels has {invalid_values.iloc[0]!r} at position "
            f"{invalid_values.index[0]}. Replace it with a number or NaN, or pass continuous=False for classes."
        )
    return labels


def _is_reordered(first: pd.Index, second: pd.Index) -> bool:
    return not first.equals(second) and set(first) == set(second)


def _encode_labels(labels: np.ndarray, continuous: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's value or class index, with NaN if it is missing, and the classes. Values have no classes."""
    present_labels = pd.Series(labels).dropna().infer_objects()
    may_be_values = continuous is None and present_labels.dtype.kind in "iuf"
    if infinite_count := present_labels.isin([-np.inf, np.inf]).sum():
        raise TakeoverError(f"labels has {infinite_count} infinite value(s). Cap them, or use NaN.")
    if continuous is None:
        continuous = present_labels.dtype.kind == "f" and bool((present_labels % 1 > 0).any())
    if continuous:
        return pd.to_numeric(pd.Series(labels)).to_numpy(float, na_value=np.nan), np.array([])
    class_indices, classes = pd.factorize(labels, sort=True)
    max_class_count = min(MAX_CLASS_COUNT, max(MAX_SPARSE_CLASS_COUNT, len(present_labels) // 2))
    if may_be_values:
        max_class_count = MAX_SPARSE_CLASS_COUNT
    if len(classes) < 2:
        raise TakeoverError(f"labels must have 2 to {MAX_CLASS_COUNT} distinct values, got {len(classes)}.")
    if len(classes) > max_class_count:
        raise TakeoverError(
            f"labels has {len(classes)} distinct values in {len(present_labels)} rows, and at most {max_class_count} "
            "can be classes. If they are measurements, pass continuous=True."
            + (" If they are classes, pass continuous=False." if may_be_values else "")
        )
    return np.where(class_indices < 0, np.nan, class_indices), np.asarray(classes)


def _convert_table(features: pd.DataFrame | np.ndarray, labels: np.ndarray) -> np.ndarray:
    if np.ndim(features) != 2 or len(features) != len(labels):
        raise TakeoverError(
            f"A feature table must have shape ({len(labels)}, features), got {np.shape(features)}. "
            "Pass signals by name, as in {'imu': windows}."
        )
    table = pd.DataFrame(features)
    is_labeled = pd.notna(labels)
    for name, column in table.items():
        if str(name).startswith(INDEX_COLUMN_NAME) and column.notna().any():
            raise TakeoverError(
                f"The column {name!r} is a saved row index, which can reveal the label. Drop it, or read the file "
                "with index_col=0."
            )
        values = _strip_text(column)[is_labeled]
        if len(values) and pd.notna(values).all() and values.tolist() == labels[is_labeled].tolist():
            raise TakeoverError(f"The column {name!r} equals labels. Drop it, or pass its name as labels.")
    values = encode_feature_table(table)
    # A network treats a column with a tiny SD as constant, as it would a power in V². This only changes the unit.
    _, exponents = np.frexp(np.fmax.reduce(np.abs(values), initial=0.0))
    return np.asarray(np.ldexp(values, np.where(exponents < MIN_FEATURE_EXPONENT, -exponents, 0)))


def _convert_signals(signals: Mapping[str, ArrayLike], window_count: int) -> dict[str, np.ndarray]:
    inputs = {name: _convert_signal(name, np.asarray(values), window_count) for name, values in signals.items()}
    sample_counts = {name: values.shape[1] for name, values in inputs.items()}
    if len(set(sample_counts.values())) != 1:
        raise TakeoverError(f"signals must hold one or more arrays with the same sample count, got {sample_counts}.")
    return inputs


def _apply_overrides(preset: Hyperparameters, signal_names: list[str], overrides: dict[str, Any]) -> Hyperparameters:
    """Unless overridden, MUST's emotion expert gets every signal that its behaviour expert does not."""
    for name in overrides:
        check_choice("hyperparameter", name, list(Hyperparameters.model_fields))
    emotion_inputs = [name for name in signal_names if name not in preset.behaviour_inputs]
    try:
        return preset.with_overrides(**{"emotion_inputs": emotion_inputs} | overrides)
    except ValidationError as error:
        details = error.errors()[0]
        raise TakeoverError(f"{details['loc'][0]}: {details['msg']}, got {details['input']!r}.") from None


def _check_one_per_window(parameter: str, values: np.ndarray, window_count: int) -> None:
    if np.shape(values) != (window_count,):
        raise TakeoverError(f"{parameter} must have shape ({window_count},), as labels has, got {np.shape(values)}.")
    if missing_count := pd.isna(values).sum():
        raise TakeoverError(f"{parameter} has {missing_count} missing value(s). Give one per window.")


def _convert_signal(name: str, values: np.ndarray, window_count: int) -> np.ndarray:
    """Return float32 of shape (windows, samples, channels), with NaN for each infinite value."""
    if not name.isidentifier() or name in RESERVED_INPUT_NAMES:
        raise TakeoverError(f"{name!r} cannot be a key of signals. Use an identifier such as imu, ppg or ecg.")
    if values.ndim not in (2, 3) or len(values) != window_count:
        raise TakeoverError(
            f"signals[{name!r}] must have shape ({window_count}, samples, channels), got {values.shape}."
        )
    if values.shape[1] < MIN_SAMPLE_COUNT:
        raise TakeoverError(f"signals[{name!r}] must have {MIN_SAMPLE_COUNT} or more samples, got {values.shape[1]}.")
    if values.size > MAX_VALUE_COUNT:
        raise TakeoverError(f"signals[{name!r}] must have at most {MAX_VALUE_COUNT:,} values, got {values.size:,}.")
    return np.where(np.isfinite(values), values, np.nan).astype(np.float32).reshape(*values.shape[:2], -1)

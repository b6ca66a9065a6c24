"""Cross-validates the forecast beside its baselines, fits it to all participants, and stores it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from takeover.common.atomic_files import write_atomically
from takeover.common.errors import TakeoverError
from takeover.common.memory import release_free_memory
from takeover.common.progress import track_progress
from takeover.labeling.labels import Labels
from takeover.models.data.dataset import Task
from takeover.models.data.splits import create_group_masks
from takeover.models.evaluation.metrics import OutOfFoldPredictions, compute_scores
from takeover.models.forecast import MODEL_NAME
from takeover.models.forecast.dataset import ForecastDataset, build_forecast_dataset
from takeover.models.forecast.features import HORIZONS_S
from takeover.models.forecast.fitting import fit_forecast_model, predict_baselines
from takeover.models.forecast.model import Forecast
from takeover.models.forecast.stored import MODEL_FILE, ForecastMetadata, compute_label_digests
from takeover.models.inference.metadata import SETTINGS_FILE
from takeover.study.directory import FORMAT_VERSION, Study
from takeover.study.table_writer import write_table

METRICS_FILE = "metrics.csv"
PREDICTIONS_FILE = "predictions.parquet"
MIN_PARTICIPANT_COUNT = 3
ROUNDING_TOLERANCE_S = 1e-9  # A bound often equals the label, at the cap.
ACT_TASK = Task(size=len(HORIZONS_S))
RECOVERY_TASK = Task(classes=("smooth", "unstable"))
RECOVERY_METRICS = ("auc", "log_loss", "calibration_error")
# Later, an oscillation has often been observed already, so these times since the takeover are also scored alone.
EARLY_TIMES_S = (0.5, 1.0, 2.0)


class NoForecastDataError(TakeoverError):
    """The study has too few takeovers with vehicle data."""


def train_forecast(study: Study, labels: Labels, fold_count: int) -> pd.DataFrame:
    """Write the model, its scores and its out-of-fold forecasts to models/forecast. Return the rows of metrics.csv."""
    dataset = build_forecast_dataset(study, labels)
    release_free_memory()
    participants = [] if dataset is None else sorted(set(dataset.participants))
    if dataset is None or len(participants) < MIN_PARTICIPANT_COUNT:
        raise NoForecastDataError(
            f"{study.raw_directory} has takeovers with vehicle data of {len(participants)} participant(s). "
            f"The forecast takes {MIN_PARTICIPANT_COUNT} or more: record more first."
        )
    model = fit_forecast_model(dataset, study.seed)
    if not (model.act_trees or model.recovery_trees):
        raise NoForecastDataError(
            f"{study.raw_directory} has no ACT without lane centring, and not both smooth and unstable recoveries, "
            "so the forecast has nothing to learn. Record trials with a hazard and without lane centring."
        )
    test_masks = create_group_masks(dataset.participants, fold_count, study.seed)
    folds = np.argmax(test_masks, axis=0) + 1
    forecasts = cross_validate_forecast(dataset, test_masks, study.seed)
    is_synthetic = bool(labels.events["synthetic"].all())
    scores = score_forecasts(dataset, forecasts, folds).round(6).assign(synthetic=is_synthetic)
    metadata = ForecastMetadata(
        format_version=FORMAT_VERSION,
        synthetic=is_synthetic,
        seed=study.seed,
        fold_count=fold_count,
        participants=participants,
        folds=[sorted(set(dataset.participants[mask])) for mask in test_masks],
        label_digests=compute_label_digests(labels),
    )
    directory = study.models_directory / MODEL_NAME
    for path in directory.glob("[!.]*.*"):  # settings.json is written last, so that no mix of two models is loadable.
        path.unlink()
    write_table(scores, directory / METRICS_FILE)
    write_table(_build_prediction_table(dataset, forecasts, folds), directory / PREDICTIONS_FILE)
    for file_name, content in ((MODEL_FILE, model), (SETTINGS_FILE, metadata)):
        with write_atomically(directory / file_name) as path:
            path.write_text(content.model_dump_json(indent=1), encoding="utf-8")
    return scores


def cross_validate_forecast(
    dataset: ForecastDataset, test_masks: Sequence[np.ndarray], seed: int
) -> dict[str, Forecast]:
    """Return each learner's forecast of the rows in `test_masks`, each from the rows outside its mask."""
    results: dict[str, Forecast] = {}
    for mask in track_progress(test_masks, "Training the forecast"):
        training, test = (dataset.select_rows(np.flatnonzero(rows)) for rows in (~mask, mask))
        forecast = fit_forecast_model(training, seed).predict(test.features, test.index["scenario"])
        for learner, fold_result in ({MODEL_NAME: forecast} | predict_baselines(training, test)).items():
            if learner not in results:
                results[learner] = Forecast._make(np.full((len(mask), *part.shape[1:]), np.nan) for part in fold_result)
            for values, fold_values in zip(results[learner], fold_result, strict=True):
                values[mask] = fold_values
    return results


def score_forecasts(dataset: ForecastDataset, forecasts: dict[str, Forecast], folds: np.ndarray) -> pd.DataFrame:
    """Return a row per learner, task and metric. Every learner is scored on the rows that the model has forecast."""
    reference = forecasts[MODEL_NAME]
    act_s = np.where(np.isfinite(reference.act_s), dataset.act_s, np.nan)
    unstable = np.where(np.isfinite(reference.p_unstable), dataset.unstable, np.nan)
    rows = []
    for learner, forecast in forecasts.items():
        # The metrics take a symmetric interval, so coverage is scored around the interval's centre.
        centres_s = (forecast.low_s + forecast.high_s) / 2
        half_widths_s = (forecast.high_s - forecast.low_s) / 2 + ROUNDING_TOLERANCE_S
        for metric, values_s in (("rmse", forecast.act_s), ("coverage", centres_s)):
            predictions = OutOfFoldPredictions(dataset.participants, act_s, values_s, half_widths_s, folds)
            scores = compute_scores(ACT_TASK, [predictions])
            rows += [{"model": learner, "task": "act", **score} for score in scores if score["metric"] == metric]
        probabilities = np.column_stack([1 - forecast.p_unstable, forecast.p_unstable])
        predictions = OutOfFoldPredictions(dataset.participants, unstable[:, None], probabilities, folds=folds)
        for task, mask in _iter_recovery_masks(dataset):
            scores = compute_scores(RECOVERY_TASK, [predictions.select_rows(mask)])
            rows += [
                {"model": learner, "task": task, **score} for score in scores if score["metric"] in RECOVERY_METRICS
            ]
    return pd.DataFrame(rows, columns=["model", "task", "metric", "value", "ci_low", "ci_high", "n"])


def _iter_recovery_masks(dataset: ForecastDataset) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the rows of each task: all forecasts, and each trial's last within each of EARLY_TIMES_S."""
    manual_s = dataset.features["manual_s"]
    yield "unstable", np.ones(len(manual_s), bool)
    for time_s in EARLY_TIMES_S:
        is_early = (manual_s > 0) & (manual_s <= time_s)
        mask = is_early.copy()
        mask[is_early] = ~dataset.index[is_early].duplicated(["participant", "trial"], keep="last")
        yield f"unstable_at_{time_s:g}_s", mask


def _build_prediction_table(dataset: ForecastDataset, forecasts: dict[str, Forecast], folds: np.ndarray) -> pa.Table:
    """Return a row per forecast. The columns of ACT hold an array, with a value per horizon."""
    forecast = forecasts[MODEL_NAME]
    trajectories_s = {"act_s": dataset.act_s, "low_s": forecast.low_s, "high_s": forecast.high_s}
    trajectories_s |= {f"{learner}_s": result.act_s for learner, result in forecasts.items() if learner != "base_rate"}
    scalars = dataset.index.assign(
        fold=folds,
        since_tor_s=dataset.features["since_tor_s"],
        manual_s=dataset.features["manual_s"],
        unstable=dataset.unstable,
        p_unstable=forecast.p_unstable,
    )
    table = pa.Table.from_pandas(scalars, preserve_index=False)
    offsets = np.arange(len(scalars) + 1) * len(HORIZONS_S)
    for name, values in trajectories_s.items():
        table = table.append_column(name, pa.ListArray.from_arrays(offsets, values.astype(np.float32).ravel()))
    return table

"""Combines the results of a learner's folds into tables of predictions and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from takeover.common.errors import TakeoverError
from takeover.models.data.dataset import Arrays, Dataset
from takeover.models.data.splits import Split
from takeover.models.evaluation.metrics import OutOfFoldPredictions, compute_scores
from takeover.models.registry import MODELS
from takeover.models.training.fold import FoldResult

SCORE_COLUMNS = ["model", "task", "metric", "value", "ci_low", "ci_high", "n"]


class CrossValidationResult(NamedTuple):
    """The results of one learner with one seed, on every fold."""

    splits: Sequence[Split]
    fold_results: Sequence[FoldResult]

    @property
    def test_indices(self) -> np.ndarray:
        """The dataset's rows, in the order of the predictions."""
        return np.concatenate([split.test_indices for split in self.splits])

    @property
    def fold_numbers(self) -> np.ndarray:
        """Each prediction's fold, counted from 1."""
        return np.repeat(np.arange(1, len(self.splits) + 1), [len(split.test_indices) for split in self.splits])

    def get_predictions(self, dataset: Dataset, task_name: str) -> OutOfFoldPredictions:
        """Return the task's predictions, which are NaN in a fold that has none."""

        def concatenate_folds(fold_arrays: list[Arrays], column_count: int) -> np.ndarray:
            return np.concatenate(
                [
                    np.full((len(split.test_indices), column_count), arrays.get(task_name, np.nan), float)
                    for split, arrays in zip(self.splits, fold_arrays, strict=True)
                ]
            )

        task = dataset.tasks[task_name]
        return OutOfFoldPredictions(
            participants=dataset.participants[self.test_indices],
            labels=concatenate_folds([result.labels for result in self.fold_results], task.size),
            values=concatenate_folds([result.predictions for result in self.fold_results], task.output_size),
            half_widths=concatenate_folds([result.half_widths for result in self.fold_results], task.size),
            folds=self.fold_numbers,
        )

    def select_corruption(self, name: str) -> CrossValidationResult:
        """Return the result whose predictions are those made under the named corruption."""
        fold_results = [
            replace(result, predictions=result.corrupted_predictions.get(name, {})) for result in self.fold_results
        ]
        return self._replace(fold_results=fold_results)


def check_finite_predictions(dataset: Dataset, learner: str, result: CrossValidationResult) -> None:
    """Raise TakeoverError for a row without a prediction, which a score would omit, if its task had training labels."""
    for split, fold_result in zip(result.splits, result.fold_results, strict=True):
        for task_name, values in fold_result.predictions.items():
            missing_count = np.isnan(values).all(axis=1).sum()
            if missing_count and np.isfinite(dataset.labels[task_name][split.train_indices]).any():
                raise TakeoverError(
                    f"{learner} predicted NaN for {task_name} in {missing_count} of a fold's {len(values)} rows. "
                    "Lower its learning_rate, or check that its code handles constant and missing signals."
                )


def build_score_table(
    dataset: Dataset, results: Mapping[str, Sequence[CrossValidationResult]], reference: str | None = None
) -> pd.DataFrame:
    """Return one row per task, learner and metric.

    Args:
        results: Each learner's results, one per seed.
        reference: The key in `results` that the others are tested against.
    """
    for learner in results.keys() & MODELS:  # A baseline such as constant_velocity may lack its input.
        for result in results[learner]:
            check_finite_predictions(dataset, learner, result)
    rows = []
    for task_name, task in dataset.tasks.items():
        runs = {
            learner: [result.get_predictions(dataset, task_name) for result in seed_results]
            for learner, seed_results in results.items()
        }
        for learner in results:
            reference_runs = [] if reference is None or reference == learner else runs[reference]
            for score in compute_scores(task, runs[learner], reference_runs):
                rows.append({"model": learner, "task": task_name, **score})
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=SCORE_COLUMNS)


def build_prediction_table(dataset: Dataset, results: Mapping[str, CrossValidationResult]) -> pd.DataFrame:
    """Return one row per learner, task and labelled example. `label`, `prediction` and `margin` hold arrays."""
    tables = []
    for learner, result in results.items():
        for task_name in dataset.tasks:
            predictions = result.get_predictions(dataset, task_name)
            assert predictions.half_widths is not None
            table = dataset.index.iloc[result.test_indices].assign(
                fold=predictions.folds,
                model=learner,
                task=task_name,
                label=list(predictions.labels),
                prediction=list(predictions.values),
                margin=list(predictions.half_widths),
            )
            tables.append(table[predictions.scorable_mask])
    return pd.concat(tables, ignore_index=True)

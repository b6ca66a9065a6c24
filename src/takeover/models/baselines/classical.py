"""Classical baselines: one scikit-learn estimator per task, on hand-crafted features."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import get_tags

from takeover.common.errors import TakeoverError
from takeover.models.data.dataset import Arrays, DatasetSchema, Task
from takeover.models.data.features import extract_features
from takeover.models.data.imu import IMU_INPUTS, get_mirror_signs

EstimatorFactory = Callable[[Task, int], Any]  # Returns an unfitted estimator for a task and a seed.
MIRRORED_PREFIX = "mirrored_"


def create_gradient_boosting(task: Task, seed: int) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    estimator_class = LGBMClassifier if task.classes else LGBMRegressor
    return estimator_class(
        n_estimators=80,
        learning_rate=0.06,
        num_leaves=8,
        min_child_samples=10,
        colsample_bytree=0.5,
        max_bin=31,
        reg_lambda=5.0,
        random_state=seed,
        n_jobs=1,
        verbose=-1,
    )


def create_extra_trees(task: Task, seed: int) -> Any:
    if task.classes:
        return ExtraTreesClassifier(n_estimators=200, random_state=seed)
    return ExtraTreesRegressor(n_estimators=100, min_samples_leaf=5, max_features=0.5, random_state=seed)


def create_logistic_regression(task: Task, seed: int) -> Any:
    _check_classes("logistic_regression", task)
    return _create_scaled_pipeline(LogisticRegression(alpha=10.0, max_iter=500))


def create_svm(task: Task, seed: int) -> Any:
    """Return an RBF SVM with Platt scaling. The Nyström approximation keeps its time linear in the row count."""
    _check_classes("svm", task)
    return _create_scaled_pipeline(
        Nystroem(n_components=300, random_state=seed),
        _TwoFoldCalibration(LinearSVC(random_state=seed), cv=2, ensemble=False),
    )


class _TwoFoldCalibration(CalibratedClassifierCV):
    """Repeats the row of a class that has only one, since each fold needs a row of every class."""

    def fit(self, design: np.ndarray, targets: np.ndarray) -> Any:
        repeat_counts = 1 + (np.bincount(targets)[targets] == 1)
        return super().fit(design.repeat(repeat_counts, axis=0), targets.repeat(repeat_counts))


def create_random_forest(task: Task, seed: int) -> Any:
    estimator_class = RandomForestClassifier if task.classes else RandomForestRegressor
    return estimator_class(n_estimators=100, min_samples_leaf=3, max_features="sqrt", random_state=seed)


def _check_classes(learner: str, task: Task) -> None:
    if not task.classes:
        raise TakeoverError(f"{learner} only classifies. For continuous labels, use gradient_boosting or extra_trees.")


def _create_scaled_pipeline(*steps: Any) -> Any:
    return make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), *steps)


class FittedEstimators:
    """An estimator for each task that has a label in the training data.

    For a task that rests on the IMU, each window is also trained on as the other wrist would record it.
    `features` is the result of `extract_training_features`.
    """

    def __init__(
        self, create_estimator: EstimatorFactory, schema: DatasetSchema, features: Arrays, labels: Arrays, seed: int
    ) -> None:
        self._schema = schema
        self._estimators = {}
        mirrored_features = {name: features.get(MIRRORED_PREFIX + name, features[name]) for name in schema.shapes}
        for name, task in schema.tasks.items():
            labeled_mask = np.isfinite(labels[name]).any(axis=1)
            if not labeled_mask.any():
                continue
            targets = labels[name][labeled_mask]
            if _is_learnable(task, targets[np.isfinite(targets)]):
                estimator = create_estimator(task, seed)
            else:  # Omitting the fold instead would inflate the score.
                estimator = DummyClassifier() if task.classes else DummyRegressor()
            design = self._create_design_matrix(features, task)[labeled_mask]
            if "imu" in features and task.rests_on in ((), (("imu",),)):
                design = np.vstack([design, self._create_design_matrix(mirrored_features, task)[labeled_mask]])
                targets = np.vstack([targets, targets])
            self._estimators[name] = _fit_estimator(estimator, task, design, targets)

    def predict(self, inputs: Arrays) -> Arrays:
        """Return each task's class probabilities or values, shape (rows, task.output_size)."""
        return self.predict_features(extract_features(inputs, self._schema))

    def predict_features(self, features: Arrays) -> Arrays:
        """Like `predict`, for the result of `extract_features`."""
        predictions = {}
        for name, estimator in self._estimators.items():
            task = self._schema.tasks[name]
            design = self._create_design_matrix(features, task)
            if _needs_row_per_step(estimator, task):
                design = _repeat_for_steps(design, task.size)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "X does not have valid feature names")  # LightGBM generates names.
                if task.classes:
                    predictions[name] = np.zeros((len(design), task.output_size))
                    predictions[name][:, estimator.classes_] = estimator.predict_proba(design)
                else:
                    predictions[name] = estimator.predict(design).reshape(-1, task.size).clip(*task.bounds)
        return predictions

    def _create_design_matrix(self, features: Arrays, task: Task) -> np.ndarray:
        """Return shape (windows, features)."""
        names = [name for name in self._schema.shapes if name not in task.hidden_inputs]
        names.sort(key=lambda name: name == "scenario")  # Last, so that the other columns are the same for every task.
        return np.column_stack([features[name] for name in names])


def extract_training_features(inputs: Arrays, schema: DatasetSchema) -> Arrays:
    """Return each input's features, and under MIRRORED_PREFIX those of the IMU on the other wrist."""
    shapes = {name: shape for name, shape in schema.shapes.items() if name in IMU_INPUTS}
    mirrored = {
        name: inputs[name] * np.array(get_mirror_signs(shape[-1]), np.float32) for name, shape in shapes.items()
    }
    mirrored_features = extract_features(mirrored, schema.model_copy(update={"shapes": shapes}))
    return extract_features(inputs, schema) | {MIRRORED_PREFIX + name: mirrored_features[name] for name in shapes}


def _fit_estimator(estimator: Any, task: Task, design: np.ndarray, targets: np.ndarray) -> Any:
    """`targets` has shape (rows, task.size). Only a trajectory's rows can have missing values."""
    finite_mask = np.isfinite(targets)
    if task.size == 1:
        targets = targets[:, 0].astype(int if task.classes else float)
    elif _needs_row_per_step(estimator, task):
        design = _repeat_for_steps(design, task.size)[finite_mask.ravel()]
        targets = targets[finite_mask]
    else:
        targets = SimpleImputer(keep_empty_features=True).fit_transform(targets)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "n_components > n_samples")
        return estimator.fit(design, targets)


def _is_learnable(task: Task, targets: np.ndarray) -> bool:
    _, counts = np.unique(targets, return_counts=True)
    return len(counts) > 1 and (int(counts.max()) > 1 or not task.classes)


def _needs_row_per_step(estimator: Any, task: Task) -> bool:
    """Whether the label is a trajectory, and the estimator has only one output."""
    return task.size > 1 and not get_tags(estimator).target_tags.multi_output


def _repeat_for_steps(design: np.ndarray, step_count: int) -> np.ndarray:
    """Return shape (windows * step_count, features + 1). The last column is the step."""
    steps = np.tile(np.arange(step_count, dtype=np.float32), len(design))
    return np.column_stack([design.repeat(step_count, axis=0), steps])

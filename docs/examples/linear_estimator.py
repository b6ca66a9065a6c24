"""A model plugin: scikit-learn estimators on hand-crafted features, for the tasks of MUST.

List this file under `plugins` in study.yaml, and run `takeover train DIR --model linear`.
"""

from typing import TYPE_CHECKING, Any

from takeover.models.registry import define_estimator_model

if TYPE_CHECKING:
    from takeover.models.data.dataset import Task

MAX_SD = 3.0


def create_estimator(task: Task, seed: int) -> Any:
    # Every command loads a study's plugins, so import scikit-learn only when an estimator is needed.
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    estimator = LogisticRegression(alpha=100.0, max_iter=500) if task.classes else Ridge(alpha=100.0)
    # Under automation the car's features are nearly constant, so that a single bend can lie 1,000 SDs from the mean.
    return make_pipeline(StandardScaler(), FunctionTransformer(lambda scores: scores.clip(-MAX_SD, MAX_SD)), estimator)


LINEAR = define_estimator_model("linear", "Linear models", create_estimator)

"""The MUST paper's ablations, and personalization."""

from typing import get_args

import pandas as pd

from takeover.experiment.surveys.answers import SCALES
from takeover.labeling.settings import TOT_SCHEMES
from takeover.models.evaluation.metrics import compute_scores
from takeover.models.evaluation.personalization import personalize_predictions
from takeover.models.evaluation.results import CrossValidationResult, build_score_table
from takeover.models.evaluation.sweeps.comparison import compare_variants, run_variants
from takeover.models.presets import FusionMethod
from takeover.models.training.context import TrainingContext

MAX_ADAPTATION_COUNT = 4
MODALITY_INPUTS = {
    "PPG": ("ppg", "hrv"),
    "IMU": ("imu",),
    "vehicle": ("vehicle",),
    "scenario": ("scenario", "phase"),
    "survey": ("survey",),
}
# The rows of Table 3 by tasks. The paper's choice comes first.
MODALITY_SETS = {
    tuple(SCALES): (
        ("PPG", "survey", "scenario"),
        ("PPG",),
        ("PPG", "survey"),
        ("PPG", "vehicle"),
        ("PPG", "survey", "scenario", "vehicle"),
        tuple(MODALITY_INPUTS),
    ),
    ("ndrt",): (
        ("IMU", "vehicle"),
        ("IMU",),
        ("IMU", "survey", "scenario"),
        ("IMU", "vehicle", "scenario"),
        ("IMU", "vehicle", "scenario", "survey"),
        tuple(MODALITY_INPUTS),
    ),
}


def sweep_modalities(context: TrainingContext, seed_count: int) -> pd.DataFrame:
    """Table 3: stage 1 alone, with one expert on each set of inputs that the study recorded."""
    tables = []
    for tasks, modality_sets in MODALITY_SETS.items():
        if context.dataset.tasks.keys().isdisjoint(tasks):
            continue
        variants = {}
        for modalities in modality_sets:
            if all(MODALITY_INPUTS[modality][0] in context.dataset.inputs for modality in modalities):
                inputs = [name for modality in modalities for name in MODALITY_INPUTS[modality]]
                config = context.create_config(behaviour_inputs=inputs, emotion_inputs=(), shortcut=False)
                variants[" + ".join(modalities)] = config.model_copy(update={"tasks": tasks})
        if variants:
            tables.append(compare_variants(context, variants, seed_count))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def sweep_fusion(context: TrainingContext, seed_count: int) -> pd.DataFrame:
    """Table 4. The linear paths would hide the differences, so only the last variant has them."""
    variants = {method: context.create_config(fusion=method, shortcut=False) for method in get_args(FusionMethod)}
    variants["must with linear paths"] = context.create_config(shortcut=True)
    return compare_variants(context, variants, seed_count)


def sweep_tot_schemes(context: TrainingContext, seed_count: int) -> pd.DataFrame:
    """Table 9. The schemes differ in difficulty, so each is tested against its own majority baseline."""
    variants = {}
    for scheme in TOT_SCHEMES:
        update = {"cutoff_rule": scheme}
        variants[f"{scheme}, majority"] = context.create_config("majority_or_mean").model_copy(update=update)
        variants[scheme] = context.create_config().model_copy(update=update)
    results = run_variants(context, variants, seed_count)
    dataset = context.dataset.select_tasks(["tot"])
    tables = []
    for scheme in TOT_SCHEMES:
        reference = f"{scheme}, majority"
        tables.append(build_score_table(dataset, {scheme: results[scheme], reference: results[reference]}, reference))
    return pd.concat(tables, ignore_index=True)


def sweep_personalization(context: TrainingContext, seed_count: int) -> pd.DataFrame:
    """The scenario mean is adapted too, which shows what the model adds to knowing the participant."""
    variants = {learner: context.create_config(learner) for learner in (context.model, "scenario_mean")}
    rows = []
    for learner, results in run_variants(context, variants, seed_count).items():
        for task_name in context.dataset.tasks:
            rows.extend(_score_adaptations(context, learner, results, task_name))
    return pd.DataFrame(rows)


def _score_adaptations(
    context: TrainingContext, learner: str, results: list[CrossValidationResult], task_name: str
) -> list[dict[str, object]]:
    """Return the scores after 0, 1, ... takeovers of each participant, tested against those after 0."""
    dataset = context.dataset
    task = dataset.tasks[task_name]
    trial_indices = dataset.index.groupby("participant")["trial"].rank("dense").to_numpy() - 1
    max_count = int(min(MAX_ADAPTATION_COUNT, (trial_indices.max() + 1) // 2))
    runs_by_count = [
        [
            personalize_predictions(
                task, result.get_predictions(dataset, task_name), trial_indices[result.test_indices], count, max_count
            )
            for result in results
        ]
        for count in range(max_count + 1)
    ]
    return [
        {"model": f"{learner} after {count}", "task": task_name, **score}
        for count, runs in enumerate(runs_by_count)
        for score in compute_scores(task, runs, runs_by_count[0] if count else [])
    ]

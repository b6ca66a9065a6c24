"""Trains a model on a study: cross-validates it beside its baselines, then fits it to all participants."""

import numpy as np
import pandas as pd
from safetensors.numpy import save

from takeover.common.atomic_files import write_atomically
from takeover.models.data.splits import Split, make_full_split, split_by_scenario
from takeover.models.evaluation.importance import IMPORTANCE_FILE, build_importance_table
from takeover.models.evaluation.metrics import INTERVAL_WIDENING
from takeover.models.evaluation.results import build_prediction_table, build_score_table
from takeover.models.inference.metadata import ONNX_FILE, SETTINGS_FILE, WEIGHTS_FILE, ModelMetadata
from takeover.models.inference.staleness import compute_channel_digest, get_stream_roles
from takeover.models.registry import ORACLE_NAME
from takeover.models.training.context import TrainingContext
from takeover.models.training.fold import FoldResult
from takeover.study.directory import FORMAT_VERSION
from takeover.study.table_writer import write_table

METRICS_FILE = "metrics.csv"
UNSEEN_SCENARIOS_FILE = "unseen_scenarios.csv"
PREDICTIONS_FILE = "predictions.parquet"
STALE_FILE = "STALE.txt"  # Written by a withdrawal.
SCENARIO_GROUP_COUNTS = {"short": 2, "default": 3, "paper": 3}  # By preset.
SLOW_BASELINES = ("extra_trees",)  # The short preset omits these.


def train_study(context: TrainingContext) -> pd.DataFrame:
    """Write the model, its scores and its out-of-fold predictions to models/NAME. Return the rows of metrics.csv."""
    context.release_frames()
    omitted_baselines = SLOW_BASELINES if context.settings.preset == "short" else ()
    learners = [context.model, *(name for name in context.spec.baselines if name not in omitted_baselines)]
    splits_by_file = _get_splits_by_file(context)
    plans = {
        (file_name, learner): (context.create_config(learner), splits)
        for learner in learners
        for file_name, splits in splits_by_file.items()
    }
    permuting_config = context.create_config().model_copy(update={"permutes_inputs": True})
    plans[METRICS_FILE, context.model] = (permuting_config, context.splits)
    final_plan = (context.create_config(), [make_full_split(context.dataset)])
    results = context.run_plans({"final": final_plan} | plans, f"Training {context.model}")

    tables = {}
    for file_name in splits_by_file:
        learner_results = {learner: results[file_name, learner] for learner in learners}
        if context.is_synthetic and context.spec.dataset.compute_oracle:
            oracle_result = context.spec.dataset.compute_oracle(context, learner_results[context.model])
            if oracle_result:
                learner_results[ORACLE_NAME] = oracle_result
        scores = build_score_table(context.dataset, {name: [result] for name, result in learner_results.items()})
        tables[file_name] = scores.round(6)
        if file_name == METRICS_FILE:
            tables[PREDICTIONS_FILE] = build_prediction_table(context.dataset, learner_results)
            tables[IMPORTANCE_FILE] = build_importance_table(context.dataset, learner_results[context.model]).round(6)
    tables = {file_name: table.assign(synthetic=context.is_synthetic) for file_name, table in tables.items()}
    _write_model(context, results["final"].fold_results[0], tables)
    return tables[METRICS_FILE]


def _get_splits_by_file(context: TrainingContext) -> dict[str, list[Split]]:
    splits_by_file = {METRICS_FILE: context.splits}
    if context.spec.dataset.scores_unseen_scenarios:
        group_count = SCENARIO_GROUP_COUNTS[context.settings.preset]
        if scenario_splits := split_by_scenario(context.dataset, group_count, context.study.seed):
            splits_by_file[UNSEEN_SCENARIOS_FILE] = scenario_splits
    return splits_by_file


def _write_model(context: TrainingContext, final_result: FoldResult, tables: dict[str, pd.DataFrame]) -> None:
    """settings.json is deleted first and written last, so an interruption never leaves a loadable mix of two models."""
    directory = context.model_directory
    contents = {
        WEIGHTS_FILE: save(final_result.weights),
        ONNX_FILE: final_result.onnx_bytes.tobytes(),
        SETTINGS_FILE: _create_metadata(context, final_result).model_dump_json(indent=1).encode(),
    }
    if context.spec.create_estimator:
        del contents[ONNX_FILE]
    for file_name in (SETTINGS_FILE, STALE_FILE, UNSEEN_SCENARIOS_FILE, ONNX_FILE):
        (directory / file_name).unlink(missing_ok=True)
    for file_name, table in tables.items():
        write_table(table, directory / file_name)
    for file_name, content in contents.items():
        with write_atomically(directory / file_name) as temporary_path:
            temporary_path.write_bytes(content)


def _create_metadata(context: TrainingContext, final_result: FoldResult) -> ModelMetadata:
    dataset = context.dataset
    reads_resting_baseline = "resting_baseline" in context.spec.dataset.setting_keys
    tot_cutoffs_s = final_result.cutoffs.get("tot")
    return ModelMetadata(
        format_version=FORMAT_VERSION,
        model=context.model,
        synthetic=context.is_synthetic,
        preset=context.hyperparameters,
        seed=context.study.seed,
        participants=context.participants,
        folds=[sorted(set(dataset.index["participant"].iloc[split.test_indices])) for split in context.splits],
        tasks=dataset.tasks,
        scenarios=dataset.scenarios,
        shapes=dataset.schema.shapes,
        margins={
            name: [None if np.isnan(value) else value for value in half_widths.tolist()]
            for name, half_widths in final_result.half_widths.items()
        },
        widening=INTERVAL_WIDENING,
        resting_baseline=context.settings.resting_baseline and reads_resting_baseline,
        is_estimator=context.spec.create_estimator is not None,
        has_cycle_features=dataset.has_cycle_features,
        planned_tor_onset_s=context.labels.shortest_tor_onset_s if "tot_s" in dataset.tasks else None,
        tot_cutoffs_s=None if tot_cutoffs_s is None else tot_cutoffs_s.tolist(),
        label_digests=context.labels.column_digests,
        settings=context.settings.model_dump(mode="json"),
        stream_roles=get_stream_roles(context.study),
        channel_digest=compute_channel_digest(context.study),
        plugin_digest=context.plugin_digest,
    )

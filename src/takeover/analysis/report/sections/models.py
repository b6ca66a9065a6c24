"""Each trained model: its scores beside the baselines', its figures, its scores by subgroup, and its sweeps."""

from pathlib import Path

import numpy as np
import pandas as pd

from takeover.analysis.figures.importance import plot_importance
from takeover.analysis.figures.predictions import (
    TaskResults,
    plot_performance,
    plot_robustness,
    plot_roc_and_calibration,
)
from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import SUBGROUP_FACTORS, ReportData
from takeover.analysis.report.formatting import (
    MISSING,
    format_count,
    format_inline_title,
    format_interval,
    format_level,
    format_task_label,
    format_title,
    format_variant,
    join_sentences,
    join_with_and,
)
from takeover.analysis.report.sections.outcomes import describe_tot_classes
from takeover.analysis.report.stored_models import StoredModel, read_stored_model, read_stored_sweep
from takeover.analysis.statistics.significance import ALPHA
from takeover.models.data.dataset import INTERVAL_LEVEL
from takeover.models.evaluation.importance import IMPORTANCE_FILE
from takeover.models.evaluation.metrics import OutOfFoldPredictions, compute_scores
from takeover.models.forecast import MODEL_NAME as FORECAST_NAME
from takeover.models.inference.staleness import get_provenance_note, get_stale_reason
from takeover.models.registry import MODELS, SPLIT_DESCRIPTIONS, get_learner_title

HEADLINE_METRICS = {"balanced_accuracy": "↑", "rmse": "↓"}  # metric: the suffix of its column header
HEADLINE_NOTE = (
    "Scores are balanced accuracy for classification (↑) and RMSE for regression (↓), with 95% intervals from "
    "resampling participants."
)
METRIC_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro-F1",
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "calibration_error": "Calibration error",
    "rmse": "RMSE",
    "coverage": "Coverage",
}


def write_models(builder: ReportBuilder, data: ReportData) -> None:
    for directory in sorted(data.study.models_directory.glob("*/")):
        metadata_paths = [*directory.glob("settings.json"), *sorted(directory.glob("sweeps/[!.]*.json"))]
        if directory.name == FORECAST_NAME:  # It has its own section.
            continue
        if metadata_paths:
            builder.add_heading(f"Model: {get_learner_title(directory.name)}")
        for path in metadata_paths:
            if stale_reason := get_stale_reason(data.study, data.labels, path):
                builder.add_warning(stale_reason)
            elif path.parent == directory:
                builder.add_warning(get_provenance_note(path))
                _write_model(builder, data, directory, read_stored_model(path))
            else:
                _write_sweep(builder, directory.name, path)


def _write_model(builder: ReportBuilder, data: ReportData, directory: Path, stored: StoredModel) -> None:
    name = directory.name
    _write_scores(builder, directory, stored)
    table = pd.read_parquet(directory / "predictions.parquet", filters=[("model", "==", stored.model)])
    results = _get_task_results(table, stored)
    builder.add_figure(
        f"{name}_performance",
        plot_performance(results, builder.is_synthetic),
        _describe_performance_figure(table, results, data),
    )
    classification_results = {task: result for task, result in results.items() if stored.tasks[task].classes}
    if classification_results:
        builder.add_figure(
            f"{name}_calibration",
            plot_roc_and_calibration(classification_results, builder.is_synthetic),
            "Above: ROC curves of each class against the rest, averaged over the folds, with their areas. The mean "
            "area is the AUC in the table of all scores. Below: accuracy against confidence, which is the probability "
            "of the predicted class. Larger dots have more examples, and a calibrated model lies on the diagonal. The "
            "dots' mean vertical distance from it, weighted by their examples, is that table's calibration error.",
        )
    _write_importance(builder, directory)
    _write_subgroup_scores(builder, data, name, results)


def _write_importance(builder: ReportBuilder, directory: Path) -> None:
    name = directory.name
    if not (directory / IMPORTANCE_FILE).exists():
        builder.add_paragraph(f"Train {name} again to see which inputs it relies on.")
        return
    table = pd.read_csv(directory / IMPORTANCE_FILE)
    if table.empty:
        return
    builder.write_data_file(f"{name}_importance", table)
    builder.add_figure(
        f"{name}_importance",
        plot_importance(table, builder.is_synthetic),
        f"The inputs that {get_learner_title(name)} relies on: the increase in its error on unseen participants when "
        "one input is permuted among a fold's test examples of the same phase, with 95% intervals from resampling "
        "participants. Each panel has its own scale. "
        "A filled dot's interval lies above zero, without correction for the number of intervals. An "
        "input that a task may not use, or that is constant within each fold, has no dot. This describes the model, "
        "not a cause: of two inputs with the same information, it may use either.",
    )


def _describe_performance_figure(table: pd.DataFrame, results: TaskResults, data: ReportData) -> str:
    """Return the caption, which explains each count that differs from the tables. `table` is predictions.parquet."""
    sentences = [
        "Predictions for unseen participants. A confusion matrix gives the percentage of each true class, and the "
        "legend of a ROC plot gives the areas under its curves."
    ]
    example_counts = [
        f"{len(rows)} from {format_count(trial_count, 'trial')} for {format_inline_title(task)}"
        for task, rows in table.groupby("task", sort=False)
        if (trial_count := len(rows.drop_duplicates(["participant", "trial"]))) < len(rows)
    ]
    if example_counts:
        sentences.append(
            f"n counts examples, of which a trial has one per window or rated phase: {join_with_and(example_counts)}."
        )
    if "tot" in results:
        task, predictions = results["tot"]
        counts = np.bincount(predictions.labels[:, 0].astype(int), minlength=len(task.classes))
        fold_classes = join_with_and(f"{count} {name}" for count, name in zip(counts, task.classes, strict=True))
        study_classes = describe_tot_classes(data.takeover_trials)
        if data.has_mixed_stages:
            sentences.append(
                "TOT and the ACT trajectory were learned only from the trials with the shortest time from the first "
                "cue to the TOR."
            )
        elif fold_classes != study_classes:
            sentences.append(
                f"The TOT classes here ({fold_classes}) differ from the study's ({study_classes}), because each fold "
                "classifies its examples with cut-offs from its training participants only."
            )
    if "act" in results:
        sentences.append("The ACT trajectory covers every frame, and minACT only those on a collision course.")
    return join_sentences(sentences)


def _write_scores(builder: ReportBuilder, directory: Path, stored: StoredModel) -> None:
    name = directory.name
    scores = pd.read_csv(directory / "metrics.csv")
    sentences = [
        f"Scores on unseen participants, from {len(stored.folds)} folds over {len(stored.participants)} participants.",
        HEADLINE_NOTE,
        "Baselines use the same training participants.",
        MODELS[stored.model].dataset.report_note,
    ]
    builder.add_table(f"{name}_scores", _tabulate_learners(scores), join_sentences(sentences), data_table=scores)

    unseen_path = directory / "unseen_scenarios.csv"
    if unseen_path.exists():
        unseen_scores = pd.read_csv(unseen_path)
        builder.add_table(
            f"{name}_unseen_scenarios",
            _tabulate_learners(unseen_scores),
            "Scores where both the participants and the hazard scripts are unseen, which leaves under half of the "
            f"trials to train on. {HEADLINE_NOTE}",
            data_table=unseen_scores,
        )

    model_scores = scores[(scores["model"] == stored.model) & scores["metric"].isin(list(METRIC_TITLES))]
    counts = model_scores["n"].map(", n\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{}".format)
    row_labels = model_scores["metric"].map(METRIC_TITLES).rename("Score")
    builder.add_table(
        f"{name}_metrics",
        _pivot_scores(model_scores, row_labels, model_scores["task"].map(format_task_label) + counts),
        f"All scores of {get_learner_title(stored.model)} on unseen participants, over n examples. AUC is the mean "
        "over the classes, and compares examples only within a fold. A prediction that is constant within each fold "
        "gets the balanced accuracy of chance. The calibration error is the mean "
        "absolute difference between confidence and accuracy. Coverage is the fraction of true values inside the "
        f"{INTERVAL_LEVEL:.0%} prediction intervals.",
        data_table=model_scores,
    )


def _get_task_results(table: pd.DataFrame, stored: StoredModel) -> TaskResults:
    results = {}
    for task, rows in table.groupby("task", sort=False):
        predictions = OutOfFoldPredictions(
            rows["participant"].to_numpy(str),
            np.stack(rows["label"]),
            np.stack(rows["prediction"]),
            folds=rows["fold"].to_numpy(),
        )
        results[task] = (stored.tasks[task], predictions)
    return results


def _write_subgroup_scores(builder: ReportBuilder, data: ReportData, name: str, results: TaskResults) -> None:
    scored_participants = {
        participant for _, predictions in results.values() for participant in predictions.participants
    }
    participants = data.participants[data.participants.index.isin(scored_participants)]
    scores = pd.DataFrame(
        {"subgroup": f"{format_title(factor)}: {format_level(level)} ({len(members)})", "task": task_name, **score}
        for factor in SUBGROUP_FACTORS
        for level, members in participants.groupby(factor)
        for task_name, (task, predictions) in results.items()
        for score in compute_scores(task, [predictions.select_participants(members.index)])
    )
    if scores.empty:
        return
    builder.add_table(
        f"{name}_subgroups",
        _tabulate_headline_scores(scores, scores["subgroup"].rename("Subgroup")),
        f"Scores of {get_learner_title(name)} by subgroup, with the number of scored participants. {HEADLINE_NOTE} "
        "A subgroup of under three participants gets no interval.",
        data_table=scores,
    )


def _write_sweep(builder: ReportBuilder, model_name: str, metadata_path: Path) -> None:
    sweep = read_stored_sweep(metadata_path)
    scores = pd.read_csv(metadata_path.with_suffix(".csv"))
    name = f"{model_name}_{metadata_path.stem.replace('-', '_')}"
    if sweep.kind == "robustness":
        builder.add_figure(
            name,
            plot_robustness(scores, builder.is_synthetic),
            "Balanced accuracy with noise or gaps in the test windows, and 95% intervals from resampling participants.",
        )
    definition = MODELS[model_name].sweeps.get(sweep.kind)
    sentences = [
        definition.description if definition else f"The sweep {sweep.kind}.",
        SPLIT_DESCRIPTIONS.get(sweep.split, ""),
        f"Means over {sweep.seeds} seed(s) of the {sweep.settings.preset} preset, trained anew, so they can differ "
        "from the scores of the stored model.",
        HEADLINE_NOTE,
        "An asterisk marks a difference from the reference, by default the first row, at p < .05 in an uncorrected "
        "test paired by participant.",
    ]
    table = _tabulate_headline_scores(scores, scores["variant"].map(format_variant).rename("Variant"))
    builder.add_table(name, table, join_sentences(sentences), data_table=scores)


def _tabulate_learners(scores: pd.DataFrame) -> pd.DataFrame:
    return _tabulate_headline_scores(scores, scores["model"].map(get_learner_title).rename("Model"))


def _tabulate_headline_scores(scores: pd.DataFrame, row_labels: pd.Series) -> pd.DataFrame:
    """Return a row per distinct value of `row_labels`, and a column per task."""
    scores = scores[scores["metric"].isin(list(HEADLINE_METRICS))]
    column_labels = scores["task"].map(format_task_label) + " " + scores["metric"].map(HEADLINE_METRICS)
    return _pivot_scores(scores, row_labels[scores.index], column_labels)


def _pivot_scores(scores: pd.DataFrame, row_labels: pd.Series, column_labels: pd.Series) -> pd.DataFrame:
    """Format each score with its interval. If `scores` has the column `p`, a significant score gets an asterisk."""
    cells = pd.Series(
        [format_interval(row.value, row.ci_low, row.ci_high) for row in scores.itertuples()], scores.index
    )
    if "p" in scores:
        cells = cells.mask(scores["p"] < ALPHA, cells + "*")
    table = cells.groupby([row_labels, column_labels.rename("column")], sort=False).first().unstack(sort=False)
    return table.fillna(MISSING).reset_index()

"""A model's out-of-fold predictions: the MUST paper's Figure 6, ROC curves, calibration and robustness."""

import math
from collections.abc import Mapping
from itertools import cycle
from string import ascii_lowercase

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.figure import Figure

from takeover.analysis.figures.roc import compute_calibration_bins, compute_roc_curve
from takeover.analysis.figures.style import (
    BLUE,
    GREY,
    REFERENCE_LINE_STYLE,
    SERIES_COLOURS,
    VERMILION,
    add_figure_legend,
    add_legend_below,
    create_figure,
)
from takeover.analysis.report.formatting import (
    format_level,
    format_number,
    format_task_label,
    format_title,
    format_variant,
)
from takeover.models.data.dataset import Task
from takeover.models.evaluation.metrics import OutOfFoldPredictions

type TaskResults = Mapping[str, tuple[Task, OutOfFoldPredictions]]  # by task name

MUST_FIGURE_TASKS = ("act", "min_act", "tot", "ndrt", "valence", "arousal")
CORRUPTION_LABELS = {"noise": "Noise (fraction of the signal's SD)", "missing": "Fraction of the signal missing"}
BOX_WIDTH = 0.5  # of the distance between two boxes
HISTOGRAM_BIN_COUNT = 25
LEGEND_ROW_HEIGHT_IN = 0.14
MAX_CLASSES_WITH_COUNTS = 4  # A larger confusion matrix has space for percentages only.
MAX_HORIZONTAL_LABEL_LENGTH = 19  # in characters, of all class names together
WHITE_TEXT_THRESHOLD = 0.55  # a fraction of a confusion matrix's row


def plot_performance(results: TaskResults, is_synthetic: bool) -> Figure:
    """Plot a panel per task. A model of takeovers gets only the panels of the MUST paper's Figure 6."""
    names = list(results)
    if results.keys() & {"tot", "valence"}:
        names = [name for name in MUST_FIGURE_TASKS if name in results]
    column_count = 2 if len(names) in (1, 2, 4) else 3
    row_count = math.ceil(len(names) / column_count)
    figure = create_figure(0.6 + 2.35 * row_count, is_synthetic)
    for index, (name, letter) in enumerate(zip(names, cycle(ascii_lowercase))):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        task, predictions = results[name]
        if name == "ndrt" and "tot" in names:
            _draw_roc_curves(axes, task, predictions, legend_column_count=2)
        elif task.classes:
            _draw_confusion_matrix(axes, task, predictions)
        elif task.output_size == 1:
            _draw_box_plots(axes, predictions, format_task_label(name))
        else:
            _draw_joint_histogram(axes, task, predictions, format_task_label(name))
        axes.set_title(f"({letter}) {format_title(name)}, n = {len(predictions.labels)}", loc="left")
    return figure


def plot_roc_and_calibration(results: TaskResults, is_synthetic: bool) -> Figure:
    """Plot a column per classification task, with its ROC curves above its calibration."""
    legend_height_in = LEGEND_ROW_HEIGHT_IN * (1 + max(len(task.classes) for task, _ in results.values()))
    figure = create_figure(legend_height_in + (3.9 if len(results) > 3 else 4.8), is_synthetic)
    panels = figure.subplots(2, len(results), squeeze=False, sharey=True)
    for (roc_axes, calibration_axes), (name, (task, predictions)) in zip(panels.T, results.items(), strict=True):
        _draw_roc_curves(roc_axes, task, predictions)
        _draw_calibration(calibration_axes, predictions)
        roc_axes.set_title(format_title(name))
    for axes in panels[:, 1:].ravel():
        axes.set_ylabel("")
    return figure


def plot_robustness(scores: pd.DataFrame, is_synthetic: bool) -> Figure:
    """Plot the first task's balanced accuracy against each corruption. `scores` is the robustness sweep's table."""
    task = scores["task"].iloc[0]
    scores = scores[(scores["task"] == task) & (scores["metric"] == "balanced_accuracy")]
    figure = create_figure(2.8, is_synthetic)
    panels = figure.subplots(1, len(CORRUPTION_LABELS), sharey=True)
    for axes, (corruption, label) in zip(panels, CORRUPTION_LABELS.items(), strict=True):
        variants = scores[scores["distortion"].isin(["clean", corruption])].groupby("way", sort=False)
        for (variant, rows), colour, line_style in zip(variants, cycle(SERIES_COLOURS), cycle(("o-", "s--"))):
            axes.plot(
                rows["amount"], rows["value"], line_style, color=colour, markersize=3, label=format_variant(variant)
            )
            axes.fill_between(rows["amount"], rows["ci_low"], rows["ci_high"], color=colour, alpha=0.12, linewidth=0)
        axes.set_xlabel(label)
    panels[0].set_ylabel(f"{format_title(task)}: balanced accuracy")
    add_figure_legend(figure, panels[0].lines)
    return figure


def _draw_joint_histogram(axes: Axes, task: Task, predictions: OutOfFoldPredictions, value_label: str) -> None:
    """Draw the predicted against the true values of a sequence, shape (examples, steps)."""
    finite_mask = np.isfinite(predictions.labels)
    true_values = predictions.labels[finite_mask]
    limit = task.at_most or true_values.max(initial=1.0)
    edges = np.linspace(0, limit, HISTOGRAM_BIN_COUNT + 1)
    counts, _, _ = np.histogram2d(predictions.values[finite_mask], true_values, edges)
    image = axes.imshow(
        np.where(counts, counts, np.nan),
        cmap="Blues",
        norm="log",
        origin="lower",
        extent=(0, limit, 0, limit),
        interpolation="none",
        vmin=0.5,
        vmax=max(counts.max(), 2),
    )
    axes.figure.colorbar(image, ax=axes, label="Steps", shrink=0.7, format="%g").minorticks_off()
    axes.plot([0, limit], [0, limit], **REFERENCE_LINE_STYLE)
    axes.set(xlabel=f"True {value_label}", ylabel=f"Predicted {value_label}")


def _draw_box_plots(axes: Axes, predictions: OutOfFoldPredictions, value_label: str) -> None:
    """`Axes.boxplot` is avoided, because it imports pyplot and selects a backend for the whole process."""
    for position, box in enumerate(boxplot_stats([predictions.labels[:, 0], predictions.values[:, 0]])):
        axes.vlines(position, box["whislo"], box["whishi"], "black", linewidth=0.8, zorder=0)
        axes.bar(position, box["iqr"], BOX_WIDTH, box["q1"], color="white", edgecolor="black", linewidth=0.8)
        axes.hlines(box["med"], position - BOX_WIDTH / 2, position + BOX_WIDTH / 2, VERMILION)
        axes.plot(np.full(len(box["fliers"]), position), box["fliers"], ".", color=GREY, markersize=3)
    axes.set_xticks([0, 1], ["true", "predicted"])
    axes.set(xlim=(-0.5, 1.5), ylabel=value_label, ylim=(0, None), box_aspect=1)


def _draw_confusion_matrix(axes: Axes, task: Task, predictions: OutOfFoldPredictions) -> None:
    class_count = len(task.classes)
    counts = np.zeros((class_count, class_count), int)  # (true class, predicted class)
    np.add.at(counts, (predictions.labels[:, 0].astype(int), predictions.values.argmax(axis=1)), 1)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    shows_counts = class_count <= MAX_CLASSES_WITH_COUNTS
    for (row, column), fraction in np.ndenumerate(fractions):
        text = f"{fraction:.0%}\n({counts[row, column]})" if shows_counts else f"{fraction:.0%}"
        colour = "white" if fraction > WHITE_TEXT_THRESHOLD else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=7 if shows_counts else 5, color=colour)
    class_labels = [format_level(name) for name in task.classes]
    rotation_deg = 0 if len("".join(class_labels)) <= MAX_HORIZONTAL_LABEL_LENGTH else 45
    axes.set_xticks(range(class_count), class_labels, rotation=rotation_deg)
    axes.set_yticks(range(class_count), class_labels)
    axes.set(xlabel="Predicted", ylabel="True")


def _draw_roc_curves(axes: Axes, task: Task, predictions: OutOfFoldPredictions, legend_column_count: int = 1) -> None:
    """Draw each class against the rest. A binary task has one curve, that of its second class."""
    styles = zip(task.classes, cycle(SERIES_COLOURS), cycle(("-", "--", "-.")))
    areas = []
    for index, (name, colour, line_style) in enumerate(styles):
        curve = compute_roc_curve(predictions, index)
        if curve is None:
            continue
        areas.append(curve.area)
        if index > 0 or len(task.classes) > 2:
            label = f"{format_level(name)} {format_number(curve.area)}"
            axes.plot(*curve, line_style, color=colour, linewidth=1.1, label=label)
    if areas:
        add_legend_below(axes, f"AUC {format_number(float(np.mean(areas)))}", legend_column_count)
    _format_unit_square(axes, "False positive rate", "True positive rate")


def _draw_calibration(axes: Axes, predictions: OutOfFoldPredictions) -> None:
    """Draw a reliability diagram of the predicted classes."""
    bins = compute_calibration_bins(predictions)
    sizes = 4 + 60 * bins.counts / bins.counts.max()
    axes.scatter(bins.confidences, bins.accuracies, s=sizes, c=BLUE, clip_on=False, zorder=3)
    axes.set_title(f"Calibration error {format_number(bins.error)}", fontsize=7)
    _format_unit_square(axes, "Confidence", "Accuracy")


def _format_unit_square(axes: Axes, x_label: str, y_label: str) -> None:
    limits = (-0.02, 1.02)
    ticks = (0, 0.5, 1)
    axes.plot([0, 1], [0, 1], **REFERENCE_LINE_STYLE)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=limits, ylim=limits, xticks=ticks, yticks=ticks, aspect="equal")

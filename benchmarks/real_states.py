"""CogFormer, DrowsyDG-Phys and the baselines on real recordings, for unseen subjects and for an unseen data set.

Load: 0-back against 2- and 3-back in MAUS (Beh, Wu and Wu, 2021). Stress: rest against city driving in drivedb (Healey
and Picard, 2005). The two share heart rate and skin conductance.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from takeover.models import cross_validate
from takeover.models.data.dataset import Arrays
from takeover.models.data.input_signal import InputSignal
from takeover.models.data.preprocessing import EDA_GAIN, compute_rms, get_filtered_window
from takeover.models.registry import CLASSICAL_BASELINES, GENERALIZATION_BASELINES, SEQUENCE_BASELINES
from takeover.signals.beat_detection import detect_ppg_beats
from takeover.signals.causal_filter import RATE_HZ

MAUS_HZ = 256
DRIVEDB_HZ = 15.5
WINDOW_S = 5
SLOW_HZ = 2
SLOW_WINDOW_S = 30
SLOW_TOKEN_HZ = 0.5
REFERENCE_START_S = 60  # The part of drivedb's first rest that is the subject's reference.
REFERENCE_END_S = 300
SEGMENT_START_MARGIN_S = 120
SEGMENT_END_MARGIN_S = 60
HEART_RATE_RANGE_BPM = (35, 200)
MIN_RATIO_TO_REST = 0.1  # A lower value is a sensor dropout.
LEARNERS = ("cogformer", "drowsydg", *CLASSICAL_BASELINES, *SEQUENCE_BASELINES, *GENERALIZATION_BASELINES)


class Window(NamedTuple):
    signals: Arrays
    is_high: bool  # High load or stress.
    subject: str
    lab: str


class MausTrial(NamedTuple):
    subject: str
    signals: Arrays
    is_high: bool
    resting_signals: Arrays


def iter_maus_trials(directory: Path) -> Iterator[MausTrial]:
    for path in sorted(directory.glob("*.npz")):
        with np.load(path) as file:
            resting_signals = {"ppg": file["rest_finger_ppg"], "eda": file["rest_gsr"]}
            ppg_trials = file["task_finger_ppg"]
            eda_trials = file.get("task_gsr", np.full_like(ppg_trials, np.nan))  # Only some subjects have it.
            for ppg, eda, level in zip(ppg_trials, eda_trials, file["task_nback"], strict=True):
                yield MausTrial(path.stem, {"ppg": ppg, "eda": eda}, bool(level), resting_signals)


def iter_load_windows(directory: Path) -> Iterator[Window]:
    """Finger PPG and EDA at 100 Hz. High-load trials are twice as frequent, so each gives half as many windows."""
    for trial in iter_maus_trials(directory):
        signals = {
            name: InputSignal(np.arange(len(values)) / MAUS_HZ, values[:, None].astype(float))
            for name, values in trial.signals.items()
        }
        resting_eda = np.median(trial.resting_signals["eda"])
        for end_s in range(20, 290, 20 if trial.is_high else 10):
            ppg = get_filtered_window("ppg", signals, end_s, WINDOW_S)
            eda = get_filtered_window("eda", signals, end_s, WINDOW_S)
            scaled = {"ppg": ppg / compute_rms(ppg), "eda": np.arcsinh(EDA_GAIN * eda / resting_eda)}
            yield Window(scaled, trial.is_high, trial.subject, "maus")


def iter_slow_load_windows(directory: Path) -> Iterator[Window]:
    for trial in iter_maus_trials(directory):
        ratios = compute_log_ratios(add_heart_rate(trial.signals), add_heart_rate(trial.resting_signals))
        for signals in iter_downsampled_windows(ratios, MAUS_HZ, step_s=60 if trial.is_high else 30):
            yield Window(signals, trial.is_high, trial.subject, "maus")


def iter_stress_windows(directory: Path) -> Iterator[Window]:
    for drive, segment_minutes in pd.read_csv(directory / "segment_minutes.csv", index_col=0).iterrows():
        for path in directory.glob(f"{str(drive).lower()}*.csv.gz"):
            yield from iter_drive_windows(path, segment_minutes)


def iter_drive_windows(path: Path, segment_minutes: pd.Series) -> Iterator[Window]:
    """Yield the windows of one drive's rest and city segments. The reference period gives none."""
    table = pd.read_csv(path)
    columns = {
        "hr": table["HR(bpm)"].where(table["HR(bpm)"].between(*HEART_RATE_RANGE_BPM)),
        "eda": table["hand GSR(mV)"],
        "resp": table["RESP(mV)"],
    }

    def select_interval(start_s: float, end_s: float) -> Arrays:
        rows = slice(int(start_s * DRIVEDB_HZ), int(end_s * DRIVEDB_HZ))
        return {name: column.to_numpy()[rows] for name, column in columns.items()}

    rest = select_interval(REFERENCE_START_S, REFERENCE_END_S)
    edges_s = np.r_[0, np.cumsum(60 * segment_minutes.to_numpy(float))]
    for name, start_s, end_s in zip(segment_minutes.index, edges_s[:-1], edges_s[1:], strict=True):
        if name.startswith(("Rest", "City")) and np.isfinite(end_s):
            segment = select_interval(
                max(start_s + SEGMENT_START_MARGIN_S, REFERENCE_END_S), end_s - SEGMENT_END_MARGIN_S
            )
            scaled = compute_log_ratios(segment, rest)
            scaled["resp"] = (segment["resp"] - rest["resp"].mean()) / rest["resp"].std()
            for signals in iter_downsampled_windows(scaled, DRIVEDB_HZ, step_s=30):
                yield Window(signals, name.startswith("City"), path.name, "drivedb")


def add_heart_rate(signals: Arrays) -> Arrays:
    beats = detect_ppg_beats(signals["ppg"].astype(float), MAUS_HZ)
    intervals_s, is_normal = beats.compute_intervals()
    times_s = np.arange(len(signals["eda"])) / MAUS_HZ
    return signals | {"hr": np.interp(times_s, beats.times_s[1:][is_normal], 60 / intervals_s[is_normal])}


def compute_log_ratios(signals: Arrays, resting_signals: Arrays) -> Arrays:
    """Return heart rate and EDA as log ratios to the subject's rest, which are comparable between the data sets."""
    ratios = {name: signals[name] / np.nanmedian(resting_signals[name]) for name in ("hr", "eda")}
    return {name: np.log(np.where(ratio > MIN_RATIO_TO_REST, ratio, np.nan)) for name, ratio in ratios.items()}


def iter_downsampled_windows(signals: Arrays, rate_hz: float, step_s: float) -> Iterator[Arrays]:
    bins = (np.arange(len(signals["eda"])) * SLOW_HZ / rate_hz).astype(int)
    table = pd.DataFrame(signals).groupby(bins).mean()
    sample_count = SLOW_WINDOW_S * SLOW_HZ
    for start in range(0, len(table) - sample_count, round(step_s * SLOW_HZ)):
        yield {name: table[name].to_numpy()[start : start + sample_count] for name in table}


def compare_learners(
    windows: list[Window], signal_names: tuple[str, ...], rate_hz: float, seed_count: int, learners: list[str]
) -> None:
    """Print each learner's scores: on an unseen lab if `windows` have several, and otherwise on unseen subjects."""
    signals = {name: np.array([window.signals[name] for window in windows]) for name in signal_names}
    is_high = np.array([window.is_high for window in windows])
    subjects = np.array([window.subject for window in windows])
    labs = np.array([window.lab for window in windows])
    lab_masks = {lab: labs == lab for lab in np.unique(labs)}
    for lab, mask in lab_masks.items():
        print(f"{lab}: {mask.sum()} windows of {len(set(subjects[mask]))} subjects, {is_high[mask].mean():.0%} high")

    options = {"rate_hz": rate_hz, "folds": 4 if len(set(subjects)) > 6 else 6}
    if rate_hz == SLOW_HZ:
        options["token_hz"] = SLOW_TOKEN_HZ
    if len(lab_masks) > 1:
        options["labs"] = labs
    else:
        learners = [name for name in learners if name not in GENERALIZATION_BASELINES]
    for learner in learners:
        tables = [cross_validate(learner, signals, is_high, subjects, seed=n, **options) for n in range(seed_count)]
        for lab, mask in lab_masks.items():
            accuracies = [balanced_accuracy_score(is_high[mask], table["prediction"][mask]) for table in tables]
            auc = np.mean([roc_auc_score(is_high[mask], table["p_True"][mask]) for table in tables])
            print(
                f"  {learner} on {lab}: balanced accuracy {np.mean(accuracies):.2f} ± "
                f"{np.std(accuracies, ddof=1):.2f}, AUC {auc:.2f}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maus", type=Path, help="a .npz file for each subject")
    parser.add_argument("drivedb", type=Path, help="a .csv.gz file for each drive, and segment_minutes.csv")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--models", nargs="*", default=list(LEARNERS))
    arguments = parser.parse_args()
    stress_windows = list(iter_stress_windows(arguments.drivedb))
    compare_learners(stress_windows, ("hr", "eda", "resp"), SLOW_HZ, arguments.seeds, arguments.models)
    slow_windows = [*iter_slow_load_windows(arguments.maus), *stress_windows]
    compare_learners(slow_windows, ("hr", "eda"), SLOW_HZ, arguments.seeds, arguments.models)
    compare_learners(
        list(iter_load_windows(arguments.maus)), ("ppg", "eda"), RATE_HZ, arguments.seeds, arguments.models
    )


if __name__ == "__main__":
    main()

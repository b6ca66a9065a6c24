"""The agreement of `detect_gaze_events` with human coders, and its speed, beside REMoDNaV if it is installed."""

import argparse
import logging
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timers import CpuTimer
from support import gaze_scores
from support.gaze_scores import CodedTrial, Detector, compute_kappa, count_confusions, detect_sample_kinds
from takeover.signals.gaze_events import DEFAULT_PARAMETERS, detect_gaze_events

SCORED_KINDS = ("saccade", "fixation")
DECIMATED_RATES_HZ = (200, 120, 60, 30)
# Leave-one-subject-out chooses each of these constants again, among these multiples of its default.
REFITTED_PARAMETERS = ("smoothing_s", "peak_degps", "onset_degps", "oscillation_s")
REFIT_FACTORS = (2 / 3, 1, 3 / 2)
REMODNAV_KINDS = {"FIXA": "fixation", "PURS": "fixation", "SACC": "saccade", "ISAC": "saccade"}
SPEED_RATE_HZ = 500
SPEED_DURATION_S = 120


def detect_with_remodnav(x_deg: np.ndarray, y_deg: np.ndarray, rate_hz: float) -> pd.DataFrame:
    import scipy
    from remodnav import clf

    logging.getLogger("remodnav").setLevel(logging.ERROR)
    clf.savgol_filter = partial(scipy.signal.savgol_filter, mode="nearest")  # The default mode rejects NaN at an end.
    classifier = clf.EyegazeClassifier(px2deg=1.0, sampling_rate=rate_hz)
    events = classifier(classifier.preproc(np.rec.fromarrays([x_deg, y_deg], names=["x", "y"])))
    rows = [(event["start_time"], event["end_time"], REMODNAV_KINDS.get(event["label"], "")) for event in events]
    return pd.DataFrame(rows, columns=["start_s", "end_s", "kind"])


def print_kappas(title: str, detect: Detector, trials: list[CodedTrial], kinds: tuple[str, ...] = SCORED_KINDS) -> None:
    kappas = gaze_scores.score_detector(detect, trials, kinds)
    print(f"{title}: {', '.join(f'{kind} {kappa:.3f}' for kind, kappa in kappas.items())}")


def print_agreement(data_directory: Path) -> None:
    trials = gaze_scores.load_lund_trials(data_directory)
    held_out = [trial for trial in trials if trial.is_held_out]
    print_kappas("Lund, development subjects", detect_gaze_events, [trial for trial in trials if not trial.is_held_out])
    print_kappas("Lund, held-out subjects", detect_gaze_events, held_out)
    for stimulus in ("img", "video", "dots"):
        print_kappas(f"  {stimulus}", detect_gaze_events, [trial for trial in held_out if trial.stimulus == stimulus])
    for rate_hz in DECIMATED_RATES_HZ:
        print_kappas(f"  at {rate_hz} Hz", detect_gaze_events, [trial.decimate(rate_hz) for trial in held_out])
    if find_spec("remodnav"):
        print_kappas("  REMoDNaV", detect_with_remodnav, held_out)
    second_coder = [trial for trial in gaze_scores.load_lund_trials(data_directory, "ra") if trial.is_held_out]
    for kind in SCORED_KINDS:
        pairs = zip(second_coder, held_out, strict=True)
        confusions = sum(count_confusions(second.kinds[0], first, kind) for second, first in pairs)
        print(f"  The second coder: {kind} {compute_kappa(confusions):.3f}")
    noisy_trials = [trial for trial in gaze_scores.load_hooge_trials(data_directory) if trial.is_held_out]
    print_kappas("Hooge, held-out trials, against 12 coders", detect_gaze_events, noisy_trials, ("fixation",))


def print_leave_one_subject_out(data_directory: Path) -> None:
    trials = gaze_scores.load_lund_trials(data_directory)
    results = []
    for factors in product(REFIT_FACTORS, repeat=len(REFITTED_PARAMETERS)):
        pairs = zip(REFITTED_PARAMETERS, factors, strict=True)
        changes = {name: factor * getattr(DEFAULT_PARAMETERS, name) for name, factor in pairs}
        detect = partial(detect_gaze_events, parameters=DEFAULT_PARAMETERS._replace(**changes))
        detections = [(detect_sample_kinds(detect, trial), trial) for trial in trials]
        results.append([[count_confusions(*detection, kind) for kind in SCORED_KINDS] for detection in detections])
    confusions = np.array(results)  # (candidates, trials, kinds, 2, 2)
    subjects = np.array([trial.subject for trial in trials])
    totals = np.zeros(confusions.shape[2:])
    for subject in np.unique(subjects):
        scores = [sum(map(compute_kappa, candidate)) for candidate in confusions[:, subjects != subject].sum(axis=1)]
        totals += confusions[np.argmax(scores), subjects == subject].sum(axis=0)
    print(
        f"Lund, leave-one-subject-out: saccade {compute_kappa(totals[0]):.3f}, fixation {compute_kappa(totals[1]):.3f}"
    )


def measure_cpu_s(detect: Detector, position_deg: np.ndarray, duration_s: int) -> float:
    x_deg, y_deg = np.resize(position_deg, (duration_s * SPEED_RATE_HZ, 2)).T
    detect(x_deg[: 5 * SPEED_RATE_HZ], y_deg[: 5 * SPEED_RATE_HZ], SPEED_RATE_HZ)  # Loads the modules.
    with CpuTimer() as timer:
        detect(x_deg, y_deg, SPEED_RATE_HZ)
    return timer.duration_s


def print_speed(data_directory: Path) -> None:
    position_deg = np.concatenate([trial.position_deg for trial in gaze_scores.load_lund_trials(data_directory)])
    cpu_s = {
        span_s: measure_cpu_s(detect_gaze_events, position_deg, span_s) for span_s in (SPEED_DURATION_S, 360, 3600)
    }
    for span_s, seconds in cpu_s.items():
        print(f"{span_s} s at {SPEED_RATE_HZ} Hz: {seconds:.3f} s")
    if find_spec("remodnav"):
        remodnav_s = measure_cpu_s(detect_with_remodnav, position_deg, SPEED_DURATION_S)
        print(f"REMoDNaV, {SPEED_DURATION_S} s: {remodnav_s:.2f} s; ratio {remodnav_s / cpu_s[SPEED_DURATION_S]:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="the directory that holds gaze_coded")
    data_directory = parser.parse_args().data_directory
    print_agreement(data_directory)
    print_leave_one_subject_out(data_directory)
    print_speed(data_directory)


if __name__ == "__main__":
    main()

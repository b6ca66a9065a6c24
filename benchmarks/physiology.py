"""R peaks, EDA and breathing on public recordings: accuracy and CPU time, against NeuroKit2 if it is installed."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import pandas as pd

from benchmarks.timers import CpuTimer
from support import physiology_scores
from support.paths import DATA_DIRECTORY
from takeover.signals.breathing import detect_breaths
from takeover.signals.skin_conductance import analyze_skin_conductance
from takeover.signals.variability import detect_r_peaks

EXAMPLE_RATE_HZ = 100
REPEAT_COUNT = 3


def measure_cpu_s(function: Callable[[], object]) -> float:
    durations_s = []
    for _ in range(REPEAT_COUNT):
        with CpuTimer() as timer:
            function()
        durations_s.append(timer.duration_s)
    return min(durations_s)


def print_r_peak_scores(name: str, detect: Callable[[np.ndarray, float], np.ndarray]) -> None:
    counts = physiology_scores.count_r_peaks(DATA_DIRECTORY, detect)
    for subset, rows in (("all", counts), ("held out", counts[counts["is_held_out"]])):
        sensitivity, precision = physiology_scores.compute_sensitivity_and_precision(rows)
        print(f"R peaks, {name}, {subset}: sensitivity {sensitivity:.2%}, precision {precision:.2%}")


def compare_with_neurokit() -> None:
    import neurokit2

    def detect_peer_r_peaks(ecg: np.ndarray, rate_hz: float) -> np.ndarray:
        return neurokit2.ecg_peaks(neurokit2.ecg_clean(ecg, rate_hz), rate_hz)[1]["ECG_R_Peaks"]

    def detect_peer_responses(eda: np.ndarray, rate_hz: float) -> np.ndarray:
        phasic = neurokit2.eda_phasic(neurokit2.eda_clean(eda, rate_hz), rate_hz)["EDA_Phasic"]
        return neurokit2.eda_peaks(phasic, rate_hz)[1]["SCR_Peaks"]

    def detect_peer_breaths(resp: np.ndarray, rate_hz: float) -> np.ndarray:
        return neurokit2.rsp_peaks(neurokit2.rsp_clean(resp, rate_hz), rate_hz)[1]["RSP_Peaks"]

    print_r_peak_scores("NeuroKit2", detect_peer_r_peaks)
    functions = {
        "ECG": (detect_r_peaks, detect_peer_r_peaks),
        "EDA": (lambda *arguments: analyze_skin_conductance(*arguments).onsets_s, detect_peer_responses),
        "RSP": (lambda *arguments: detect_breaths(*arguments)[0], detect_peer_breaths),
    }
    for path in sorted((DATA_DIRECTORY / "ecg_eda_resp").glob("*.csv")):
        table = pd.read_csv(path)
        for column in table.columns.intersection(list(functions)):
            values = table[column].to_numpy()
            counts = [len(function(values, EXAMPLE_RATE_HZ)) for function in functions[column]]
            hour = np.resize(values, 3600 * EXAMPLE_RATE_HZ)
            own_s, peer_s = (measure_cpu_s(lambda f=f, hour=hour: f(hour, EXAMPLE_RATE_HZ)) for f in functions[column])
            print(
                f"{path.stem}, {column}: {counts[0]} events, NeuroKit2 {counts[1]}; "
                f"an hour takes {own_s:.3f} s, {peer_s / own_s:.1f} times as fast"
            )


def main() -> None:
    print_r_peak_scores("detect_r_peaks", detect_r_peaks)
    epochs = physiology_scores.classify_eda_epochs(DATA_DIRECTORY)
    for subset, rows in (("all", epochs), ("held out", epochs[epochs["is_held_out"]])):
        print(f"EDA artifacts, {subset}: kappa {physiology_scores.compute_kappa(rows):.3f}")
    if find_spec("neurokit2"):
        compare_with_neurokit()


if __name__ == "__main__":
    main()

import numpy as np
import pandas as pd
import pytest

from support.processes import run_cli

RATE_HZ = 250
BEATS_S = np.cumsum(np.repeat([0.7, 0.9, 0.8], 160) + np.random.default_rng(0).normal(0, 0.02, 480))

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def signals():
    times_s = np.arange(0, 361, 1 / RATE_HZ)
    beat_offsets_s = times_s - BEATS_S[np.maximum(np.searchsorted(BEATS_S, times_s + 0.1) - 1, 0)]
    elapsed_s = np.maximum(beat_offsets_s, 0)
    ppg = elapsed_s**2 * np.exp(-elapsed_s / 0.06)
    return pd.DataFrame({"Time": times_s, "Wrist PPG": ppg, "Lead II": -np.exp(-((beat_offsets_s / 0.012) ** 2))})


@pytest.fixture(scope="module")
def output_directory(signals, tmp_path_factory):
    directory = tmp_path_factory.mktemp("hrv")
    signals.to_csv(directory / "in.csv", sep=";", decimal=",", index=False)
    result = run_cli("hrv", directory / "in.csv", "--ecg", "lead ii", "-o", directory / "out.csv")
    assert result.returncode == 0, result.stderr
    return directory


def test_ecg_reference_has_the_true_rmssd_in_120_s_windows(output_directory):
    windows = pd.read_csv(output_directory / "out.csv")
    expected_ms = 1000 * np.sqrt(np.mean(np.diff(BEATS_S[BEATS_S < 120], 2) ** 2))
    assert windows["start_s"].tolist() == [0, 120, 240]
    assert windows["ecg_rmssd_ms"][0] == pytest.approx(expected_ms, abs=0.5)


def test_agreement_table_summarises_the_windows(output_directory):
    windows = pd.read_csv(output_directory / "out.csv")
    agreement = pd.read_csv(output_directory / "out-agreement.csv", index_col="measure")
    expected_ms = (windows["rmssd_ms"] - windows["ecg_rmssd_ms"]).abs().mean()
    assert agreement.loc["hr_bpm", "r"] > 0.999
    assert agreement.loc["rmssd_ms", "mae"] == pytest.approx(expected_ms, abs=1e-3)


def test_headerless_column_gives_the_same_heart_rate(signals, output_directory, tmp_path):
    (tmp_path / "ppg.txt").write_text("\n".join(map(str, signals["Wrist PPG"])))
    result = run_cli("hrv", tmp_path / "ppg.txt", "--rate", RATE_HZ, "--window", 120, "-o", tmp_path / "out.csv")
    assert result.returncode == 0, result.stderr
    expected_bpm = pd.read_csv(output_directory / "out.csv")["hr_bpm"]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["hr_bpm"], expected_bpm, atol=0.01)

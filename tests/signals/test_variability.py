"""Heart rate and HRV are accurate, or NaN, on signals with dropouts, false beats and motion."""

import numpy as np
import pandas as pd
import pytest

from support import heart_scores, wrist_recordings
from support.known_beats import make_known_beats
from support.paths import DATA_DIRECTORY
from takeover.common.errors import TakeoverError
from takeover.signals import hrv
from takeover.signals.intervals import MIN_QUALITY, MIN_QUALITY_WITH_DROPOUTS
from takeover.signals.motion_spectra import compute_spectra
from takeover.signals.motion_tracking import is_trackable
from takeover.signals.variability import compute_ecg_hrv, compute_hrv_metrics

RATE_HZ = 100
MEASURES = ["hr_bpm", "rmssd_ms", "sdnn_ms"]
DROPOUT_KINDS = ["empty", "zero", "held", "saturated", "noise", "clipped noise"]


def make_beat_times_s(duration_s, mean_interval_s=0.8, random_sd_s=0.0):
    indices = np.arange(int(duration_s / mean_interval_s) + 2)
    scatter_s = np.random.default_rng(0).normal(0, random_sd_s, len(indices))
    return np.cumsum(mean_interval_s + 0.03 * np.sin(1.3 * indices) + scatter_s)


def synthesize_ppg(beat_times_s, duration_s, amplitudes=1.0):
    indices = np.ceil(beat_times_s * RATE_HZ).astype(int)[:, None] + np.arange(2 * RATE_HZ)
    elapsed_s = indices / RATE_HZ - beat_times_s[:, None]
    waves = np.reshape(amplitudes, (-1, 1)) * (elapsed_s / 0.12) ** 2 * np.exp(2 - elapsed_s / 0.06)
    return np.bincount(indices.ravel(), waves.ravel(), duration_s * RATE_HZ)[: duration_s * RATE_HZ]


def synthesize_accel(duration_s, cadence_per_minute):
    phases = 2 * np.pi * cadence_per_minute / 60 * np.arange(duration_s * RATE_HZ) / RATE_HZ
    noise = np.random.default_rng(1).normal(0, 0.05, (len(phases), 3))
    return noise + np.column_stack([3 * np.sin(phases), np.cos(phases), np.full(len(phases), 9.8)])


def compute_rmssd_ms(beat_times_s, duration_s=60):
    return 1000 * np.sqrt(np.mean(np.diff(beat_times_s[beat_times_s < duration_s - 0.3], 2) ** 2))


def insert_dropout(ppg, rows, kind):
    noise = np.random.default_rng(2).normal(0, ppg.std(), rows.stop - rows.start)
    damaged = ppg.copy()
    damaged[rows] = {
        "empty": np.nan,
        "zero": 0.0,
        "held": ppg[rows.start],
        "saturated": 65535.0,
        "noise": noise,
        "clipped noise": np.sign(noise) * ppg.std(),
    }[kind]
    return damaged


@pytest.mark.parametrize("kind", DROPOUT_KINDS)
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("with_accel", [False, True])
def test_only_a_span_without_signal_is_empty(kind, causal, with_accel):
    accel = synthesize_accel(140, 130) if with_accel else None
    ppg = synthesize_ppg(make_beat_times_s(140), 140) + (0.3 * accel[:, 0] if with_accel else 0)
    damaged = insert_dropout(ppg, slice(40 * RATE_HZ, 100 * RATE_HZ), kind)
    table = hrv(damaged, RATE_HZ, accel=accel, window_s=10, causal=causal).set_index("start_s")
    assert table.loc[40:90, MEASURES].isna().all(axis=None)
    assert (table.loc[40:90, "quality"] < MIN_QUALITY).all()
    assert table.loc[[10, 20, 130], "hr_bpm"].to_numpy() == pytest.approx(75, abs=2)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0.0, 512.0])
def test_recording_without_any_signal_is_empty(value):
    values = np.full(20 * RATE_HZ, value)
    for accel in (None, synthesize_accel(20, 130), np.full((len(values), 3), value)):
        assert np.isnan(compute_hrv_metrics(values, RATE_HZ, accel)[:3]).all()
    assert compute_ecg_hrv(values, RATE_HZ, window_s=10)[MEASURES].isna().all(axis=None)


def test_strong_dicrotic_wave_does_not_double_the_rate():
    beat_times_s = make_beat_times_s(60)
    ppg = synthesize_ppg(beat_times_s, 60) + 0.7 * synthesize_ppg(beat_times_s + 0.38, 60)
    assert compute_hrv_metrics(ppg, RATE_HZ).hr_bpm == pytest.approx(75, abs=0.5)


def test_alternating_amplitude_does_not_halve_the_rate():
    beat_times_s = make_beat_times_s(60)
    ppg = synthesize_ppg(beat_times_s, 60, np.resize([1.0, 0.35], len(beat_times_s)))
    assert compute_hrv_metrics(ppg, RATE_HZ).hr_bpm == pytest.approx(75, abs=0.5)


@pytest.mark.parametrize("fault", ["extra", "premature"])
def test_one_false_or_ectopic_beat_does_not_inflate_rmssd(fault):
    beat_times_s = make_beat_times_s(60, mean_interval_s=1.1)
    faulty_s = np.append(beat_times_s, beat_times_s[20] + 0.33)
    if fault == "premature":
        faulty_s = beat_times_s - 0.25 * (np.arange(len(beat_times_s)) == 20)
    rmssd_ms = compute_hrv_metrics(synthesize_ppg(faulty_s, 60), RATE_HZ).rmssd_ms
    assert rmssd_ms == pytest.approx(compute_rmssd_ms(beat_times_s), abs=1.5)


def test_harmonic_of_the_stride_is_not_taken_for_the_pulse():
    accel = synthesize_accel(90, 62)
    ppg = synthesize_ppg(make_beat_times_s(90), 90) + accel[:, 0] + 0.5 * accel[:, 0] ** 2
    assert hrv(ppg, RATE_HZ, accel=accel, window_s=30)["hr_bpm"].to_numpy() == pytest.approx(75, abs=2)


@pytest.mark.parametrize("packet_length", [10, 50])
def test_rmssd_with_lost_packets_is_within_3_ms_or_empty(packet_length):
    ppg = synthesize_ppg(make_beat_times_s(60, random_sd_s=0.015), 60)
    expected = compute_hrv_metrics(ppg, RATE_HZ)
    rng = np.random.default_rng(3)
    answered_fractions = []
    for loss_probability in (0.003, 0.03, 0.1):
        is_lost = np.repeat(rng.random((20, len(ppg) // packet_length)) < loss_probability, packet_length, axis=1)
        table = pd.DataFrame([compute_hrv_metrics(np.where(mask, np.nan, ppg), RATE_HZ) for mask in is_lost])
        assert not ((table["rmssd_ms"] - expected.rmssd_ms).abs() > 3).any()
        assert not ((table["hr_bpm"] - expected.hr_bpm).abs() > 1).any()
        answered_fractions.append(table["rmssd_ms"].notna().mean())
    assert answered_fractions[0] >= 0.9
    assert answered_fractions[-1] <= 0.1


@pytest.mark.parametrize("has_dropout", [False, True])
def test_rmssd_among_artefacts_is_withheld_only_with_a_dropout(has_dropout):
    ppg = insert_dropout(synthesize_ppg(make_beat_times_s(60), 60), slice(10 * RATE_HZ, 18 * RATE_HZ), "noise")
    if has_dropout:
        ppg[40 * RATE_HZ : 40 * RATE_HZ + 30] = np.nan
    metrics = compute_hrv_metrics(ppg, RATE_HZ)
    assert MIN_QUALITY < metrics.quality < MIN_QUALITY_WITH_DROPOUTS
    assert metrics.hr_bpm == pytest.approx(75, abs=0.5)
    assert np.isnan([metrics.rmssd_ms, metrics.sdnn_ms]).tolist() == [has_dropout] * 2


def test_long_window_with_lost_packets_keeps_its_rmssd():
    beat_times_s = make_beat_times_s(400)
    ppg = synthesize_ppg(beat_times_s, 400)
    ppg[np.arange(len(ppg)) % 3000 > 2950] = np.nan
    assert compute_hrv_metrics(ppg, RATE_HZ).rmssd_ms == pytest.approx(compute_rmssd_ms(beat_times_s, 400), abs=1)


def test_causal_windows_ignore_what_follows_a_dropout_at_their_end():
    accel = synthesize_accel(60, 130)
    ppg = synthesize_ppg(make_beat_times_s(60), 60) + accel[:, 0]
    ppg[3950:4050] = np.nan
    accel[3950:4050] = np.nan
    offsets = 50.0 * (np.arange(len(ppg)) >= 4050)
    expected, actual = (
        hrv(ppg + shift, RATE_HZ, accel=accel + shift[:, None], window_s=8, step_s=2, causal=True)[:17]
        for shift in (0 * offsets, offsets * np.sin(np.arange(len(ppg))))
    )
    assert expected["hr_bpm"].notna().all()
    pd.testing.assert_frame_equal(actual, expected, atol=1e-9)


@pytest.mark.real_data
@pytest.mark.parametrize("kind", ["empty", "held"])
def test_treadmill_minute_without_ppg_is_empty(kind):
    for recording in wrist_recordings.load_treadmill(DATA_DIRECTORY, channel=1):
        ppg = insert_dropout(recording.ppg, slice(120 * recording.rate_hz, 180 * recording.rate_hz), kind)
        hr_bpm = hrv(ppg, recording.rate_hz, accel=recording.accel)["hr_bpm"]
        assert np.isnan(hr_bpm[2])
        assert hr_bpm[3] == pytest.approx(recording.reference_bpm[90:117].mean(), abs=3)


@pytest.mark.real_data
def test_heart_rate_in_exercise_is_accurate_or_empty():
    errors_bpm = heart_scores.compute_exercise_errors(DATA_DIRECTORY)
    all_errors_bpm = np.concatenate(list(errors_bpm.values()))
    assert np.isfinite(all_errors_bpm).mean() >= 0.7
    assert (all_errors_bpm > 10).sum() <= 0.05 * np.isfinite(all_errors_bpm).sum()
    # Locked to the stride's third harmonic or to the pedal rate, these two are off by 92 and 48 bpm.
    for name in ("s8_run", "s3_low_resistance_bike"):
        assert (errors_bpm[name] > 10).mean() <= 0.05
        assert not (errors_bpm[name] > 30).any()


def test_causal_cadence_lock_depends_on_earlier_frames_only():
    accel = synthesize_accel(60, 57)
    spectra = compute_spectra(synthesize_ppg(make_beat_times_s(60), 60), accel, RATE_HZ)
    hr_bpm = np.where(np.arange(len(spectra.is_moving)) == 10, 57.0, 75.0)
    assert np.flatnonzero(~is_trackable(spectra, hr_bpm, causal=True)).tolist() == [10, 11, 12, 13]
    assert np.flatnonzero(~is_trackable(spectra, hr_bpm, causal=False)).tolist() == [7, 8, 9, 10, 11, 12, 13]


@pytest.mark.parametrize(("rate_hz", "sign"), [(100, 1), (100, -1), (64, 1), (256, -1)])
def test_metrics_match_known_beats(rate_hz, sign):
    _, ppg, intervals_s = make_known_beats(rate_hz)
    result = compute_hrv_metrics(sign * 1e4 * ppg - 3e5, rate_hz)
    assert result.hr_bpm == pytest.approx(60 / intervals_s.mean(), abs=0.2)
    assert result.rmssd_ms == pytest.approx(1000 * np.sqrt(np.mean(np.diff(intervals_s) ** 2)), abs=1.5)
    assert result.sdnn_ms == pytest.approx(1000 * intervals_s.std(), abs=1.5)


def test_causal_windows_use_nothing_after_their_end():
    times_s, ppg, _ = make_known_beats(64)
    accel = np.column_stack([np.sin(13 * times_s) * (times_s > 25), 0 * times_s, 9.8 + 0 * times_s])
    ppg = ppg / ppg.std() + 3 * accel[:, 0]
    is_future = times_s >= 40
    original, perturbed = (
        hrv(ppg + noise * is_future, 64, accel=accel + noise * is_future[:, None], window_s=8, step_s=2, causal=True)
        for noise in (0, 50)
    )
    pd.testing.assert_frame_equal(original.query("start_s <= 32"), perturbed.query("start_s <= 32"), atol=1e-9)
    assert original["hr_bpm"].to_numpy() == pytest.approx(75, abs=2)
    assert not original.equals(perturbed)


@pytest.mark.real_data
def test_resting_wrists_match_their_ecg():
    errors = heart_scores.compute_resting_errors(DATA_DIRECTORY).abs()
    assert errors["rmssd_ms"].notna().mean() >= 0.95
    assert errors["rmssd_ms"].mean() <= 2.5
    assert errors["hr_bpm"].mean() < 0.5


@pytest.mark.real_data
@pytest.mark.parametrize(("causal", "limit_bpm"), [(False, 1.0), (True, 1.5)])
@pytest.mark.slow
def test_heart_rate_while_running(causal, limit_bpm):
    errors = np.abs(heart_scores.compute_treadmill_errors(DATA_DIRECTORY, channel=1, causal=causal))
    assert np.isfinite(errors).mean() > 0.98
    assert np.nanmean(errors) <= limit_bpm


@pytest.mark.real_data
@pytest.mark.slow
def test_heart_rate_under_irregular_arm_movement():
    errors = np.abs(heart_scores.compute_arm_movement_errors(DATA_DIRECTORY, with_accel=True))
    assert np.isfinite(errors).mean() > 0.8
    assert np.nanmean(errors) < 2


@pytest.mark.real_data
def test_resting_fingers_match_their_ecg():
    assert heart_scores.compute_finger_errors(DATA_DIRECTORY)["rmssd_ms"].abs().median() < 4


def test_white_noise_gives_no_heart_rate():
    assert np.isnan(compute_hrv_metrics(np.random.default_rng(0).normal(size=6000), 100).hr_bpm)
    noise = np.random.default_rng(1).normal(size=(6000, 4))
    assert np.isnan(compute_hrv_metrics(noise[:, 0], 100, noise[:, 1:]).hr_bpm)


def test_only_whole_windows_are_returned():
    assert hrv(make_known_beats(100).ppg, 100, window_s=25, step_s=10)["start_s"].tolist() == [0, 10, 20, 30]


def test_signal_shorter_than_a_window_gives_an_empty_table():
    table = hrv(make_known_beats(100).ppg[:100], 100)
    assert table.empty
    assert list(table) == ["start_s", "hr_bpm", "rmssd_ms", "sdnn_ms", "quality"]


def test_mostly_missing_window_is_empty():
    times_s, ppg, _ = make_known_beats(100)
    assert hrv(np.where(times_s < 25, np.nan, ppg), 100, window_s=30)["hr_bpm"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rate_hz": 10}, "rate must be between 20 and 20000 Hz, got 10"),
        ({"window_s": 5}, "at least 8 s, got 5"),
        ({"window_s": np.inf}, "got inf"),
        ({"step_s": 0}, "above 0 s, got 0"),
        ({"step_s": np.inf}, "got inf"),
        ({"step_s": 1e-320, "window_s": 8}, "more than 1,000,000 windows"),
        ({"accel": np.zeros((6000, 2))}, r"accel must have shape \(6000, 3\)"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(TakeoverError, match=message):
        hrv(np.zeros(6000), **{"rate_hz": 100} | arguments)

"""Packets, loss and invalid samples, through labels, timelines, model inputs and the console."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from support.sensor_delivery import compute_trailing_hrv, simulate_delivery
from support.studies import make_study
from takeover import workflows
from takeover.analysis.report.sections.methods import _describe_sensor
from takeover.experiment.console.signal_preview import SignalPreviewBuffer
from takeover.experiment.session.telemetry import EGO
from takeover.experiment.virtual.participant_model import ParticipantModel, PhysiologicalState
from takeover.experiment.virtual.wearable_generator import WearableGenerator
from takeover.experiment.virtual.wireless_link import WirelessLink
from takeover.labeling.measures.stream_quality import compute_stream_quality
from takeover.labeling.run_recording import RunRecording
from takeover.models.data.preprocessing import ParticipantBaseline, Preprocessor, read_recorded_signals
from takeover.models.inference.monitor import InputBuffer
from takeover.recording.sources.base import ClockOffset, Samples, StreamStatus
from takeover.recording.streams import StreamSpec
from takeover.recording.xdf_writer import XdfWriter
from takeover.study.directory import Study

PPG = StreamSpec("Watch", "PPG", ("ppg",), 100, roles=(("ppg", (0,)),))
INTERVALS_S = 60 / 72 + 0.025 * np.sin(1.3 * np.arange(200))
EXPECTED_RMSSD_MS = 1000 * np.sqrt(np.mean(np.diff(INTERVALS_S) ** 2))


def synthesize_ppg(times_s):
    """Return a column with 72 bpm and EXPECTED_RMSSD_MS."""
    since_beats_s = np.maximum(times_s[:, None] - np.cumsum(INTERVALS_S) + 2, 0)
    return ((since_beats_s / 0.16) ** 2 * np.exp(-since_beats_s / 0.08)).sum(axis=1, keepdims=True)


def label_stream(tmp_path, timestamps_s, values):
    """Import the PPG with a TOR at 90 s, and return its row of events and its timeline."""
    with XdfWriter(tmp_path / "watch.xdf") as writer:
        writer.write(replace(PPG, roles=()), timestamps_s, values)
    (tmp_path / "events.csv").write_text("scenario,tor_s,takeover_s,reengage_s\nworks,90,91,100\n")
    directory = make_study(tmp_path / "study", recording={"streams": [{"name": PPG.name, "role": "ppg"}]})
    workflows.import_session(directory, "P01", tmp_path / "events.csv", [tmp_path / "watch.xdf"])
    return workflows.label(directory).iloc[0], pd.read_parquet(directory / "derived/timelines/P01/run-001.parquet")


@pytest.mark.parametrize("fault", ["bunched", "late"])
def test_packet_delivery_does_not_affect_labels_or_timeline(tmp_path, fault):
    packet_indices = np.arange(12000) // 50
    times_s = np.arange(12000) / 100
    timestamps_s = (packet_indices + 1) / 2 if fault == "bunched" else times_s + 0.35 * (packet_indices % 10 == 5)
    row, timeline = label_stream(tmp_path, timestamps_s, synthesize_ppg(times_s))
    assert row["hr_bpm"] == pytest.approx(72, abs=0.1)
    assert row["rmssd_ms"] == pytest.approx(EXPECTED_RMSSD_MS, abs=1)
    assert row["physiology_window_s"] == 60
    assert timeline.loc[timeline["time_s"].between(1, 119), "ppg_valid"].all()


def test_lost_packets_are_treated_as_missing_samples(tmp_path):
    delivery = simulate_delivery(0, packet_size=10, loss_probability=0.01)
    row, timeline = label_stream(tmp_path, delivery.timestamps_s, synthesize_ppg(delivery.true_times_s))
    assert row["hr_bpm"] == pytest.approx(72, abs=0.2)
    assert row["rmssd_ms"] == pytest.approx(EXPECTED_RMSSD_MS, abs=3)
    timeline = timeline[timeline["time_s"].between(1, 119)]
    is_lost = ~np.isin((100 * timeline["time_s"]).round(), delivery.indices)
    assert is_lost.any()
    assert timeline.loc[is_lost, ["ppg", "ppg_filtered"]].isna().all(axis=None)
    assert (~timeline["ppg_valid"]).sum() <= 1.2 * is_lost.sum()


@pytest.mark.parametrize("value", [np.nan, 512.0])
def test_invalid_samples_give_no_heart_rate(tmp_path, value):
    times_s = np.arange(12000) / 100
    values = np.where(times_s[:, None] < 24, synthesize_ppg(times_s), value)
    row, timeline = label_stream(tmp_path, times_s, values)
    assert (pd.isna(row["hr_bpm"]), row["physiology_missing_reason"]) == (True, "no valid samples")
    assert not timeline.loc[timeline["time_s"] > 24, "ppg_valid"].any()


@pytest.mark.parametrize("value", [np.nan, 512.0])
def test_invalid_samples_do_not_count_as_coverage(tmp_path, value):
    times_s = np.arange(12000) / 100
    with XdfWriter(tmp_path / "drive.xdf") as writer:
        writer.write(EGO, times_s[::4], np.zeros((3000, len(EGO.channels))))
        writer.write(PPG, times_s, np.where(times_s[:, None] < 24, synthesize_ppg(times_s), value))
    [quality] = (row for row in compute_stream_quality(RunRecording(tmp_path / "drive.xdf")) if row["role"])
    assert quality["samples"] == pytest.approx(quality["expected_samples"], abs=1)
    assert quality["valid_samples"] == pytest.approx(2400, abs=1)
    assert quality["longest_gap_s"] == pytest.approx(96, abs=0.1)
    description = _describe_sensor("ppg", pd.DataFrame([quality | {"participant": "P01"}]))
    assert description == "PPG at 100 Hz (1 participant, 20% of the expected samples)"


@pytest.mark.parametrize("stamping", ["device", "bunched", "backdated"])
def test_live_inputs_equal_offline_ones(tmp_path, stamping):
    delivery = simulate_delivery(
        1, packet_size=25, stamping=stamping, latency_s=0.02, loss_probability=0.01, stall_count=3
    )
    values = synthesize_ppg(delivery.true_times_s)
    with XdfWriter(tmp_path / "run.xdf") as writer:
        writer.write(PPG, delivery.timestamps_s, values)
    signals = read_recorded_signals(RunRecording(tmp_path / "run.xdf"))
    preprocessor = Preprocessor(["ppg", "hrv"], 5.0)
    shift_s = 98765.4321
    listener = InputBuffer(Study(make_study(tmp_path / "study")))
    listener.add_item(ClockOffset(PPG, 0.0, 0.0))
    heart_rates_bpm = []
    for rows in np.array_split(np.arange(len(values)), 20):
        listener.add_item(Samples(PPG, delivery.timestamps_s[rows] + shift_s, values[rows]))
        end_s = delivery.timestamps_s[: rows[-1] + 1].max() - 0.0123
        live = preprocessor.compute_inputs(end_s + shift_s, listener.signals, [], ParticipantBaseline())
        for name, expected in preprocessor.compute_inputs(end_s, signals, [], ParticipantBaseline()).items():
            np.testing.assert_allclose(live[name], expected, atol=1e-5)
        heart_rates_bpm.append(np.expm1(live["hrv"][0]))
    assert heart_rates_bpm[-8:] == pytest.approx([72] * 8, abs=0.5)


def test_console_shows_heart_rate_despite_lost_packets():
    delivery = simulate_delivery(0, duration_s=30, packet_size=50, stamping="bunched", loss_probability=0.04)
    buffer = SignalPreviewBuffer()
    for rows in np.arange(len(delivery.indices)).reshape(-1, 50):
        samples = Samples(PPG, delivery.timestamps_s[rows], synthesize_ppg(delivery.true_times_s[rows]))
        buffer.add_samples([StreamStatus(PPG.name, True, None, 100, 100, 0.0)], [samples])
    [preview] = buffer.create_previews()
    assert preview["quality"] == "pulse 72 bpm"
    assert (np.diff(preview["times_s"]) > 0).all()


class PpgSink:
    def __init__(self):
        self.timestamps_s = np.empty(0)
        self.ppg = np.empty(0)

    def write(self, stream, times_s, values):
        self.timestamps_s = np.append(self.timestamps_s, times_s)
        self.ppg = np.append(self.ppg, values)


def test_wireless_link_faults_preserve_virtual_heart_rate():
    errors = []
    lost_count = 0
    for index in range(10):
        model = ParticipantModel((1, index))
        ideal = PpgSink()
        imperfect = PpgSink()
        link = WirelessLink(imperfect, model.create_rng(12))
        for sink in (ideal, link):
            generator = WearableGenerator(model, sink, ["ppg"])
            for now_s in np.arange(0, 65, 0.5):
                generator.write_samples(now_s, PhysiologicalState(0.0, 5.0, 0.0, "resting"))
        assert (np.diff(imperfect.timestamps_s) < 0).any()
        lost_count += np.count_nonzero(np.diff(np.flatnonzero(np.isin(ideal.ppg, imperfect.ppg))) > 1)
        expected, actual = (compute_trailing_hrv(sink.timestamps_s, sink.ppg, 63.0) for sink in (ideal, imperfect))
        errors.append(np.abs([actual.hr_bpm - expected.hr_bpm, actual.rmssd_ms - expected.rmssd_ms]))
    assert lost_count > 0
    assert (np.array(errors) < (0.3, 3)).all(axis=1).sum() >= 9

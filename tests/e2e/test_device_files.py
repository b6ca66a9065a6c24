"""Devices' exports and users' signal tables, through `hrv`, `import` and `replay`."""

import shutil
import struct
from datetime import date, time
from functools import partial

import edfio
import numpy as np
import pandas as pd
import pytest
import pyxdf

from support import device_files as files
from support.device_files import HEART_RATE_BPM, START_S, make_ppg, make_times, write_rows
from support.studies import load_recording, make_study
from takeover import workflows
from takeover.cli import app
from takeover.common.errors import TakeoverError
from takeover.exchange.importers.summary import summarize_import
from takeover.recording.streams import StreamSpec
from takeover.recording.xdf_format import BOUNDARY
from takeover.recording.xdf_writer import XdfWriter
from takeover.workflows.heart import hrv_file

TIMES_S = make_times(50)
PPG = make_ppg(TIMES_S)
SAMPLE_INDICES = np.arange(len(PPG))


def import_files(tmp_path, paths, *, events=files.EVENTS, streams=(), **options):
    """Return the recording of P01, after importing `paths` into tmp_path/study."""
    study_directory = tmp_path / "study"
    if not study_directory.exists():
        make_study(study_directory, recording={"streams": list(streams)})
    (tmp_path / "events.csv").write_text(events)
    workflows.import_session(study_directory, "P01", tmp_path / "events.csv", paths, **options)
    return load_recording(study_directory, "P01")


def compute_heart_rates(path, tmp_path, **options):
    return hrv_file(path, tmp_path / "out.csv", **options)[0]["hr_bpm"].tolist()


def get_value_at(stream, time_s):
    return stream.values[np.abs(stream.times_s - time_s).argmin()]


def write_empatica_archive(directory):
    return directory / shutil.make_archive(directory / "1700000000_A03F", "zip", files.write_empatica(directory / "e4"))


def write_bdf(directory, name="amplifier.bdf", label="PPG", starttime=time(22, 13, 20)):
    signals = [edfio.BdfSignal(PPG, 50, label=label, physical_dimension="uV")]
    recording = edfio.Recording(startdate=date(2023, 11, 14))
    edfio.Bdf(signals, recording=recording, starttime=starttime).write(directory / name)
    return directory / name


def write_table(header_lines, columns, directory, separator=",", line_end="\n"):
    return write_rows(directory / "table.csv", header_lines, columns, separator, line_end)


PULSE_WRITERS = {
    "empatica_file": lambda directory: files.write_empatica(directory) / "BVP.csv",
    "empatica_archive": write_empatica_archive,
    "polar_ppg": files.write_polar_ppg,
    "polar_ecg": files.write_polar_ecg,
    "emotibit_parsed": lambda directory: files.write_emotibit_parsed(directory / "parsed"),
    "emotibit_raw": files.write_emotibit_raw,
    "shimmer": files.write_shimmer,
    "opensignals": files.write_opensignals,
    "bdf": write_bdf,
    "text_column": partial(write_table, ["time_s,TypeTag,PPG"], [TIMES_S, ["PG"] * len(PPG), PPG]),
    "time_suffix": partial(write_table, ["time_ms,ppg"], [20 * SAMPLE_INDICES, PPG]),
    "units_row": partial(write_table, ["Time,PPG", "ms,mV"], [20 * SAMPLE_INDICES, PPG]),
    "unix_ms": partial(write_table, ["timestamp,ppg"], [1000 * START_S + 20 * SAMPLE_INDICES, PPG]),
    "iso_times": partial(write_table, ["time,ppg"], [files.format_wall_clock(TIMES_S, "%Y-%m-%d %H:%M:%S.%f"), PPG]),
    "duplicate_time": partial(write_table, ["time_s,ppg"], [np.where(SAMPLE_INDICES == 501, 10, TIMES_S), PPG]),
    "comment_header": partial(
        write_table,
        ["# Recorder", '# {"device": {"column": ["n", "DI", "PPG"], "sampling rate": 50}}', "# End"],
        [SAMPLE_INDICES, 0 * SAMPLE_INDICES, PPG],
        separator="\t",
        line_end="\t\n",
    ),
}


@pytest.mark.parametrize("name", PULSE_WRITERS)
def test_hrv_reads_format_without_options(tmp_path, name):
    path = PULSE_WRITERS[name](tmp_path)
    assert compute_heart_rates(path, tmp_path) == pytest.approx([HEART_RATE_BPM], abs=0.2)


def test_reference_ecg_is_aligned_by_its_date(tmp_path):
    times_s = make_times(130)[20 * 130 :]
    ecg_path = files.write_polar(tmp_path, "ECG", "ecg [uV]", times_s, [1000 * files.make_ecg_mv(times_s)], "H10")
    table, _ = hrv_file(files.write_polar_ppg(tmp_path), tmp_path / "out.csv", ecg_file=ecg_path, window_s=20)
    assert table["ecg_hr_bpm"].tolist() == pytest.approx([np.nan, 72, 72], abs=0.2, nan_ok=True)


def test_replay_plays_each_stream_at_its_own_rate(tmp_path, monkeypatch):
    played_streams = []
    monkeypatch.setattr("takeover.recording.replay.play_streams", lambda streams, **_: played_streams.extend(streams))
    workflows.replay(write_empatica_archive(tmp_path))
    rates_hz = {stream.spec.name: stream.spec.rate_hz for stream in played_streams}
    assert rates_hz == {"ACC": 32, "BVP": 64, "EDA": 4, "HR": 1, "IBI": 0, "TEMP": 4, "tags": 0}


def test_rows_may_end_in_a_separator(tmp_path):
    path = write_table(["n;channel 0;ambient"], [SAMPLE_INDICES, PPG, -PPG], tmp_path, ";", ";\n")
    assert compute_heart_rates(path, tmp_path, rate_hz=50) == pytest.approx([HEART_RATE_BPM], abs=0.2)


@pytest.mark.parametrize("name", ["empatica_archive", "emotibit_parsed", "emotibit_raw", "shimmer", "opensignals"])
def test_import_interprets_device_format_without_settings(tmp_path, name, caplog):
    recording = import_files(tmp_path, [PULSE_WRITERS[name](tmp_path)], timezone="UTC")
    assert get_value_at(recording.get_role_stream("eda"), 30) == pytest.approx([0.8], abs=0.01)
    assert recording.get_role_stream("ppg").times_s[0] == pytest.approx(0, abs=0.002)
    if name.startswith(("emotibit", "shimmer")):
        assert get_value_at(recording.get_role_stream("imu"), 30) == pytest.approx([0, 0, 9.80665, np.pi / 2, 0, 0])
    summary = summarize_import(tmp_path / "study/raw/P01/run-001")
    assert summary.time_zero.timestamp() == pytest.approx(START_S, abs=0.002)
    assert summary.warnings == caplog.messages == []


def test_empatica_files_keep_their_own_timing(tmp_path):
    streams = import_files(tmp_path, sorted(files.write_empatica(tmp_path / "e4").iterdir())).streams
    layouts = {name: (stream.spec.rate_hz, stream.times_s[0], *stream.values[0]) for name, stream in streams.items()}
    assert layouts["BVP"] == (64, 0, 500)
    assert layouts["ACC"] == (32, 0, -0.25, 0, 62 / 64)
    assert layouts["TEMP"] == (4, 0, 31)
    assert layouts["HR"] == (1, 10, 72)
    assert layouts["IBI"] == (0, 20.5, 0.828125)
    assert streams["tags"].times_s.tolist() == [30.25, 40.5]
    assert workflows.label(tmp_path / "study")["hr_bpm"].tolist() == pytest.approx([HEART_RATE_BPM], abs=0.1)


def test_polar_files_combine_on_the_phone_clock(tmp_path):
    directory = tmp_path / "polar"
    directory.mkdir()
    files.write_polar_ecg(directory)
    for kind, unit, times_s, row in (
        ("ACC", "mg", make_times(52), (0, 0, 1000)),
        ("GYRO", "dps", make_times(52) + 0.007, (90, 0, 0)),
    ):
        header = ";".join(f"{axis} [{unit}]" for axis in "XYZ")
        files.write_polar(directory, kind, header, times_s, [np.full(len(times_s), value) for value in row])
    (directory / "HR.txt").write_text(
        "Phone timestamp;HR [bpm];HRV [ms];Breathing interval [rpm];\n"
        "2023-11-14T22:13:21.000;90\n2023-11-14T22:13:22.000;94;12,1\n"
    )
    (directory / "RR.txt").write_text("Phone timestamp;RR-interval [ms]\n2023-11-14T22:13:23.500;833\n")
    (directory / "MARKER.txt").write_text("Phone timestamp;Marker start/stop\n2023-11-14T22:13:25.000;MARKER_START \n")
    recording = import_files(tmp_path, [directory])
    assert recording.get_role_stream("ecg").values.max() == pytest.approx(1, abs=0.01)
    assert recording.get_role_stream("resp") is None
    assert get_value_at(recording.get_role_stream("imu"), 30) == pytest.approx([0, 0, 9.80665, np.pi / 2, 0, 0])
    np.testing.assert_array_equal(recording.streams["Polar HR"]["HRV"], [np.nan, 12.1])
    assert recording.streams["Polar RR"].times_s == pytest.approx([3.5], abs=0.002)
    assert recording.streams["Polar MARKER"].values.tolist() == [["MARKER_START"]]


def test_dated_files_are_aligned_with_the_events_clock(tmp_path):
    paths = [files.write_empatica(tmp_path / "e4"), write_bdf(tmp_path, label="Resp", starttime=time(23, 13, 25))]
    unix_events = f"scenario,tor_s,takeover_s,cleared_s\nworks,{START_S + 62},{START_S + 63},{START_S + 64}\n"
    recording = import_files(tmp_path, paths, events=unix_events, timezone="Europe/Berlin")
    assert recording.get_role_stream("resp").times_s[0] == START_S + 5
    recording = import_files(tmp_path, paths, timezone="Europe/Berlin", time_zero="2023-11-14T23:13:18", replace=True)
    assert [recording.get_role_stream(role).times_s[0] for role in ("ppg", "resp")] == [2, 7]
    with pytest.raises(TakeoverError, match=r"no tor_s lies within 'Resp'.*--timezone"):
        import_files(tmp_path, paths, timezone="UTC", replace=True)


def test_dated_file_beside_a_foreign_clock_needs_time_zero(tmp_path):
    table_path = write_table(["time_s,resp"], [810 + TIMES_S, PPG], tmp_path)
    with pytest.raises(TakeoverError, match=r"starts at 810\.0 s.*--time-zero"):
        import_files(tmp_path, [files.write_empatica(tmp_path / "e4"), table_path])


def test_empty_cells_of_one_column_are_a_gap(tmp_path):
    cells = ["" if 10 <= time_s < 40 else value for time_s, value in zip(TIMES_S, PPG, strict=True)]
    heart_rates = compute_heart_rates(write_table(["ppg"], [cells], tmp_path), tmp_path, rate_hz=50, window_s=10)
    assert heart_rates == pytest.approx([72, np.nan, np.nan, np.nan, 72, 72], abs=0.5, nan_ok=True)


@pytest.mark.parametrize(
    ("header", "times", "rate_hz", "message"),
    [
        ("time_s", TIMES_S, 100, "--rate is 100 Hz, but the file's own times give 50 Hz"),
        ("time", 20 * SAMPLE_INDICES, None, "column time: samples are 20 apart.*time_ms for milliseconds"),
        ("time [ticks]", SAMPLE_INDICES, None, r"column time \[ticks\]: the unit 'ticks' is unknown"),
        ("time_s", np.append(TIMES_S[:-1], 1_900_000), None, "data row 3300: the time jumps from 65.960 to 1900000"),
        ("time_s", np.where(SAMPLE_INDICES == 7, np.nan, TIMES_S), None, "data row 8: the time is missing"),
    ],
)
def test_implausible_times_are_rejected(tmp_path, header, times, rate_hz, message):
    with pytest.raises(TakeoverError, match=message):
        compute_heart_rates(write_table([f"{header},ppg"], [times, PPG], tmp_path), tmp_path, rate_hz=rate_hz)


@pytest.mark.parametrize(("unit", "value"), [("S", 2e-6), ("nS", 2000), ("µS", 2), ("kOhm", 500)])
def test_eda_is_converted_to_microsiemens(tmp_path, unit, value):
    path = write_table([f"time_s,EDA [{unit}]"], [TIMES_S, np.full(len(PPG), value)], tmp_path)
    assert import_files(tmp_path, [path]).get_role_stream("eda").values[0] == pytest.approx([2])


@pytest.mark.parametrize(
    ("header", "message"),
    [("EDA [furlong]", "'furlong' is unknown"), ("EDA [S]", "implausible"), ("EDA", "implausible")],
)
def test_unknown_or_implausible_eda_unit_is_rejected(tmp_path, header, message):
    with pytest.raises(TakeoverError, match=f"column eda.*{message}"):
        import_files(tmp_path, [write_table([f"time_s,{header}"], [TIMES_S, PPG], tmp_path)])


def test_acceleration_in_g_without_a_unit_is_rejected(tmp_path):
    columns = [TIMES_S, *(np.full(len(PPG), value) for value in (0, 0, 1, 0, 0, 0))]
    path = write_table(["time_s,ax,ay,az,gx,gy,gz"], columns, tmp_path)
    with pytest.raises(TakeoverError, match="column ax: the median acceleration is 1 m/s²"):
        import_files(tmp_path, [path], streams=[{"name": "table", "role": "imu"}])


def write_xdf(path):
    """Write PPG in chunks of 50 samples, with a boundary after each."""
    with XdfWriter(path) as writer:
        for start in range(0, len(PPG), 50):
            rows = slice(start, start + 50)
            writer.write(StreamSpec("Band", "PPG", ("ch1",), 50), TIMES_S[rows], PPG[rows, None])
            writer.sync()
    return path


@pytest.mark.parametrize("damage", ["tail", "middle", "truncated"])
def test_damaged_xdf_gives_what_pyxdf_recovers(tmp_path, damage, caplog):
    data = write_xdf(tmp_path / "intact.xdf").read_bytes()
    boundary_start = data.index(BOUNDARY, len(data) // 2) - 4
    damaged_data = {
        "tail": data + b"mp><sample_count>3300</sample_count></info>",
        "middle": data[:boundary_start] + b"\x07" * 100 + data[boundary_start + 100 :],
        "truncated": data[:-600],
    }
    path = tmp_path / "damaged.xdf"
    path.write_bytes(damaged_data[damage])
    [expected], _ = pyxdf.load_xdf(path, dejitter_timestamps=False)
    caplog.clear()
    ppg = import_files(tmp_path, [path]).get_role_stream("ppg")
    np.testing.assert_array_equal(ppg.values, expected["time_series"])
    assert len(ppg.values) == (3300 if damage == "tail" else 3250)
    [message] = caplog.messages
    assert ("ends in the middle" if damage == "truncated" else "is damaged in 1 region(s), from byte") in message


def test_xdf_stream_is_chosen_by_hostname(tmp_path):
    with XdfWriter(tmp_path / "two.xdf") as writer:
        for name, hostname, values in (("WatchB", "room-b", 0 * PPG), ("WatchA", "room-a", PPG)):
            source_xml = f"<info><hostname>{hostname}</hostname></info>"
            writer.write(StreamSpec(name, "PPG", ("PPG",), 50, source_xml=source_xml), TIMES_S, values[:, None])
    path = tmp_path / "two.xdf"
    path.write_bytes(path.read_bytes().replace(b"WatchB", b"WatchA"))
    recording = import_files(tmp_path, [path], streams=[{"name": "WatchA", "role": "ppg", "hostname": "room-a"}])
    np.testing.assert_array_equal(recording.get_role_stream("ppg").values[:, 0], PPG)
    assert "WatchA@room-b" in recording.streams
    exported_paths = list(workflows.export(tmp_path / "study", tmp_path / "bids").rglob("*_physio.json"))
    assert len(exported_paths) == 2
    assert not any("room" in path.name for path in exported_paths)


def test_wfdb_signal_file_is_copied_whatever_its_name(tmp_path):
    (tmp_path / "rec.hea").write_text(f"rec 1 50 {len(PPG)}\nrec_p.dat 16 1000/NU 16 0 500 0 0 PLETH\n")
    signal_bytes = struct.pack(f"<{len(PPG)}h", *PPG.astype(int))
    (tmp_path / "rec_p.dat").write_bytes(signal_bytes)
    import_files(tmp_path, [tmp_path / "rec.hea"])
    assert (tmp_path / "study/raw/P01/run-001/source-3-rec_p.dat").read_bytes() == signal_bytes


def test_import_summary_reports_a_trial_without_valid_samples(tmp_path, capsys):
    path = write_table(["time_s,ppg"], [TIMES_S, np.where(TIMES_S < 33, PPG, np.nan)], tmp_path)
    events = pd.DataFrame({"scenario": "works", "tor_s": [20, 62], "takeover_s": [21, 63], "cleared_s": [22, 64]})
    events.assign(ndrt_s=10).to_csv(tmp_path / "events.csv", index=False)
    arguments = ["import", make_study(tmp_path / "study"), "P01", path, "--events", tmp_path / "events.csv"]
    app(list(map(str, arguments)), standalone_mode=False)
    output, errors = capsys.readouterr()
    assert output.splitlines()[-1].split() == ["table", "ppg", "ppg", "50.00", "0.00", "65.98", "50.0%"]
    assert errors == "Warning: No valid ppg sample before the TOR of trial 2.\n"


def test_replace_keeps_the_old_import_until_withdrawal(tmp_path):
    paths = [write_table(["ppg"], [PPG], tmp_path)]
    study_directory = tmp_path / "study"
    import_files(tmp_path, paths, rate_hz=45)
    assert workflows.label(study_directory)["hr_bpm"].tolist() == pytest.approx([64.8], abs=0.2)
    directory = study_directory / "raw/P01"
    old_files = {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}
    with pytest.raises(TakeoverError, match="add --replace"):
        import_files(tmp_path, paths, rate_hz=50)
    with pytest.raises(TakeoverError, match="no tor_s lies within"):
        import_files(tmp_path, paths, rate_hz=500, replace=True)
    assert not (directory / "superseded").exists()

    import_files(tmp_path, paths, rate_hz=50, replace=True)
    assert workflows.label(study_directory)["hr_bpm"].tolist() == pytest.approx([HEART_RATE_BPM], abs=0.2)
    assert pd.read_csv(study_directory / "derived/damage.csv").empty
    assert (directory / "run-001/checksums.json").exists()
    assert {name: (directory / "superseded/001" / name).read_bytes() for name in old_files} == old_files
    workflows.withdraw(study_directory, "P01")
    assert not list(study_directory.rglob("*.xdf"))


def test_replace_never_touches_a_recorded_session(tmp_path):
    import_files(tmp_path, [])
    run_directory = tmp_path / "study/raw/P01/run-001"
    (run_directory / "checksums.json").unlink()
    info = (run_directory / "run.json").read_text()
    (run_directory / "run.json").write_text(info.replace('"simulator": "imported"', '"simulator": "builtin"'))
    with pytest.raises(TakeoverError, match=r"already a name in .*\. Use another\.$"):
        import_files(tmp_path, [], replace=True)

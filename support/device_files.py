"""Writes devices' exports in their real layouts, around one synthetic pulse of 72 bpm."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd

START_S = 1_700_000_000  # 2023-11-14 22:13:20 UTC
DURATION_S = 66
HEART_RATE_BPM = 72
EVENTS = "scenario,tor_s,takeover_s,cleared_s\nworks,62,63,64\n"


def make_times(rate_hz):
    return np.arange(DURATION_S * rate_hz) / rate_hz


def make_ppg(times_s):
    phase_s = times_s % (60 / HEART_RATE_BPM)
    return np.round(500 + 4e5 * phase_s**2 * np.exp(-phase_s / 0.07))


def make_ecg_mv(times_s):
    return np.exp(-(((times_s % (60 / HEART_RATE_BPM) - 0.4) / 0.012) ** 2))


def make_eda_us(times_s):
    return 0.5 + times_s / 100


def format_wall_clock(times_s, time_format):
    return pd.to_datetime(np.round((START_S + times_s) * 1000), unit="ms").strftime(time_format)


def write_rows(path, header_lines, columns, separator=",", line_end="\n"):
    rows = (separator.join(map(str, row)) + line_end for row in zip(*columns, strict=True))
    path.write_text("".join(f"{line}\n" for line in header_lines) + "".join(rows), encoding="utf-8")
    return path


def write_empatica(directory):
    directory.mkdir(exist_ok=True)
    sensors = {
        "BVP": (64, [make_ppg(make_times(64))]),
        "EDA": (4, [make_eda_us(make_times(4))]),
        "TEMP": (4, [31 + make_times(4) / 100]),
        "HR": (1, [np.full(DURATION_S, 72.0)]),
        "ACC": (32, [np.full(32 * DURATION_S, count) for count in (-16, 0, 62)]),
    }
    for name, (rate_hz, columns) in sensors.items():
        start_s = START_S + 10 * (name == "HR")
        header_lines = [", ".join([f"{value:.6f}"] * len(columns)) for value in (start_s, rate_hz)]
        write_rows(directory / f"{name}.csv", header_lines, columns)
    (directory / "IBI.csv").write_text(f"{START_S}.000000, IBI\n20.500000,0.828125\n21.328125,0.843750\n")
    (directory / "tags.csv").write_text(f"{START_S + 30}.25\n{START_S + 40}.50\n")
    (directory / "info.txt").write_text(".csv files in this archive are in the following format:\n\nBVP.csv\n")
    return directory


def write_polar(directory, kind, header, times_s, columns, model="Sense"):
    phone_times = [text[:-3] for text in format_wall_clock(times_s, "%Y-%m-%dT%H:%M:%S.%f")]
    sensor_times_ns = 599_616_000_000_000_000 + np.round(times_s * 1e9).astype(np.int64)
    path = directory / f"Polar_{model}_A1B2C3D4_20231114_221320_{kind}.txt"
    header_lines = [f"Phone timestamp;sensor timestamp [ns];{header}"]
    return write_rows(path, header_lines, [phone_times, sensor_times_ns, *columns], ";", ";\n")


def write_polar_ppg(directory):
    times_s = make_times(55)
    columns = [make_ppg(times_s)] * 3 + [np.full(len(times_s), -600)]
    return write_polar(directory, "PPG", "channel 0;channel 1;channel 2;ambient", times_s, columns)


def write_polar_ecg(directory):
    times_s = make_times(130)
    columns = [1000 * times_s, np.round(1000 * make_ecg_mv(times_s))]
    return write_polar(directory, "ECG", "timestamp [ms];ecg [uV]", times_s, columns, "H10")


def make_emotibit_signals():
    times_s = make_times(25)
    motion = {"AX": 0.0, "AY": 0.0, "AZ": 1.0, "GX": 90.0, "GY": 0.0, "GZ": np.sin(np.pi * times_s).round(3)}
    signals = {tag: (times_s, np.full(len(times_s), value)) for tag, value in motion.items()}
    signals |= {tag: (times_s, make_ppg(times_s)) for tag in ("PG", "PI")}
    return signals | {"EA": (make_times(15), make_eda_us(make_times(15)))}


def write_emotibit_parsed(directory):
    directory.mkdir(exist_ok=True)
    header = "LocalTimestamp,EmotiBitTimestamp,PacketNumber,DataLength,TypeTag,ProtocolVersion,DataReliability"
    for tag, (times_s, values) in make_emotibit_signals().items():
        columns = [START_S + times_s, 5000 + 1000 * times_s, [f"1,3,{tag},1,100"] * len(times_s), values]
        write_rows(directory / f"recording_{tag}.csv", [f"{header},{tag}"], columns)
    (directory / "recording_AK.csv").write_text(f"{header},AK\n{START_S},5000,1,2,AK,1,100,RD\n")
    (directory / "recording_info.json").write_text("[]")
    return directory


def write_emotibit_raw(directory):
    lines = [(0, f"5000,1,1,TL,1,100,{datetime.fromtimestamp(START_S, UTC):%Y-%m-%d_%H-%M-%S-%f}")]
    for tag, (times_s, values) in make_emotibit_signals().items():
        for time_s, packet in zip(times_s[2::3], values.reshape(-1, 3), strict=True):
            lines.append((time_s, f"{5000 + round(1000 * time_s)},2,3,{tag},1,100,{','.join(map(str, packet))}"))
    return write_rows(directory / "recording.csv", [], [[line for _, line in sorted(lines)]])


def write_shimmer(directory):
    times_s = make_times(64)
    zeros = np.zeros(len(times_s))
    columns = {
        ("Timestamp_Unix", "ms"): [f"{value:.14E}" for value in 1000 * (START_S + times_s)],
        ("GSR_Range", "no_units"): zeros + 2,
        ("GSR_Skin_Resistance", "kOhms"): 1000 / make_eda_us(times_s),
        ("PPG_A13", "mV"): make_ppg(times_s),
        ("PPGtoHR", "BPM"): zeros - 1,
        **{(f"Accel_LN_{axis}", "m/(s^2)"): zeros + 9.80665 * (axis == "Z") for axis in "XYZ"},
        **{(f"Gyro_{axis}", "deg/s"): zeros + 90 * (axis == "X") for axis in "XY"},
        ("Gyro_Z", "deg/s"): np.sin(np.pi * times_s).round(3),
    }
    names = "".join(f"Shimmer_40AC_{name}_CAL\t" for name, _ in columns)
    units = "".join(f"{unit}\t" for _, unit in columns)
    return write_rows(directory / "Session1.csv", ['"sep=\t"', names, units], columns.values(), "\t", "\t\n")


def write_opensignals(directory, lost_rows=()):
    times_s = make_times(100)
    device = {
        "sensor": ["BVP", "ECGBIT", "EDABITREV"],
        "label": ["A1", "A2", "A3"],
        "column": ["nSeq", "I1", "A1", "A2", "A3"],
        "resolution": [4, 1, 10, 10, 10],
        "device": "bitalino_rev",
        "sampling rate": 100,
        "date": "2023-11-14",
        "time": "22:13:20.0",
    }
    columns = [
        np.arange(len(times_s)) % 16,
        np.ones(len(times_s), int),
        make_ppg(times_s) // 2,
        np.round(512 + make_ecg_mv(times_s) * 1024 / 3),
        np.round(make_eda_us(times_s) * 1024 / 25),
    ]
    header_lines = ["# OpenSignals Text File Format", f"# {json.dumps({'20:16:04:12:01:40': device})}", "# EndOfHeader"]
    columns = [np.delete(column, list(lost_rows)) for column in columns]
    return write_rows(directory / "opensignals.txt", header_lines, columns, "\t", "\t\n")

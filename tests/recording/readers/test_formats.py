"""The errors for a device's export whose header was edited."""

import pytest

from support import device_files as files
from takeover.common.errors import TakeoverError
from takeover.recording.readers.loader import load_streams

WRITERS = {
    "Empatica": lambda directory: files.write_empatica(directory) / "EDA.csv",
    "Polar": files.write_polar_ppg,
    "EmotiBit": lambda directory: files.write_emotibit_parsed(directory) / "recording_PG.csv",
    "Shimmer": files.write_shimmer,
    "OpenSignals": files.write_opensignals,
}
TITLE = "Participant 7\nSecond visit\n"


@pytest.mark.parametrize("device", ["Empatica", "Polar", "EmotiBit", "Shimmer"])
def test_title_lines_are_named_as_the_cause(tmp_path, device):
    path = WRITERS[device](tmp_path)
    path.write_text(TITLE + path.read_text())
    with pytest.raises(TakeoverError, match=rf"export of (an )?{device}.* with 2 extra line\(s\) above the header"):
        load_streams(path)


def test_title_lines_above_opensignals_comments_are_skipped(tmp_path):
    path = files.write_opensignals(tmp_path)
    [expected], _ = load_streams(path)
    path.write_text(TITLE + path.read_text())
    [actual], _ = load_streams(path)
    assert actual.values.tolist() == expected.values.tolist()


@pytest.mark.parametrize(
    ("device", "old_text", "new_text", "expected_hint"),
    [
        ("Empatica", f"{files.START_S}.000000\n4.000000", "eda", "Unix start time in line 1"),
        ("Polar", "Phone timestamp", "Date", "Phone timestamp"),
        ("EmotiBit", "TypeTag", "Type", "EmotiBitTimestamp and TypeTag"),
        ("Shimmer", "Shimmer_40AC_Timestamp_Unix_CAL", "Clock", "Timestamp_Unix_CAL"),
        ("OpenSignals", "sampling rate", "rate", "sampling rate"),
    ],
)
def test_edited_header_is_named_as_the_cause(tmp_path, device, old_text, new_text, expected_hint):
    path = WRITERS[device](tmp_path)
    path.write_text(path.read_text().replace(old_text, new_text, 1))
    with pytest.raises(TakeoverError, match=f"{device}.* whose header was edited.*{expected_hint}"):
        load_streams(path)


def test_warning_for_a_skipped_directory_member_names_the_cause(tmp_path):
    path = WRITERS["Empatica"](tmp_path)
    path.write_text(TITLE + path.read_text())
    _, [warning] = load_streams(tmp_path)
    assert "EDA.csv" in warning
    assert "2 extra line(s)" in warning


def test_plain_table_error_names_no_device(tmp_path):
    (tmp_path / "wrist.csv").write_text("ppg\n1\n2\n3\n")
    with pytest.raises(TakeoverError, match=r"^\S+wrist\.csv: no column of seconds named time_s"):
        load_streams(tmp_path / "wrist.csv")

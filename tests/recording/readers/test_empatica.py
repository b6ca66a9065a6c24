import pytest

from support import device_files as files
from takeover.common.errors import TakeoverError
from takeover.recording.readers.loader import load_streams


def test_renamed_empatica_file_at_4_hz_is_ambiguous(tmp_path):
    path = (files.write_empatica(tmp_path) / "EDA.csv").rename(tmp_path / "p01.csv")
    with pytest.raises(TakeoverError, match="Put one of EDA, TEMP in the name"):
        load_streams(path)


def test_edited_empatica_header_never_becomes_samples(tmp_path):
    path = files.write_empatica(tmp_path) / "EDA.csv"
    path.write_text("eda\n" + path.read_text())
    with pytest.raises(TakeoverError, match="data row 1: 1700000000 looks like a start time"):
        load_streams(path, rate_hz=4)

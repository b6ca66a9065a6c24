import pytest
import pyxdf

from takeover.recording.streams import StreamSpec
from takeover.recording.xdf_writer import XdfWriter


def test_existing_file_is_never_overwritten(tmp_path):
    (tmp_path / "a.xdf").write_bytes(b"recorded")
    with pytest.raises(FileExistsError):
        XdfWriter(tmp_path / "a.xdf")
    assert (tmp_path / "a.xdf").read_bytes() == b"recorded"


def test_footer_has_the_first_sample_time_when_a_clock_offset_precedes_it(tmp_path):
    spec = StreamSpec("Watch", "PPG", ("ppg",), 1, source_xml="<info/>")
    with XdfWriter(tmp_path / "a.xdf") as writer:
        writer.write_clock_offset(spec, 3.0, 0.0)
        writer.write(spec, [7.0, 8.0], [[1], [2]])
    [stream], _ = pyxdf.load_xdf(tmp_path / "a.xdf")
    footer = stream["footer"]["info"]
    assert (footer["first_timestamp"], footer["last_timestamp"], footer["sample_count"]) == (["7.0"], ["8.0"], ["2"])

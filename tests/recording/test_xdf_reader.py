import numpy as np
import pytest
import pyxdf

from support.paths import DATA_DIRECTORY
from takeover.common.errors import TakeoverError
from takeover.recording.markers import CustomMarker, read_markers, write_marker
from takeover.recording.streams import MARKERS, StreamSpec
from takeover.recording.xdf_format import MAGIC, Tag
from takeover.recording.xdf_reader import iterate_chunks, read_xdf
from takeover.recording.xdf_salvage import salvage_xdf
from takeover.recording.xdf_writer import XdfWriter

WATCH = StreamSpec("손목 <watch>", "PPG", ("a", "b"), 100.0, "float32", (("ppg", (1,)),), ("V", "µV"))
NOTE = CustomMarker(time_s=1.0, name="note", details={"text": '"지금" <b>'})
TIMES_S = np.r_[np.arange(300), np.arange(500, 800)] / 100  # With a gap of 2 s.
VALUES = np.arange(1, 1201, dtype=np.float32).reshape(-1, 2)


def write_recording(path, sample_count=600):
    with XdfWriter(path) as writer:
        write_marker(writer, NOTE.time_s, NOTE)
        for start in range(0, sample_count, 10):
            writer.write(WATCH, TIMES_S[start : start + 10], VALUES[start : start + 10])
    return path


def test_read_xdf_returns_what_was_written(tmp_path):
    markers, watch = read_xdf(write_recording(tmp_path / "a.xdf"))
    np.testing.assert_allclose(watch.times_s, TIMES_S, atol=1e-9)
    np.testing.assert_array_equal(watch.values, VALUES)
    assert (watch.spec, markers.spec) == (WATCH, MARKERS)
    assert read_markers(markers, "") == [NOTE]


def test_pyxdf_returns_what_was_written(tmp_path):
    (_, watch), _ = pyxdf.load_xdf(write_recording(tmp_path / "a.xdf"))
    np.testing.assert_allclose(watch["time_stamps"], TIMES_S, atol=1e-9)
    np.testing.assert_array_equal(watch["time_series"], VALUES)


@pytest.mark.parametrize("padding", [b"", b"\0" * 4096], ids=["no padding", "zeros"])
def test_file_truncated_at_any_byte_gives_its_complete_chunks(tmp_path, padding):
    data = write_recording(tmp_path / "a.xdf", 30).read_bytes()
    sample_counts = []
    for length in range(len(MAGIC), len(data)):
        (tmp_path / "truncated.xdf").write_bytes(data[:length] + padding)
        for stream in read_xdf(tmp_path / "truncated.xdf", lambda spec: spec.type == "PPG"):
            sample_counts.append(len(stream.times_s))
            np.testing.assert_array_equal(stream.values, VALUES[: len(stream.times_s)])
    assert sample_counts == sorted(sample_counts)
    assert set(sample_counts) == {0, 10, 20, 30}


def test_repeated_stream_header_is_damage_that_discards_no_earlier_sample(tmp_path):
    path = write_recording(tmp_path / "a.xdf")
    data = path.read_bytes()
    chunks = list(iterate_chunks(data, len(MAGIC), len(data)))
    header_index = max(index for index, (tag, _, _) in enumerate(chunks) if tag == Tag.STREAM_HEADER)
    header = data[chunks[header_index - 1][2] : chunks[header_index][2]]
    middle_byte = chunks[len(chunks) // 2][2]
    path.write_bytes(data[:middle_byte] + header + data[middle_byte:])
    with pytest.raises(TakeoverError, match=f"damaged at byte {middle_byte:,}"):
        read_xdf(path)
    np.testing.assert_array_equal(salvage_xdf(path.read_bytes(), lambda _: True).streams[WATCH.name].values, VALUES)


def test_other_file_format_is_rejected(tmp_path):
    (tmp_path / "a.xdf").write_text("time,ppg")
    with pytest.raises(TakeoverError, match="not an XDF file"):
        read_xdf(tmp_path / "a.xdf")


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["minimal", "empty_streams", "clock_resets"])
def test_files_of_other_recorders_load_as_in_pyxdf(name):
    path = DATA_DIRECTORY / "xdf" / f"{name}.xdf"
    for actual, expected in zip(read_xdf(path), pyxdf.load_xdf(path, dejitter_timestamps=False)[0], strict=True):
        np.testing.assert_allclose(actual.times_s, expected["time_stamps"], atol=1e-4, rtol=0)
        assert actual.values.tolist() == np.asarray(expected["time_series"]).reshape(actual.values.shape).tolist()

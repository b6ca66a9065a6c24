"""The XDF and serial parsers on randomly mutated input: they return valid data or raise a TakeoverError."""

import os

import numpy as np
import pytest

from takeover.common.errors import TakeoverError
from takeover.recording.markers import CueMarker, read_markers, write_marker
from takeover.recording.settings import SerialSettings
from takeover.recording.sources.serial import DeviceClock, parse_lines
from takeover.recording.streams import MARKERS, StreamSpec
from takeover.recording.verification import read_verified_recording
from takeover.recording.xdf_reader import read_xdf
from takeover.recording.xdf_writer import XdfWriter

ROUND_COUNT = int(os.environ.get("TAKEOVER_FUZZ_ROUNDS", "1500"))
EDGE_CASE_BYTES = (
    *(b"\0", b"\x01", b"\x04", b"\x08", b"\xff" * 8),
    *(b"-1", b"0", b"99999999999", b"nan", b"1e999", b"<", b"\xf0\x7f"),
)


def mutate_bytes(data, rng):
    """Overwrite, insert or delete bytes at one to four random positions."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 5)):
        position, source_position = rng.integers(len(data) + 1, size=2)
        replacements = (
            EDGE_CASE_BYTES[rng.integers(len(EDGE_CASE_BYTES))],
            rng.bytes(rng.integers(4)),
            data[source_position : source_position + rng.integers(200)],
        )
        replacement = replacements[rng.integers(len(replacements))]
        replaced_lengths = (len(replacement), 0, 1, rng.integers(50))
        replaced_length = replaced_lengths[rng.choice(len(replaced_lengths), p=[0.7, 0.1, 0.1, 0.1])]
        data[position : position + replaced_length] = replacement
    return bytes(data)


def assert_stream_is_valid(stream, path):
    channel_count = len(stream.spec.channels)
    assert stream.values.shape == (len(stream.times_s), channel_count)
    assert np.isfinite(stream.times_s).all()
    assert np.isfinite(stream.spec.rate_hz)
    assert all(0 <= index < channel_count for _, indices in stream.spec.roles for index in indices)
    if stream.spec.name == MARKERS.name:
        assert len(read_markers(stream, path)) == len(stream.times_s)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_mutated_xdf_is_read_or_rejected(tmp_path):
    rng = np.random.default_rng(0)
    watch = StreamSpec("watch", "PPG", ("a", "b"), 100, "float32", (("ppg", (1,)),), ("V", "V"))
    path = tmp_path / "a.xdf"
    with XdfWriter(path) as writer:
        for second, offset_s in enumerate((0.5, 0.5, 100.5, 100.5)):
            writer.write(watch, second + np.arange(5) / 5, rng.normal(size=(5, 2)))
            writer.write_clock_offset(watch, 10.0 * second, offset_s)
            write_marker(writer, second, CueMarker(drive="main", trial=1, modality="beep"))
    intact_data = path.read_bytes()
    outcomes = set()
    for _ in range(ROUND_COUNT):
        path.write_bytes(mutate_bytes(intact_data, rng))
        read_verified_recording(path).split_markers()  # Salvaging never raises.
        try:
            for stream in read_xdf(path):
                assert_stream_is_valid(stream, path)
            outcomes.add("read")
        except TakeoverError as error:
            assert "a.xdf" in str(error)
            outcomes.add("rejected")
    assert outcomes == {"read", "rejected"}


@pytest.mark.filterwarnings("error")
def test_mutated_serial_lines_give_finite_rows_with_increasing_timestamps():
    rng = np.random.default_rng(0)
    clock = DeviceClock(SerialSettings(port="none", counter="n"))
    timestamps_s = []
    for index in range(ROUND_COUNT):
        rows = parse_lines(mutate_bytes(b"n:%d, ppg=512.5;-3e2\r\n" % index * 3, rng).split(b"\n"), 3)
        assert rows.shape[1] == 3
        assert np.isfinite(rows).all()
        timestamps_s += [clock.compute_timestamp(counter, index / 100)[0] for counter in rows[:, 0]]
    assert np.isfinite(timestamps_s).all()
    assert (np.diff(timestamps_s, prepend=0) >= 0).all()
    assert ROUND_COUNT < len(timestamps_s) < 3 * ROUND_COUNT

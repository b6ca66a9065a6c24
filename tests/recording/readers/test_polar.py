import numpy as np

from support import device_files as files
from support.device_files import make_times
from takeover.recording.readers.loader import load_streams


def test_sensor_clock_reset_is_corrected(tmp_path):
    lines = files.write_polar_ppg(tmp_path).read_text().splitlines()
    lines[2001:] = [line.replace(";5996160", ";5996150") for line in lines[2001:]]
    (tmp_path / "reset.txt").write_text("\n".join(lines))
    [stream], _ = load_streams(tmp_path / "reset.txt")
    np.testing.assert_allclose(stream.times_s - stream.times_s[0], make_times(55), atol=0.002)


def test_truncated_last_row_is_dropped(tmp_path):
    path = files.write_polar_ppg(tmp_path)
    path.write_text(path.read_text() + "2023-11-14T22:1")
    [stream], _ = load_streams(path)
    assert len(stream.times_s) == len(make_times(55))

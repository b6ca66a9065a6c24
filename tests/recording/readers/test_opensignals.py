import pytest

from support import device_files as files
from takeover.recording.readers.loader import load_streams


def test_opensignals_counter_gap_is_lost_time(tmp_path):
    [stream], _ = load_streams(files.write_opensignals(tmp_path, lost_rows=range(110, 115)))
    assert stream.times_s[109:111] - stream.times_s[0] == pytest.approx([1.09, 1.15], abs=1e-6)
    assert stream["A2"].max() == pytest.approx(1, abs=0.01)

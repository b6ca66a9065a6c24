import numpy as np

from takeover.recording.streams import StreamSpec
from takeover.recording.xdf_salvage import salvage_xdf
from takeover.recording.xdf_writer import XdfWriter


def test_salvage_returns_exactly_the_intact_chunks(tmp_path):
    path = tmp_path / "a.xdf"
    with XdfWriter(path) as writer:
        for rows in np.split(np.arange(1.0, 1001.0)[:, None], 100):
            writer.write(StreamSpec("watch", "PPG", ("ppg",), 100), rows[:, 0], rows)
    data = bytearray(path.read_bytes())
    position = data.index(np.float64(505).tobytes())
    data[position : position + 20] = bytes(20)
    xdf = salvage_xdf(bytes(data), lambda _: True)
    assert xdf.streams["watch"].values[:, 0].tolist() == [*range(1, 501), *range(511, 1001)]
    assert [xdf.get_gap_bounds_s(gap, "watch") for gap in xdf.gaps] == [(500, 511)]

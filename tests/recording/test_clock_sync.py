import numpy as np
import pytest

from takeover.recording.streams import StreamSpec
from takeover.recording.xdf_reader import read_xdf
from takeover.recording.xdf_writer import XdfWriter

RESET_S = 915
DRIFT = 100e-6


@pytest.mark.parametrize("restart_s", [50.0, 90_000.0])
def test_drifting_clock_with_a_reset_is_corrected_within_half_a_millisecond(tmp_path, restart_s):
    def convert_to_sender_clock(times_s):
        return np.where(times_s < RESET_S, 7000 + times_s * (1 + DRIFT), restart_s + (times_s - RESET_S) * (1 - DRIFT))

    rng = np.random.default_rng(1)
    true_s = np.arange(0, 1800, 0.01)
    is_in_outage = ((true_s > 300) & (true_s < 304.5)) | ((true_s > 900) & (true_s < 930))
    true_s = true_s[~is_in_outage & (rng.random(len(true_s)) > 0.01)]
    spec = StreamSpec("remote", "PPG", ("true_s",), 100, source_xml="<info/>")
    with XdfWriter(tmp_path / "a.xdf") as writer:
        for chunk_s in np.split(true_s, np.searchsorted(true_s, np.arange(5, 1800, 5))):
            timestamps_s = convert_to_sender_clock(chunk_s)
            writer.write(spec, timestamps_s, chunk_s[:, None])
            if len(chunk_s):
                noise_s = rng.normal(0, 1e-4)
                network_delay_s = 0.02 if rng.random() < 0.05 else 0.0
                offset_s = chunk_s[-1] - timestamps_s[-1] + noise_s + network_delay_s
                writer.write_clock_offset(spec, timestamps_s[-1], offset_s)
    [stream] = read_xdf(tmp_path / "a.xdf")
    assert np.abs(stream.times_s - stream["true_s"]).max() < 0.0005

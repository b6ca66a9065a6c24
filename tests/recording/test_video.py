import io

import av
import numpy as np
import pytest

from takeover.recording.video import VideoWriter, create_bgra_frame, cut_clip, read_last_position_s

TIMES_S = 100 + np.cumsum(np.random.default_rng(0).uniform(0.02, 0.05, 80))


def write_video(path):
    """Write a frame at each of TIMES_S, whose grey level is 3 times its index. Return the frames' positions."""
    with path.open("wb") as file, VideoWriter(file, (64, 48)) as writer:
        frames = (create_bgra_frame(np.full((48, 64), 0x030303 * index, np.uint32)) for index in range(len(TIMES_S)))
        return [writer.write(frame, time_s)[1] for frame, time_s in zip(frames, TIMES_S, strict=True)]


def test_frame_positions_follow_their_times(tmp_path):
    np.testing.assert_allclose(write_video(tmp_path / "a.mp4"), TIMES_S - TIMES_S[0], atol=1e-4)


def test_clip_has_the_frame_that_was_displayed_at_its_start(tmp_path):
    positions_s = write_video(tmp_path / "a.mp4")
    data, start_s = cut_clip(tmp_path / "a.mp4", positions_s[50], positions_s[60])
    with av.open(io.BytesIO(data)) as clip:
        grey_levels = {
            round(frame.time + start_s, 4): frame.to_ndarray(format="rgb24").mean() for frame in clip.decode(video=0)
        }
    assert grey_levels[round(positions_s[50], 4)] == pytest.approx(150, abs=2.5)
    assert min(grey_levels) > positions_s[50] - 0.5
    assert max(grey_levels) == pytest.approx(positions_s[60], abs=1e-4)


def test_last_position_follows_truncation(tmp_path):
    path = tmp_path / "a.mp4"
    assert read_last_position_s(path) is None
    positions_s = write_video(path)
    assert read_last_position_s(path) == pytest.approx(positions_s[-1])
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 2 // 3])
    assert 0 < read_last_position_s(path) < positions_s[-10]
    for content in (b"", data[:100]):
        path.write_bytes(content)
        assert read_last_position_s(path) is None

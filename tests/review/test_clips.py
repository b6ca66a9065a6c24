"""The clips that are rendered from a run's telemetry."""

import io

import av
import pytest

from support.studies import make_study
from takeover import workflows
from takeover.review.clips import get_clip_video, list_clips
from takeover.study.directory import Study


def detect_alert_frames(clip):
    """Return, for each frame, whether a pixel row through the TOR banner has red in it."""
    with av.open(io.BytesIO(get_clip_video(clip, "view").mp4)) as video:
        rows = [frame.to_ndarray(format="rgb24")[-30, 400:560].astype(int) for frame in video.decode(video=0)]
    return [bool((row[:, 0] - row[:, 1] > 100).any()) for row in rows]


@pytest.mark.slow
def test_on_clip_starts_with_the_first_frame_of_the_tor(tmp_path):
    workflows.simulate(make_study(tmp_path, only_scenarios=["04_bus_stop"]), 1)
    before, on = map(detect_alert_frames, list_clips(Study(tmp_path), "V01")[:2])
    assert not any(before)
    assert on[0]
    assert not on[-1]

"""The check of the tasks' videos, on valid and damaged files."""

import av
import numpy as np
import pytest

from support.studies import make_study
from takeover.experiment.rig.task_videos import list_video_errors
from takeover.workflows.context import open_study

DURATION_S = 20


def write_video(path, codec="libx264", pixel_format="yuv420p"):
    rng = np.random.default_rng(0)
    with av.open(str(path), "w", "mp4", container_options={"movflags": "faststart"}) as container:
        stream = container.add_stream(codec, 1, width=64, height=48, pix_fmt=pixel_format)
        for _ in range(DURATION_S):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rng.integers(0, 256, (48, 64, 3), np.uint8))))
        container.mux(stream.encode())


def write_truncated_video(path):
    write_video(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("write_file", "expected"),
    [
        (write_video, None),
        (lambda path: path.touch(), "cannot be decoded"),
        (lambda path: path.write_text("not a video"), "cannot be decoded"),
        (lambda path: write_video(path, codec="mpeg4"), "is mpeg4"),
        (lambda path: write_video(path, pixel_format="yuv444p"), "is h264 (yuv444p)"),
        (write_truncated_video, "is truncated"),
    ],
)
def test_only_unplayable_video_is_reported(tmp_path, write_file, expected):
    ndrts = {"video": {"instruction": "Please watch", "tablet": "video", "videos": ["film.mp4"]}}
    make_study(tmp_path, experiment={"ndrts": ndrts})
    write_file(tmp_path / "film.mp4")
    errors = list_video_errors(open_study(tmp_path).session_config)
    assert [f"film.mp4 {expected}" in error for error in errors] == ([True] if expected else [])

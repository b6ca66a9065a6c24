"""Checks that a tablet's browser can play the tasks' videos."""

from pathlib import Path

import av
from av.container import InputContainer

from takeover.experiment.config.session_config import SessionConfig

BROWSER_CONTAINERS = {"mp4", "webm"}  # among the names of the FFmpeg demuxer
BROWSER_CODECS = {"h264", "vp8", "vp9", "av1"}
BROWSER_PIXEL_FORMATS = {"yuv420p", "yuvj420p"}
TAIL_S = 3.0  # A file without a packet this close to its stated end is truncated.


def list_task_videos(config: SessionConfig) -> list[str]:
    """Return the path of each video, relative to the study directory."""
    return list(dict.fromkeys(video for ndrt in config.experiment.ndrts.values() for video in ndrt.videos))


def list_video_errors(config: SessionConfig) -> list[str]:
    """Return a message for each video that cannot be played."""
    return [
        f"The task video {video} {defect}. Replace it with an MP4 file with H.264 video (yuv420p)."
        for video in list_task_videos(config)
        if (defect := _find_defect(config.study.directory / video))
    ]


def _find_defect(path: Path) -> str | None:
    """Decode the first frame and demux the last seconds, so that the cost is independent of the duration."""
    try:
        with av.open(str(path)) as container:
            frame = next(container.decode(video=0), None) if container.streams.video else None
            if frame is None:
                return "cannot be decoded: it has no video frame"
            codec = container.streams.video[0].cctx.codec.canonical_name
            container_names = container.format.name.split(",")
            if not (
                BROWSER_CONTAINERS.intersection(container_names)
                and codec in BROWSER_CODECS
                and frame.format.name in BROWSER_PIXEL_FORMATS
            ):
                return f"is {codec} ({frame.format.name}) in {container_names[0]}, which not every browser can decode"
            return "is truncated" if _is_truncated(container) else None
    except (av.FFmpegError, OSError) as error:
        return f"cannot be decoded: {error.strerror}"


def _is_truncated(container: InputContainer) -> bool:
    stream = container.streams.video[0]
    if stream.duration and stream.time_base:
        duration_s = float(stream.duration * stream.time_base)
    else:
        duration_s = (container.duration or 0) / av.time_base
    tail_start_s = duration_s - TAIL_S
    if tail_start_s <= 0:
        return False
    container.seek(int(tail_start_s * av.time_base))
    return not any(
        packet.pts is not None and packet.pts * packet.time_base >= tail_start_s for packet in container.demux()
    )

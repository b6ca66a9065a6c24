"""Writes fragmented H.264, which stays readable after a crash, and cuts clips from it."""

import io
import math
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Self

import av
import numpy as np
from av.video.frame import PictureType

from takeover.recording.streams import StreamSpec

TIME_BASE = Fraction(1, 10_000)
NOMINAL_FRAME_RATE_HZ = 30
KEYFRAME_INTERVAL_S = 0.4  # A fragment reaches the disk when the next one starts.
MAX_WIDTH_PX = 1920
PIXEL_FORMAT = "yuv420p"
CONTAINER_OPTIONS = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
ENCODER_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "27", "forced-idr": "1"}
POSITION_TOLERANCE_S = 1e-3  # for the rounding of a stored position
SEEK_TO_END_PTS = 2**60


def create_frame_stream_spec(name: str) -> StreamSpec:
    """Return the stream with a sample for each frame of NAME.mp4, at the time when it was displayed or captured."""
    return StreamSpec(f"takeover.video.{name}", "VideoFrames", ("frame", "position_s"))


def create_bgra_frame(pixels: np.ndarray) -> av.VideoFrame:
    """Convert `pixels`, shape (height, width) with one BGRA uint32 each, to a frame."""
    return av.VideoFrame.from_ndarray(pixels.view(np.uint8).reshape(*pixels.shape, 4), format="bgra")


class VideoWriter:
    """Encodes frames at a variable rate. `size` is (width, height), and is scaled down to MAX_WIDTH_PX."""

    def __init__(self, file: BinaryIO, size: tuple[int, int]) -> None:
        scale = min(MAX_WIDTH_PX / size[0], 1.0)
        self._width_px, self._height_px = (2 * round(side * scale / 2) for side in size)  # 4:2:0 needs even sizes.
        self._container = av.open(file, "w", "mp4", container_options=dict(CONTAINER_OPTIONS))
        self._stream = self._container.add_stream("libx264", NOMINAL_FRAME_RATE_HZ, dict(ENCODER_OPTIONS))
        self._stream.time_base = TIME_BASE
        encoder = self._stream.cctx
        encoder.width = self._width_px
        encoder.height = self._height_px
        encoder.pix_fmt = PIXEL_FORMAT
        encoder.thread_count = 1
        encoder.time_base = TIME_BASE
        self._first_frame_s = 0.0
        self._last_keyframe_s = -math.inf
        self._frame_count = 0
        self._pts = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, OSError):
            with self._container:
                self._container.mux(self._stream.encode())

    def write(self, frame: av.VideoFrame, time_s: float) -> tuple[int, float]:
        """Append `frame`. Return its index, and its position in the file in seconds."""
        frame_index = self._frame_count
        if frame_index == 0:
            self._first_frame_s = time_s
        self._pts = max(round((time_s - self._first_frame_s) / TIME_BASE), self._pts + 1)
        frame = frame.reformat(self._width_px, self._height_px, PIXEL_FORMAT, threads=1)
        frame.pts = self._pts
        frame.time_base = TIME_BASE
        frame.pict_type = PictureType.NONE
        if time_s - self._last_keyframe_s >= KEYFRAME_INTERVAL_S:
            frame.pict_type = PictureType.I
            self._last_keyframe_s = time_s
        self._container.mux(self._stream.encode(frame))
        self._frame_count += 1
        return frame_index, float(self._pts * TIME_BASE)


def read_last_position_s(path: Path) -> float | None:
    """Return the position of the last frame in the video at `path`, or None if it is missing or cannot be decoded."""
    try:
        status = path.stat()
    except OSError:
        return None
    return _read_last_position_s(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=64)
def _read_last_position_s(path: Path, _size_bytes: int, _modified_ns: int) -> float | None:
    """The unused parameters invalidate the cache when the file changes."""
    try:
        with av.open(str(path)) as source:
            if not source.streams.video or next(source.decode(video=0), None) is None:
                return None
            stream = source.streams.video[0]
            source.seek(SEEK_TO_END_PTS, stream=stream)
            timestamps = [packet.pts for packet in source.demux(stream) if packet.pts is not None]
            return float(max(timestamps) * stream.time_base) if timestamps and stream.time_base else None
    except av.FFmpegError, OSError:
        return None


def cut_clip(path: Path, start_s: float, end_s: float) -> tuple[bytes, float]:
    """Copy the video from the keyframe before `start_s` to the frame at `end_s`, without encoding it again.

    Returns:
        The MP4 data, and the position of its first frame in `path` in seconds.
    """
    clip = io.BytesIO()
    first_pts = None
    with av.open(str(path)) as source, av.open(clip, "w", "mp4") as target:
        source_stream = source.streams.video[0]
        time_base = source_stream.time_base
        assert time_base is not None
        target_stream = target.add_stream_from_template(source_stream)
        source.seek(int(start_s / time_base), stream=source_stream)
        for packet in source.demux(source_stream):
            if packet.pts is None or packet.is_corrupt or packet.pts * time_base > end_s + POSITION_TOLERANCE_S:
                break
            if first_pts is None:
                first_pts = packet.pts
            packet.pts -= first_pts
            packet.dts = packet.pts
            packet.stream = target_stream
            target.mux(packet)
    return clip.getvalue(), float((first_pts or 0) * time_base)

"""A reduced copy of the driver's display. The console process makes it from the shared frame buffer."""

import base64
import io
import math
from typing import Any, NamedTuple

import numpy as np
import pygame

from takeover.experiment.hmi.renderer import create_surface
from takeover.experiment.realtime.messages import ViewChanged
from takeover.simulation.frame_buffer import SharedFrameBuffer

MAX_WIDTH_PX = 640


class _Snapshot(NamedTuple):
    number: int
    view: ViewChanged
    pixels: np.ndarray | None  # (height, width) BGRA; None while a message replaces the road


class LiveView:
    """One thread calls `copy_frame`, and any thread may call `encode_frame`. Nothing is stored."""

    def __init__(self, display_frames: SharedFrameBuffer) -> None:
        self._display_frames = display_frames
        self._snapshot = _Snapshot(0, ViewChanged(None, None, None), None)

    def copy_frame(self, view: ViewChanged) -> None:
        """Call as soon as `view` arrives: the buffer has no lock, and the render process reuses the slot."""
        pixels = None
        if view.slot is not None:
            [frame] = self._display_frames.get_images(view.slot)
            stride = math.ceil(frame.shape[1] / MAX_WIDTH_PX)
            pixels = frame[::stride, ::stride].copy()
        self._snapshot = _Snapshot(self._snapshot.number + 1, view, pixels)

    def encode_frame(self, known_number: int | None) -> dict[str, Any]:
        """Return the latest view with its image as a data URL, or only its `number` if that is `known_number`."""
        number, view, pixels = self._snapshot
        if number == known_number:
            return {"number": number}
        image = None if pixels is None else _encode_jpeg_url(pixels)
        return {"number": number, "image": image, "message": view.message, "cue": view.cue_text}


def _encode_jpeg_url(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    pygame.image.save(create_surface(pixels), file, "view.jpg")
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"

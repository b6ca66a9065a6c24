"""A ring buffer of images in named shared memory, which any process of any Python version can attach to."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from multiprocessing.shared_memory import SharedMemory
from typing import Self

import numpy as np

SLOT_COUNT = 6
BYTES_PER_PIXEL = 4


class SharedFrameBuffer:
    """Each slot holds one BGRA image for each (width, height) in `sizes`. A pickled copy attaches to the same memory.

    The writer fills the slots in turn, and the reader takes only the latest.
    """

    def __init__(self, sizes: Sequence[tuple[int, int]]) -> None:
        self._sizes = list(sizes)
        self._offsets = [0, *accumulate(BYTES_PER_PIXEL * width * height for width, height in sizes)]
        self._memory = SharedMemory(create=True, size=max(SLOT_COUNT * self._offsets[-1], 1))
        self.name = self._memory.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.unlink()

    def get_images(self, slot: int) -> list[np.ndarray]:
        """Return views of shape (height, width), which are valid for as long as this buffer is referenced."""
        return [
            np.ndarray((height, width), np.uint32, self._memory.buf, self.get_byte_offsets(index)[slot])
            for index, (width, height) in enumerate(self._sizes)
        ]

    def get_byte_offsets(self, image_index: int) -> list[int]:
        """Return the byte offset of image `image_index` in each slot."""
        return [slot * self._offsets[-1] + self._offsets[image_index] for slot in range(SLOT_COUNT)]

    def unlink(self) -> None:
        """Remove the name once every process has attached, so that the memory is freed however they end."""
        with suppress(FileNotFoundError):
            self._memory.unlink()

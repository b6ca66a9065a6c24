"""Returns freed memory to the operating system."""

import ctypes
import sys
from contextlib import suppress

import pyarrow as pa


def release_free_memory() -> None:
    """Shrink the heaps of Arrow and of glibc, which otherwise keep what a finished stage of a command has freed."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux":
        with suppress(AttributeError):  # musl has no malloc_trim.
            ctypes.CDLL(None).malloc_trim(0)

"""Writes and reads checksums.json, which is added to a run's directory when the run ends."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from takeover.common.atomic_files import write_atomically

CHECKSUMS_FILE = "checksums.json"
INFO_FILE = "run.json"
RECORDING_FILE = "recording.xdf"
BLOCK_BYTES = 65536


class FileChecksum(BaseModel):
    size_bytes: int
    sha256: str

    def matches_prefix(self, data: bytes) -> bool:
        """Return whether `data` starts with the file's original contents."""
        return hashlib.sha256(data[: self.size_bytes]).hexdigest() == self.sha256


class RunChecksums(BaseModel):
    files: dict[str, FileChecksum]  # in the run's directory
    logs: dict[str, FileChecksum]  # the participant's append-only files, as of the end of the run
    recording_block_crc32: list[int]  # locates damage within recording.xdf
    info_json: str  # a backup of run.json

    def find_corrupt_ranges(self, recording: bytes) -> list[range]:
        """Return the byte ranges of the blocks of `recording` that changed or are missing."""
        size_bytes = self.files[RECORDING_FILE].size_bytes if RECORDING_FILE in self.files else 0
        view = memoryview(recording)[:size_bytes]
        return [
            range(start, start + BLOCK_BYTES)
            for start, crc32 in zip(range(0, size_bytes, BLOCK_BYTES), self.recording_block_crc32, strict=False)
            if zlib.crc32(view[start : start + BLOCK_BYTES]) != crc32
        ]


def compute_checksum(path: Path) -> FileChecksum:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
        return FileChecksum(size_bytes=file.tell(), sha256=digest.hexdigest())


def write_checksums(run_directory: Path) -> None:
    """Write checksums.json, with a hash of its contents. Hidden files are left out."""
    checksums = RunChecksums(
        files={path.name: compute_checksum(path) for path in sorted(run_directory.glob("[!.]*")) if path.is_file()},
        logs={path.name: compute_checksum(path) for path in sorted(run_directory.parent.glob("[!.]*.jsonl"))},
        recording_block_crc32=list(_iter_block_crc32(run_directory / RECORDING_FILE)),
        info_json=(run_directory / INFO_FILE).read_bytes().decode(),
    ).model_dump()
    with write_atomically(run_directory / CHECKSUMS_FILE) as path:
        path.write_text(json.dumps(checksums | {"sha256": _hash_json(checksums)}), encoding="utf-8")


def read_checksums(run_directory: Path) -> RunChecksums | None:
    """Return the contents of checksums.json, or None if it is missing or damaged."""
    try:
        values = json.loads((run_directory / CHECKSUMS_FILE).read_bytes())
        stored_sha256 = values.pop("sha256")
        return RunChecksums.model_validate(values) if stored_sha256 == _hash_json(values) else None
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return None


def _hash_json(values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _iter_block_crc32(path: Path) -> Iterator[int]:
    if path.exists():
        with path.open("rb") as file:
            yield from map(zlib.crc32, iter(partial(file.read, BLOCK_BYTES), b""))

"""Computes the keys under which derived results are cached."""

import hashlib
from collections.abc import Buffer, Iterable
from functools import cache
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]


def compute_cache_key(*parts: str | Buffer) -> str:
    """Return the SHA-256 hex digest of `parts`. Their order and their boundaries both affect it."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()


def list_file_signatures(paths: Iterable[Path]) -> list[str]:
    """Return the name, size and modification time of each file in `paths`, sorted, without reading any file."""
    signatures = []
    for path in filter(Path.is_file, paths):
        status = path.stat()
        signatures.append(f"{path.parent.name}/{path.name} {status.st_size} {status.st_mtime_ns}")
    return sorted(signatures)


@cache
def compute_code_key(directory: Path = PACKAGE_DIRECTORY) -> str:
    """Return a key of the contents of every Python file under `directory`. It is computed once per process."""
    return compute_cache_key(*(path.read_bytes() for path in sorted(directory.rglob("*.py"))))

"""Reading and writing files so that a failure is a clear error and leaves nothing half-written."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ir.support.errors import Error

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as failure:
        raise Error(f"cannot read '{path}': {failure.strerror}") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block succeeds."""
    destination = Path(path)
    try:
        if destination.exists() and not destination.is_file():
            # A device or a pipe, such as /dev/null, must be written to, never replaced.
            yield destination
            return
        destination = destination.resolve()
        temporary = destination.with_name(f".{destination.name[:100]}.{os.urandom(6).hex()}.tmp")
        try:
            yield temporary
            temporary.replace(destination)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as failure:
        raise Error(f"cannot write '{path}': {failure.strerror or failure}") from None


def write_atomically(path: PathLike, content: str | bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def cache_directory() -> Path:
    """Where Graft keeps what it can rebuild. It may not exist yet."""
    if chosen := os.environ.get("IR_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graft"

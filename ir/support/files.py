"""Reading and writing files so that a failure is a clear error and leaves nothing half-written."""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ir.support.errors import Error

PathLike = str | os.PathLike[str]

_TEMPORARY = re.compile(r"\..+\.[0-9a-f]{12}\.tmp")


def read_bytes(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as failure:
        raise Error(f"cannot read '{path}': {failure.strerror}") from None


def make_folder(folder: PathLike) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as failure:
        raise Error(f"cannot make the folder '{folder}': {failure.strerror}") from None


def remove_abandoned(folder: Path) -> None:
    """Delete the temporary files of writers that were killed. One that is alive holds a lock on its file."""
    with suppress(OSError):
        for name in filter(_TEMPORARY.fullmatch, os.listdir(folder)):
            with suppress(OSError), open(folder / name, "r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.unlink(folder / name)


@contextmanager
def _temporary_for(destination: Path) -> Iterator[Path]:
    path = destination.with_name(f".{destination.name[:50]}.{os.urandom(6).hex()}.tmp")
    # Another process may take it for abandoned before it is locked.
    while True:
        with path.open("xb") as file:
            with suppress(OSError):  # Where a file system has no locks, nothing is taken for abandoned.
                fcntl.flock(file, fcntl.LOCK_EX)
            if path.exists():
                try:
                    yield path
                finally:
                    path.unlink(missing_ok=True)
                return


@contextmanager
def replacing(path: PathLike, *, tidy: bool = True) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block succeeds. `tidy` calls `remove_abandoned`."""
    destination = Path(path)
    try:
        if destination.exists() and not destination.is_file():
            # A device or a pipe, such as /dev/null, must be written to, never replaced.
            yield destination
            return
        destination = destination.resolve()
        if tidy:
            remove_abandoned(destination.parent)
        with _temporary_for(destination) as temporary:
            yield temporary
            temporary.replace(destination)
    except OSError as failure:
        raise Error(f"cannot write '{path}': {failure.strerror or failure}") from None


def write_atomically(path: PathLike, content: str | bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)

"""Reading and writing files so that a failure is a clear error and leaves nothing half-written."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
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


try:
    import fcntl
except ImportError:
    # Windows cannot rename a file that is open, so a writer holds no lock, and only age shows that it has died.
    _ABANDONED_AFTER_SECONDS = 24 * 3600

    def _remove_if_abandoned(path: Path) -> None:
        if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
            path.unlink()

    def _claim(path: Path) -> AbstractContextManager[object]:
        path.touch(exist_ok=False)
        return nullcontext()

else:

    def _remove_if_abandoned(path: Path) -> None:
        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()

    def _claim(path: Path) -> AbstractContextManager[object]:
        """Make the file, and hold a lock on it. Another process may take it for abandoned before it is locked."""
        while True:
            file = path.open("xb")
            with suppress(OSError):  # Where a file system has no locks, nothing is taken for abandoned.
                fcntl.flock(file, fcntl.LOCK_EX)
            if path.exists():
                return file
            file.close()


def remove_abandoned(folder: Path) -> None:
    """Delete the temporary files of writers that were killed."""
    with suppress(OSError):
        for name in filter(_TEMPORARY.fullmatch, os.listdir(folder)):
            with suppress(OSError):
                _remove_if_abandoned(folder / name)


@contextmanager
def _temporary_for(destination: Path) -> Iterator[Path]:
    path = destination.with_name(f".{destination.name[:50]}.{os.urandom(6).hex()}.tmp")
    with _claim(path):
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)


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

"""Keeps the files that compilers and linkers make, for as long as what they read stays the same."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
import threading
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from ir.support.cache import capacity
from ir.support.files import cache_directory, write_atomically


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _stamp(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


_SPARE_LOCK = threading.Lock()


@cache
def _spare_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="graft-")


def _spare_folder() -> Path:
    # Without the lock, racing threads would each make one, and all but one would delete themselves.
    with _SPARE_LOCK:
        return Path(_spare_directory().name)


def store_folder() -> Path:
    """In the cache, or where that is off or can't be written, in a folder that lasts as long as the process."""
    folder = cache_directory().absolute() / "artifacts"
    if not capacity():
        return _spare_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return _spare_folder()
    return folder if os.access(folder, os.W_OK) else _spare_folder()


def cached(key: object, suffix: str, build: Callable[[Path, Path], Iterable[str]]) -> Path:
    """The file that `build(folder, output)` makes. It gives the files that it read, whose changes are noticed."""
    store = store_folder()
    record = store / f"{digest(repr(key).encode())}.json"
    try:
        name, stamps = json.loads(record.read_bytes())
        is_intact = name == digest((store / name).read_bytes()) + suffix
        if is_intact and all(_stamp(path) == stamp for path, stamp in stamps.items()):
            return store / str(name)
    except (OSError, ValueError, TypeError, AttributeError):
        pass
    with tempfile.TemporaryDirectory(prefix="graft-") as scratch:
        output = Path(scratch, "output" + suffix)
        stamps = {path: _stamp(path) for path in build(Path(scratch), output)}
        content = output.read_bytes()
    # Named by its content, since the loader would take a rebuilt file for the one that it has open.
    built = store / (digest(content) + suffix)
    write_atomically(built, content)
    write_atomically(record, json.dumps([built.name, stamps]))
    return built

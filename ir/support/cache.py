"""The on-disk cache: all that Graft keeps between processes, dropped when least recently used.

Entries have checksums, and keys made from content. One appears by one rename, so processes may race or be killed, and
is copied as it is read, so nothing depends on it afterwards. Anything wrong with the cache is a miss.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import xxhash

from ir.support.errors import Error
from ir.support.files import remove_abandoned, replacing

Data = bytes | bytearray | memoryview

DEFAULT_BYTES = 4 * 2**30
_MAX_FILES = 5000
CHUNK_BYTES = 2**18
"""Small enough to be hashed while it is still in the CPU's cache."""
_CHECKSUM_BYTES = 16

_ENTRIES = "compiled"
_FOLDERS = (_ENTRIES, "weights", "grammar", "artifacts")
"""Only earlier releases fill the last."""
_OWN_FILE = re.compile(r"(graft_)?[0-9a-f]{8,}(\.\w+)?")
"""What may be deleted: the cache's directory might hold other people's files too."""


def digest(data: Data | str) -> str:
    return xxhash.xxh3_128_hexdigest(data.encode(errors="surrogateescape") if isinstance(data, str) else data)


def _stamps(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file():
                yield f"{entry.path} {entry.stat().st_size} {entry.stat().st_mtime_ns}"
            elif entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__":
                yield from _stamps(entry.path)


@cache
def compiler_digest() -> str:
    """Changes with any of Graft's own files, whether by an upgrade or by an edit."""
    return digest("\n".join(sorted(_stamps(str(Path(__file__).parent.parent)))))


def capacity() -> int:
    """In bytes; 0 turns the cache off."""
    text = os.environ.get("IR_CACHE_BYTES") or str(DEFAULT_BYTES)
    if not (text.isascii() and text.isdigit()):
        raise Error(f"IR_CACHE_BYTES must be a number of bytes, not '{text}'")
    return int(text)


def directory() -> Path:
    """It may not exist yet."""
    if chosen := os.environ.get("IR_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "graft"


def path_for(folder: str, name: str) -> Path:
    """Where to write a file that has a format of its own, and so is no entry. The folder is made, if it can be."""
    with suppress(OSError):
        (directory() / folder).mkdir(parents=True, exist_ok=True, mode=0o700)
    return directory() / folder / name


def _path(key: str) -> Path:
    return directory() / _ENTRIES / key


def fetch_into(key: str, parts: Sequence[memoryview]) -> bool:
    """Fill `parts` with the entry. If this gives False, they hold nothing of use."""
    hasher = xxhash.xxh3_128(key.encode())
    try:
        with _path(key).open("rb", buffering=0) as file:
            for part in parts:
                for start in range(0, len(part), CHUNK_BYTES):
                    chunk = part[start : start + CHUNK_BYTES]
                    if file.readinto(chunk) != len(chunk):
                        return False
                    hasher.update(chunk)
            if file.read(_CHECKSUM_BYTES + 1) != hasher.digest():
                return False
    except OSError:
        return False
    touch(key)
    return True


def fetch(key: str) -> bytearray | None:
    try:
        size = _path(key).stat().st_size - _CHECKSUM_BYTES
    except OSError:
        return None
    if not 0 <= size <= capacity():
        return None
    data = bytearray(size)
    return data if fetch_into(key, [memoryview(data)]) else None


def touch(key: str) -> bool:
    """Mark an entry as just used. False if there is none."""
    try:
        os.utime(_path(key))
    except OSError:
        return False
    return True


def discard(key: str) -> None:
    with suppress(OSError):
        _path(key).unlink()


def write(key: str, parts: Sequence[Data]) -> bool:
    """Keep the concatenation of `parts`, if the disk and the capacity allow. Call `trim` after the last of a batch."""
    if sum(map(len, parts)) + _CHECKSUM_BYTES > capacity():
        return False
    hasher = xxhash.xxh3_128(key.encode())
    try:
        with replacing(path_for(_ENTRIES, key), tidy=False) as temporary, temporary.open("wb") as file:
            for part in parts:
                hasher.update(part)
                file.write(part)
            file.write(hasher.digest())
    except Error:
        return False
    return True


def store(key: str, parts: Sequence[Data]) -> bool:
    """`write`, and then `trim`."""
    is_written = write(key, parts)
    trim()
    return is_written


def _own_files() -> Iterable[tuple[os.stat_result, str]]:
    for folder in _FOLDERS:
        remove_abandoned(directory() / folder)
        with suppress(OSError), os.scandir(directory() / folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    if _OWN_FILE.fullmatch(entry.name):
                        yield os.lstat(entry.path), entry.path  # On Windows, `entry.stat` gives no inode.


def trim() -> None:
    """Keep the most recently used files that fit. Links to one file count once."""
    if not (room := capacity()):
        return
    kept: set[int] = set()
    for status, path in sorted(_own_files(), key=lambda file: -max(file[0].st_mtime_ns, file[0].st_atime_ns)):
        if status.st_ino in kept:
            continue
        if status.st_size <= room and len(kept) < _MAX_FILES:
            room -= status.st_size
            kept.add(status.st_ino)
        else:
            with suppress(OSError):
                os.unlink(path)

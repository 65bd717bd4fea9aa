"""Files that are read after they were opened, when they may have been moved, deleted or overwritten."""

from __future__ import annotations

import mmap
import os
import stat
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from ir.support import cache
from ir.support.errors import Error
from ir.support.files import PathLike
from ir.support.out_of_band import OutOfBand

_COPIED_BYTES = 2**20 if hasattr(os, "preadv") else sys.maxsize
"""A file up to this size is copied, since a model may have more files than a process may keep open.

On Windows all are: it has no read that names its position, and could not replace or delete a file that is open.
"""


class HeldFile:
    """It is kept open, so its path doesn't matter. It is never mapped: cutting it short would kill the process."""

    def __init__(self, path: PathLike, content: bytes | None = None) -> None:
        """With `content`, there is no such file: `path` is only what messages call it."""
        self.path, self.is_in_memory = Path(path), content is not None
        self.label = str(path) if self.is_in_memory else f"'{self.path}'"
        self._copy, self._descriptor, self._size = content or b"", -1, len(content or b"")
        if content is None:
            self._open(path)

    def _open(self, path: PathLike) -> None:
        try:
            with open(path, "rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                if stat.S_ISREG(status.st_mode) and status.st_size > _COPIED_BYTES:
                    self._descriptor = os.dup(file.fileno())
                    weakref.finalize(self, os.close, self._descriptor)
                elif stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode):
                    self._copy = file.readall()
        except OSError as failure:
            raise Error(f"cannot read '{path}': {failure.strerror}") from None
        self._size = len(self._copy) if self._descriptor < 0 else status.st_size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        if self._descriptor < 0:
            return self._copy[span]
        start, end, _ = span.indices(self._size)
        self.read_into(memoryview(data := bytearray(max(end - start, 0))), start)
        return bytes(data)

    def read_into(self, room: memoryview, offset: int) -> None:
        if self._descriptor < 0:
            room[:] = memoryview(self._copy)[offset : offset + len(room)]
            return
        # Threads and forked children share the descriptor's position, so each read names its own.
        while room:
            try:
                count = os.preadv(self._descriptor, [room], offset)
            except OSError as failure:
                raise Error(f"cannot read '{self.path}': {failure.strerror}") from None
            if not count:
                raise self.changed()
            room, offset = room[count:], offset + count

    def changed(self) -> Error:
        return Error(f"'{self.path}' has changed since it was loaded; load it again")


class Snapshot(HeldFile):
    """A file with the digest that it had when it was opened, by which a change in place is noticed."""

    def __init__(self, path: PathLike, content: bytes | None = None) -> None:
        super().__init__(path, content)
        self.digest = self._current_digest()
        self.side_files: dict[str, Snapshot] = {}
        """The files that it names, by their paths from its folder."""

    @staticmethod
    def of(source: PathLike | Snapshot) -> Snapshot:
        return source if isinstance(source, Snapshot) else Snapshot(source)

    def _current_digest(self) -> str:
        if self._descriptor < 0:
            return cache.digest(self._copy)
        # On a page boundary: some CPUs copy several times more slowly to an address just past one.
        chunk = memoryview(mmap.mmap(-1, cache.CHUNK_BYTES, access=mmap.ACCESS_COPY))
        hasher = xxhash.xxh3_128()
        for start in range(0, len(self), cache.CHUNK_BYTES):
            self.read_into(part := chunk[: len(self) - start], start)
            hasher.update(part)
        return hasher.hexdigest()

    def _written_at(self) -> int:
        return os.fstat(self._descriptor).st_mtime_ns

    def hold_side_files(self, digests: Mapping[str, str]) -> bool:
        """Hold them all if they have these digests, or else none."""
        if self.is_in_memory and not digests.keys() <= self.side_files.keys():
            return False
        try:
            found = {name: self.side_files.get(name) or Snapshot(self.path.parent / name) for name in digests}
        except Error:
            return False
        if is_same := all(file.digest == digests[name] for name, file in found.items()):
            self.side_files |= found
        return is_same

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raise an error unless all that the block reads, here and in the side files, is what the digests stand for."""

        def open_files() -> list[Snapshot]:
            return [file for file in (self, *self.side_files.values()) if file._descriptor >= 0]

        # The time shows a change that has been undone, and the digest one that has left the time alone.
        times = {file: file._written_at() for file in open_files()}
        try:
            yield
        finally:
            for file in open_files():
                if file._current_digest() != file.digest or times.get(file) not in (None, file._written_at()):
                    raise file.changed()

    def __getstate__(self) -> dict[str, Any]:
        content = self[:]
        if cache.digest(content) != self.digest:
            raise self.changed()
        return vars(self) | {"_copy": OutOfBand(content), "_descriptor": -1}

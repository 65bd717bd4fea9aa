"""Shared libraries, loaded from copies in memory: a mapped file that is overwritten would kill the process."""

from __future__ import annotations

import ctypes
import os
import re
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO

from ir.runtime.symbols import address_in
from ir.support.errors import Error
from ir.support.forking import process_lock

_libc = ctypes.CDLL(None, use_errno=True)
_loading = process_lock()

_MFD_CLOEXEC = 1
_LINK_MAP = 2
"""The request to `dlinfo` for a library's place in the list of loaded ones."""


class _LinkMap(ctypes.Structure):
    _fields_ = (
        ("base", ctypes.c_void_p),
        ("path", ctypes.c_char_p),
        ("dynamic", ctypes.c_void_p),
        ("next", ctypes.c_void_p),
    )


def memory_file(content: bytes) -> BinaryIO:
    # Not `os.memfd_create`, which some builds of Python lack.
    if (descriptor := _libc.memfd_create(b"graft.so", _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "wb") as file:
        file.write(content)
        return open(os.dup(descriptor), "rb")


class SharedObject:
    """It is unloaded with this object. What it brought in stays: oneDNN or a driver may have threads running."""

    def __init__(self, content: bytes, needs: Mapping[str, SharedObject], is_needed: bool = False) -> None:
        """It finds `needs` beside itself, under those file names. `is_needed` lets it be among another's."""
        self.content, self._needs = content, needs
        try:
            self._file = memory_file(content)
            close = weakref.finalize(self, self._file.close)
            self.library = self._open()
        except OSError as failure:
            raise Error(re.sub(r"^/\S*/graft-\S*: ", "", failure.strerror or str(failure))) from None
        if not is_needed:
            close()

    def _open(self) -> ctypes.CDLL:
        # The folder also gives it a new path: the loader would reuse an older library of the same one.
        with tempfile.TemporaryDirectory(prefix="graft-") as folder, _loading():
            for name, each in {"library.so": self, **self._needs}.items():
                os.symlink(f"/proc/self/fd/{each._file.fileno()}", os.path.join(folder, name))
            library = ctypes.CDLL(os.path.join(folder, "library.so"))
            _pin_loaded_after(library)
        weakref.finalize(self, _libc.dlclose, ctypes.c_void_p(library._handle)).atexit = False
        return library

    def address(self, symbol: str) -> int | None:
        return address_in(self.library, symbol)

    def expose(self) -> None:
        """Let every library that is loaded later see its symbols."""
        ctypes.CDLL(self.library._name, os.RTLD_NOLOAD | os.RTLD_GLOBAL)


def _pin_loaded_after(library: ctypes.CDLL) -> None:
    entry = ctypes.c_void_p()
    _libc.dlinfo(ctypes.c_void_p(library._handle), _LINK_MAP, ctypes.byref(entry))
    following = entry.value and _LinkMap.from_address(entry.value).next
    while following:
        record = _LinkMap.from_address(following)
        with suppress(OSError):
            ctypes.CDLL(os.fsdecode(record.path), os.RTLD_NOLOAD)
        following = record.next

"""Shared libraries that are unloaded with the model that they belong to."""

from __future__ import annotations

import ctypes
import os
import weakref
from contextlib import suppress

from ir.support.files import PathLike

_LINK_MAP = 2
"""The request to `dlinfo` for a library's place in the list of loaded ones."""


class _LinkMap(ctypes.Structure):
    _fields_ = (
        ("base", ctypes.c_void_p),
        ("path", ctypes.c_char_p),
        ("dynamic", ctypes.c_void_p),
        ("next", ctypes.c_void_p),
    )


class Lease:
    """Unloads a library as it is dropped. Make it straight after loading the library.

    What the library brought in stays loaded: oneDNN or a driver may have threads running.
    """

    def __init__(self, library: ctypes.CDLL) -> None:
        loader, handle, entry = ctypes.CDLL(None), ctypes.c_void_p(library._handle), ctypes.c_void_p()
        if not hasattr(loader, "dlinfo") or loader.dlinfo(handle, _LINK_MAP, ctypes.byref(entry)) or not entry.value:
            return
        following = _LinkMap.from_address(entry.value).next
        while following:
            record = _LinkMap.from_address(following)
            with suppress(OSError):
                ctypes.CDLL(os.fsdecode(record.path), os.RTLD_NOLOAD)
            following = record.next
        weakref.finalize(self, loader.dlclose, handle).atexit = False


def may_start_threads(path: PathLike) -> bool:
    """Whether a library names a function that could leave its code running after its last call."""
    with open(path, "rb") as file:
        content = file.read()
    return any(name in content for name in (b"pthread_", b"thrd_create", b"tss_create", b"signal", b"sigaction"))

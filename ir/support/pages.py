"""Aligned memory, on huge pages where it is large: those take a 512th of the page faults and of the TLB."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
import weakref
from contextlib import suppress

from ir.support.errors import Error
from ir.support.lazy import Array, np
from ir.support.rounding import round_up

CACHE_LINE = 64
_HUGE_PAGE = 2**21
_SLAB_BYTES = 2**24
_SMALL_WEIGHT_BYTES = 2**17
"""A model whose weights are all below this size is not worth a huge page."""
_PRIVATE = mmap.ACCESS_COPY if hasattr(os, "fork") else mmap.ACCESS_WRITE
"""So that a forked child's writes don't reach its parent."""

ARRAY_DATA = object.__basicsize__
"""Where NumPy's C interface fixes an array's data pointer. Reading it there is four times as quick as `.ctypes`."""

pointer_at = ctypes.c_size_t.from_address


def address_of(array: Array) -> int:
    return pointer_at(id(array) + ARRAY_DATA).value


def aligned(size: int, alignment: int = CACHE_LINE) -> Array:
    """`size` uninitialised bytes from the heap."""
    try:
        room = np.empty(size + alignment, np.uint8)
    except (MemoryError, ValueError):
        raise Error(f"cannot allocate {size} bytes") from None
    return room[-address_of(room) % alignment :][:size]


class Slab(mmap.mmap):
    """A mapping that arrays are cut from. It goes back to the system with the last of them."""

    used = 0

    @staticmethod
    def holding(size: int) -> Slab:
        try:
            slab = Slab(-1, round_up(size, _HUGE_PAGE) + _HUGE_PAGE, access=_PRIVATE)
        except (OSError, OverflowError):
            raise Error(f"cannot allocate {size} bytes") from None
        with suppress(OSError, AttributeError):
            slab.madvise(mmap.MADV_HUGEPAGE)
        return slab

    @staticmethod
    def under(array: Array) -> Slab | None:
        base: object = array
        while isinstance(base, np.ndarray):
            base = base.base
        return base if isinstance(base, Slab) else None

    def cut(self, size: int, alignment: int) -> Array | None:
        """None if there is no room."""
        whole: Array = np.ndarray(len(self), np.uint8, self)
        pages = whole[-address_of(whole) % _HUGE_PAGE :]
        start = round_up(self.used, alignment)
        if start + size > pages.size:
            return None
        self.used = start + size
        return pages[start : self.used]


def lasting(size: int, alignment: int = CACHE_LINE) -> Array:
    """Like `aligned`, for memory that every run goes through."""
    room = Slab.holding(size).cut(size, alignment) if size >= _HUGE_PAGE // 2 else None
    return aligned(size, max(alignment, CACHE_LINE)) if room is None else room


_filling = threading.local()


def weight_room(size: int) -> Array:
    """Like `lasting`, for weights as they are read or packed. They share slabs, which a model can adopt uncopied."""
    if size < _SMALL_WEIGHT_BYTES:
        return aligned(size)
    if size > _SLAB_BYTES // 2:
        return lasting(size)
    slab: Slab | None = _filling.slab() if hasattr(_filling, "slab") else None
    while slab is None or (room := slab.cut(size, CACHE_LINE)) is None:
        slab = Slab.holding(_SLAB_BYTES)
        _filling.slab = weakref.ref(slab)
    return room

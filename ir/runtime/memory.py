"""Aligned memory for pools and weights, on huge pages where it is large."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from ir.support.cache import digest
from ir.support.errors import Error
from ir.support.lazy import Array

CACHE_LINE = 64
_HUGE_PAGE = 2**21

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


def lasting(size: int, alignment: int = CACHE_LINE) -> Array:
    """Like `aligned`, for memory that every run goes through: huge pages spare it most misses of the TLB."""
    if size < _HUGE_PAGE // 2:
        return aligned(size, max(alignment, CACHE_LINE))
    pages = -(-size // _HUGE_PAGE)
    try:
        mapping = mmap.mmap(-1, (pages + 1) * _HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except (OSError, OverflowError):
        raise Error(f"cannot allocate {size} bytes") from None
    with suppress(OSError, AttributeError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    room = np.frombuffer(mapping, np.uint8)
    return room[-address_of(room) % _HUGE_PAGE :][:size]


class Blob(NamedTuple):
    """Names read-only bytes by their content."""

    digest: str
    size: int
    alignment: int

    @staticmethod
    def of(data: Array, alignment: int) -> Blob:
        return Blob(digest(data.data), data.size, max(alignment, CACHE_LINE))


_resident: WeakValueDictionary[Blob, Array] = WeakValueDictionary()
"""The weights of the models that are alive, so that versions of one model for several shapes share them."""


def resident(blobs: Sequence[Blob]) -> dict[Blob, Array]:
    return {blob: data for blob in blobs if (data := _resident.get(blob)) is not None}


def make_room(blobs: Sequence[Blob]) -> dict[Blob, Array]:
    """Uninitialised memory for distinct `blobs`, in one allocation."""
    starts, end = [], 0
    for blob in blobs:
        starts.append(end + -end % blob.alignment)
        end = starts[-1] + blob.size
    arena = lasting(end, max((blob.alignment for blob in blobs), default=1))
    return {blob: arena[start : start + blob.size] for blob, start in zip(blobs, starts, strict=True)}


def share(filled: dict[Blob, Array]) -> dict[Blob, Array]:
    """Make what `make_room` gave resident. If part of it is already, only the rest is kept."""
    if resident(list(filled)):
        return settle(filled)
    _resident.update(filled)
    return filled


def settle(contents: dict[Blob, Array]) -> dict[Blob, Array]:
    """The resident copy of each blob. `contents` is emptied on the way, so that both never exist in full."""
    order = list(contents)
    settled = resident(order)
    fresh = make_room([blob for blob in order if blob not in settled])
    for blob, room in fresh.items():
        room[:] = contents.pop(blob)
    contents.clear()
    _resident.update(fresh)
    return {blob: settled[blob] if blob in settled else fresh[blob] for blob in order}

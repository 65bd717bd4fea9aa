"""The weights of the models that are loaded. Equal ones are held once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from ir.support.cache import digest
from ir.support.lazy import Array
from ir.support.pages import CACHE_LINE, Slab, address_of, lasting
from ir.support.rounding import round_up

_WORTH_KEEPING = 0.75
"""The share of a slab that a model must use to keep it, instead of copying its weights out."""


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
        starts.append(round_up(end, blob.alignment))
        end = starts[-1] + blob.size
    arena = lasting(end, max((blob.alignment for blob in blobs), default=1))
    return {blob: arena[start : start + blob.size] for blob, start in zip(blobs, starts, strict=True)}


def _adopted(contents: Mapping[Blob, Array]) -> dict[Blob, Array]:
    """Those that can stay where they were read or packed."""
    slabs = {
        blob: slab
        for blob, data in contents.items()
        if (slab := Slab.under(data)) is not None and address_of(data) % blob.alignment == 0
    }
    wanted: Counter[Slab] = Counter()
    for blob, slab in slabs.items():
        wanted[slab] += blob.size
    return {blob: contents[blob] for blob, slab in slabs.items() if wanted[slab] >= _WORTH_KEEPING * slab.used}


def settle(contents: dict[Blob, Array]) -> dict[Blob, Array]:
    """The resident copy of each blob. `contents` is emptied on the way, so that both never exist in full."""
    order = list(contents)
    settled = resident(order)
    settled |= _adopted({blob: contents[blob] for blob in order if blob not in settled})
    for blob, room in make_room([blob for blob in order if blob not in settled]).items():
        room[:] = contents.pop(blob)
        settled[blob] = room
    contents.clear()
    _resident.update(settled)
    return {blob: settled[blob] for blob in order}

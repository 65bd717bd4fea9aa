"""Finds the few runs of neighbouring elements that hold all the lanes of a vector."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ir.core.index import Index
from ir.core.sizes import Size


class Run(NamedTuple):
    start: Index
    length: int
    picks: dict[int, int]
    """For each lane that it holds, the place in the run."""


def covering_runs(places: Sequence[Index], longest: int) -> list[Run]:
    """Runs for lanes at `places`. Each lies between two of the places, so it is as safe to read as they are."""
    neighbourhoods: dict[Index, dict[int, int]] = {}
    for lane, place in enumerate(places):
        offset = place.constant.terms.get((), 0) if isinstance(place.constant, Size) else place.constant
        neighbourhoods.setdefault(place - offset, {})[lane] = offset
    return [run for base, offsets in neighbourhoods.items() for run in _cover(base, offsets, longest)]


def _cover(base: Index, offsets: dict[int, int], longest: int) -> list[Run]:
    runs, least, end = [], min(offsets.values()), max(offsets.values()) + 1
    while offsets:
        first = min(offsets.values())
        near = {lane: offset for lane, offset in offsets.items() if offset < first + longest}
        # A length that is a power of two is one load.
        length = min(1 << (max(near.values()) - first).bit_length(), end - least)
        first = min(first, end - length)
        runs.append(Run(base + first, length, {lane: offset - first for lane, offset in near.items()}))
        offsets = {lane: offset for lane, offset in offsets.items() if lane not in near}
    return runs

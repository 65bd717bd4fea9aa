"""Hands out a block of scratch space one buffer at a time, for code that needs each offset at once."""

from __future__ import annotations

import math
from typing import NamedTuple

from ir.core.sizes import certainly
from ir.support.rounding import round_up

_STEPS_PER_BUCKET = 32

Lifetime = tuple[int, int]
"""The first and the last step that use a buffer."""


class _Taken(NamedTuple):
    start: int
    end: int
    first: int
    last: int


class ScratchSpace:
    """First fit, among the buffers that are live at the same time."""

    def __init__(self, alignment: int) -> None:
        self._alignment = alignment
        self.size = 0
        self._lasting: list[_Taken] = []
        self._buckets: dict[int, list[_Taken]] = {}
        """By time, so that a region of thousands of steps is not quadratic."""

    def _buckets_of(self, live: Lifetime) -> list[list[_Taken]]:
        numbers = range(live[0] // _STEPS_PER_BUCKET, live[1] // _STEPS_PER_BUCKET + 1)
        return [self._buckets.setdefault(number, []) for number in numbers]

    def take(self, size: int, live: Lifetime | None) -> int:
        if live is None:
            rivals = {taken for bucket in self._buckets.values() for taken in bucket}
        else:
            near = (taken for bucket in self._buckets_of(live) for taken in bucket)
            rivals = {taken for taken in near if taken.first <= live[1] and live[0] <= taken.last}
        offset = 0
        for rival in sorted([*rivals, *self._lasting]):
            if offset + size <= rival.start:
                break
            offset = max(offset, round_up(rival.end, self._alignment))
        self.hold(offset, size, live)
        return offset

    def hold(self, offset: int, size: int, live: Lifetime | None) -> None:
        self.size = max(self.size, offset + size)
        for bucket in self._buckets_of(live) if live else [self._lasting]:
            bucket.append(_Taken(offset, offset + size, *(live or (0, 0))))


class ScratchSlots:
    """For named sizes: slots in a row, so that each offset stays a plain sum. A buffer takes one that surely fits."""

    def __init__(self, alignment: int) -> None:
        self._alignment = alignment
        self._slots: dict[int, list[tuple[int, list[tuple[float, float]]]]] = {}
        """By size: each one's offset, and the spans of time in which it is in use."""
        self.size = 0

    def take(self, size: int, live: Lifetime | None) -> int:
        first, last = live or (-math.inf, math.inf)
        larger = (room for room in self._slots if room != size and certainly(size <= room))
        for room in (size, *larger):
            for offset, spans in self._slots.get(room, ()):
                if all(end < first or last < start for start, end in reversed(spans)):
                    spans.append((first, last))
                    return offset
        offset, self.size = self.size, self.size + round_up(size, self._alignment)
        self._slots.setdefault(size, []).append((offset, [(first, last)]))
        return offset

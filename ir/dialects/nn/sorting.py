"""The sort that kernels share: the first few of many keys, in O(n log few) steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ir.core.index import Index, Position
from ir.core.kernel import KernelBuilder, Lanes
from ir.core.sizes import certainly, minimum
from ir.core.types import F64, I1, I64, UI64, FloatType

_LEAST, _GREATEST = I64.bounds
_AT_ONCE = 16
_SPARE = 32
"""Room beyond twice the count, so that a short list isn't sorted for every few candidates."""


def sort_key(k: KernelBuilder, x: Lanes) -> Lanes:
    """An `i64` that is ordered as `x` is. The two zeros are equal, and NaN is greater than any number."""
    if not isinstance(x.type, FloatType):
        return k.cast(x, I64) ^ _LEAST if x.type == UI64 else k.cast(x, I64)
    bits = k.bitcast(k.cast(x, F64), I64)
    return k.select(k.compare("ne", x, x), _GREATEST, k.select(bits < 0, _LEAST - bits, bits))


class Sorter:
    """Sorts up to `most` of `size` positions by their keys. Positions with equal keys keep their order.

    Candidates gather in a list of twice the wanted length. Whenever that is full, a merge sort cuts it back, and
    from then on only keys below its last are let in.
    """

    def __init__(self, k: KernelBuilder, size: int, most: int) -> None:
        self._k, self._size, self._room = k, size, minimum(size, 2 * most + _SPARE)
        # Each pass of the sort reads one half and writes the other. It may look one place past the end.
        self._length = 2 * self._room + 1
        self._keys, self._positions = (k.temporary([self._length], I64) for _ in range(2))

    def _at(self, place: Lanes) -> Position:
        return (self._k.to_index(place, self._length),)

    def least(
        self, count: Lanes, offer: Callable[[Index], tuple[Lanes, Lanes | None]]
    ) -> tuple[Lanes, Callable[[Lanes], Lanes]]:
        """`offer` gives a position's key, and perhaps whether it takes part at all.

        Returns how many were found, at most `count`, and the function from a rank to its position.
        """
        k, zero = self._k, self._k.constant(0, I64)
        full = k.minimum(2 * count + _SPARE, self._room)

        def one_round(seen: Lanes, filled: Lanes, half: Lanes, bar: Lanes) -> Sequence[Lanes]:
            is_open = filled < count

            def entry(at: Index) -> tuple[Lanes, Lanes]:
                key, takes_part = offer(at)
                is_in = is_open | (key < bar)
                return key, is_in if takes_part is None else is_in & takes_part

            def admit(seen: Lanes, filled: Lanes) -> Sequence[Lanes]:
                key, is_in = entry(k.to_index(seen, self._size))
                place = self._at(half + filled)
                self._keys[place], self._positions[place] = key, seen
                return seen + 1, filled + k.cast(is_in, I64)

            def admit_next(seen: Lanes, filled: Lanes) -> Sequence[Lanes]:
                seen = self._skip(seen, lambda at: entry(at)[1])
                end = k.minimum(seen + _AT_ONCE, self._size)
                return k.repeat([seen, filled], lambda seen, filled: (seen < end) & (filled < full), admit)

            def has_room(seen: Lanes, filled: Lanes) -> Lanes:
                return (seen < self._size) & (filled < full)

            seen, filled = k.repeat([seen, filled], has_room, admit_next)
            half, filled = self._sort(half, filled), k.minimum(filled, count)
            return seen, filled, half, self._keys[self._at(half + k.maximum(filled - 1, 0))]

        _, found, half, _ = k.repeat([zero] * 4, lambda seen, *_: seen < self._size, one_round)
        return found, lambda rank: self._positions[self._at(half + rank)]

    def _skip(self, seen: Lanes, is_in: Callable[[Index], Lanes]) -> Lanes:
        """Pass over whole vectors of positions that have no candidate, as most soon do."""
        k = self._k

        def is_barren(first: Lanes) -> Lanes:
            def has_none() -> list[Lanes]:
                start = k.to_index(first, self._size - _AT_ONCE + 1)
                return [~k.any_of(_AT_ONCE, lambda offset: is_in(start + offset))]

            return k.branch(first + _AT_ONCE <= self._size, has_none, lambda: [k.constant(0, I1)])[0]

        if certainly(self._size <= _AT_ONCE):
            return seen
        return k.repeat([seen], is_barren, lambda first: [first + _AT_ONCE])[0]

    def _sort(self, half: Lanes, filled: Lanes) -> Lanes:
        """Gives the start of the half in which the sorted list lies."""
        k = self._k

        def merge_runs(source: Lanes, width: Lanes) -> Sequence[Lanes]:
            target, last = self._room - source, source + filled

            def merge_pair(start: Lanes) -> Sequence[Lanes]:
                middle, end = k.minimum(start + width, last), k.minimum(start + 2 * width, last)
                self._merge(start, middle, end, start - source + target)
                return [end]

            k.repeat([source], lambda start: start < last, merge_pair)
            return target, 2 * width

        return k.repeat([half, k.constant(1, I64)], lambda _, width: width < filled, merge_runs)[0]

    def _merge(self, start: Lanes, middle: Lanes, end: Lanes, target: Lanes) -> None:
        k, stop = self._k, target + (end - start)

        def step(left: Lanes, right: Lanes, out: Lanes) -> Sequence[Lanes]:
            is_less = self._keys[self._at(right)] < self._keys[self._at(left)]
            takes_right = (left >= middle) | ((right < end) & is_less)
            source, place = self._at(k.select(takes_right, right, left)), self._at(out)
            self._keys[place], self._positions[place] = self._keys[source], self._positions[source]
            advance = k.cast(takes_right, I64)
            return left + 1 - advance, right + advance, out + 1

        k.repeat([start, middle, target], lambda _, __, out: out < stop, step)

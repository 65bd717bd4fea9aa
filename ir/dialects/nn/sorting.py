"""The sort that kernels share: the first few of many keys, or all of them, in time that grows as their number."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ir.core.index import Index, Position
from ir.core.kernel import KernelBuilder, Lanes
from ir.core.sizes import certainly, minimum, possibly
from ir.core.types import F32, F64, I1, I32, I64, FloatType, IntegerType, Type

_AT_ONCE = 16
_SPARE = 16
"""Room beyond twice the count, so that a short list isn't sorted for every few candidates."""
_LONGEST_RANKED = 128
"""Up to this length, comparing every pair in vectors is faster than a pass for each byte of the keys."""
_DIGITS = 256


def key_type(element: Type) -> IntegerType:
    return I64 if element.byte_size == 8 else I32


def sort_key(k: KernelBuilder, x: Lanes) -> Lanes:
    """An integer that is ordered as `x` is. The two zeros are equal, and NaN is greater than any number."""
    type = key_type(x.type)
    least, greatest = type.bounds
    if isinstance(x.type, FloatType):
        bits = k.bitcast(k.cast(x, F64 if type == I64 else F32), type)
        return k.select(k.compare("ne", x, x), greatest, k.select(bits < 0, least - bits, bits))
    assert isinstance(x.type, IntegerType)
    return k.cast(x, type) ^ least if x.type.bounds[1] > greatest else k.cast(x, type)


class Sorter:
    """Sorts up to `most` of `size` positions by their keys. Positions with equal keys keep their order.

    Candidates gather in a list of twice the wanted length. Whenever that is full, it is sorted and cut back, and
    from then on only keys below its last are let in.
    """

    def __init__(self, k: KernelBuilder, size: int, most: int, element: Type) -> None:
        """The keys are the `sort_key`s of `element`s."""
        self._k, self._size, self._room = k, size, minimum(size, 2 * most + _SPARE)
        self._key_type = key_type(element)
        # Each pass of a sort reads one half and writes the other. A vector may reach past the end.
        self._length = 2 * self._room + _AT_ONCE
        self._keys, self._positions = (k.temporary([self._length], type) for type in (self._key_type, I64))
        self._ranks = k.temporary([_AT_ONCE], self._key_type)
        self._starts = k.temporary([_DIGITS], I64) if possibly(self._room > _LONGEST_RANKED) else None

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
                seen, end = self._candidates(seen, lambda at: entry(at)[1])
                return k.repeat([seen, filled], lambda seen, filled: (seen < end) & (filled < full), admit)

            def has_room(seen: Lanes, filled: Lanes) -> Lanes:
                return (seen < self._size) & (filled < full)

            seen, filled = k.repeat([seen, filled], has_room, admit_next)
            half, filled = self._sort(half, filled), k.minimum(filled, count)
            return seen, filled, half, self._keys[self._at(half + k.maximum(filled - 1, 0))]

        start = [zero, zero, zero, k.constant(0, self._key_type)]
        _, found, half, _ = k.repeat(start, lambda seen, *_: seen < self._size, one_round)
        return found, lambda rank: self._positions[self._at(half + rank)]

    def _candidates(self, seen: Lanes, is_in: Callable[[Index], Lanes]) -> tuple[Lanes, Lanes]:
        """The next range that may hold any. Whole vectors that have none, as most soon do, are passed over."""
        k = self._k

        def is_barren(first: Lanes) -> Lanes:
            def has_none() -> list[Lanes]:
                start = k.to_index(first, self._size - _AT_ONCE + 1)
                return [~k.any_of(_AT_ONCE, lambda offset: is_in(start + offset))]

            return k.branch(first + _AT_ONCE <= self._size, has_none, lambda: [k.constant(0, I1)])[0]

        if not certainly(self._size <= _AT_ONCE):
            (seen,) = k.repeat([seen], is_barren, lambda first: [first + _AT_ONCE])
        return seen, k.minimum(seen + _AT_ONCE, self._size)

    def _each(self, first: Lanes, count: Lanes, body: Callable[[Lanes], object], step: int = 1) -> None:
        end = first + count
        self._k.repeat([first], lambda place: place < end, lambda place: (body(place), [place + step])[1])

    def _move(self, source: Lanes, target: Lanes) -> None:
        old, new = self._at(source), self._at(target)
        self._keys[new], self._positions[new] = self._keys[old], self._positions[old]

    def _sort(self, half: Lanes, filled: Lanes) -> Lanes:
        """Gives the start of the half in which the sorted list lies."""
        if self._starts is None:
            return self._sort_by_ranks(half, filled)
        ranked, by_digits = (lambda: [self._sort_by_ranks(half, filled)]), lambda: [self._sort_by_digits(half, filled)]
        return self._k.branch(filled <= _LONGEST_RANKED, ranked, by_digits)[0]

    def _sort_by_ranks(self, source: Lanes, filled: Lanes) -> Lanes:
        """A key's place is the number of those that go before it. A vector of keys is ranked at a time."""
        k, type, target = self._k, self._key_type, self._room - source

        def rank_some(first: Lanes) -> None:
            def rank(lane: Position) -> None:
                own = self._keys[(k.to_index(source + first, self._length - _AT_ONCE + 1) + lane[0],)]
                place = k.from_index(lane[0], type) + k.cast(first, type)

                def count(number: Lanes, total: Lanes) -> Sequence[Lanes]:
                    other = self._keys[self._at(source + number)]
                    goes_before = (other < own) | (k.compare("eq", other, own) & (k.cast(number, type) < place))
                    return number + 1, k.select(goes_before, total + 1, total)

                self._ranks[lane] = k.repeat([k.constant(0, I64), own ^ own], lambda at, _: at < filled, count)[1]

            def move(lane: Lanes) -> None:
                self._move(source + first + lane, target + k.cast(self._ranks[(k.to_index(lane, _AT_ONCE),)], I64))

            k.each_apart([_AT_ONCE], rank)
            self._each(k.constant(0, I64), k.minimum(filled - first, _AT_ONCE), move)

        self._each(k.constant(0, I64), filled, rank_some, _AT_ONCE)
        return target

    def _sort_by_digits(self, half: Lanes, filled: Lanes) -> Lanes:
        """A counting sort for each byte, lowest first. A byte that all the keys share is passed over."""
        k, type, starts = self._k, self._key_type, self._starts
        assert starts is not None

        def one_pass(source: Lanes, shift: Lanes) -> Lanes:
            target = self._room - source

            def digit(place: Lanes) -> Position:
                return (k.to_index((self._keys[self._at(place)] ^ type.bounds[0]) >> shift & _DIGITS - 1, _DIGITS),)

            def claim(at: Position, count: Lanes | int) -> Lanes:
                before = starts[at]
                starts[at] = before + count
                return before

            def begin(at: Position, total: Sequence[Lanes]) -> list[Lanes]:
                count, starts[at] = starts[at], total[0]
                return [total[0] + count]

            k.each_apart([_DIGITS], lambda at: starts.__setitem__(at, k.constant(0, I64)))
            self._each(source, filled, lambda place: claim(digit(place), 1))
            k.fold([_DIGITS], [target], begin)
            self._each(source, filled, lambda place: self._move(place, claim(digit(place), 1)))
            return target

        def one_byte(at: Position, source: Sequence[Lanes]) -> Sequence[Lanes]:
            shift = k.from_index(at[0] * 8, type)
            is_shared = k.compare("eq", varying >> shift & _DIGITS - 1, 0)
            return k.branch(is_shared, lambda: source, lambda: [one_pass(source[0], shift)])

        def gather_bits(place: Lanes, bits: Lanes) -> Sequence[Lanes]:
            return place + 1, bits | (self._keys[self._at(place)] ^ self._keys[self._at(half)])

        _, varying = k.repeat([half, k.constant(0, type)], lambda place, _: place < half + filled, gather_bits)
        return k.fold([type.byte_size], [half], one_byte)[0]

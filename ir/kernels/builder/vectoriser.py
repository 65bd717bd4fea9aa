"""Runs the loops and the tests in an op's definition on several lanes at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from ir.core.index import Index, Position, unflatten
from ir.core.kernel import Lanes, Reader, Reduction, identity_of
from ir.core.sizes import Size, certainly, possibly
from ir.core.types import I1, Type
from ir.kernels.builder.arithmetic import Arithmetic, NotVectorizable, width_of

INTERLEAVED = 4
"""Vectors that a reduction works on at once, to hide the latency of its additions."""

_Loop = Callable[[int, Callable[[Index], Index]], Sequence[Lanes]]
"""Gives the totals of that many steps, from a function for the place of each step's terms."""


class Vectoriser(Arithmetic):
    vectorise_reductions = False
    """Whether a reduction of scalars takes a vector of terms at a time."""
    merges_reduced_axes = False
    """Whether such a vector may run across all the axes that are reduced."""

    def any_of(self, count: int, test: Callable[[Index], Lanes]) -> Lanes:
        if self.native_width() == 1:
            return super().any_of(count, test)
        with self.lanes(count) as lane:
            return self.cast(self.lane_bits(test(lane)), I1)

    def each_apart(self, extents: Sequence[int], body: Callable[[Position], object]) -> None:
        native = self.native_width()

        def piece(outer: Position, start: Index, width: int) -> None:
            if native < width < widest:
                self.in_pieces(width, native, lambda offset, count: piece(outer, start + offset, count))
            else:
                with self.lanes(width) as lane:
                    body((*outer, start + lane))

        if self.width > 1 or not extents:
            self.each(extents, body)
        else:
            widest = native * (INTERLEAVED if native > 1 and certainly(extents[-1] >= 2 * INTERLEAVED * native) else 1)
            self.each(extents[:-1], lambda outer: self.in_pieces(extents[-1], widest, partial(piece, outer)))

    def transposed(self, rows: Sequence[Lanes]) -> Sequence[Lanes]:
        """The columns of a square of vectors, whose side is a power of two."""
        side, half = len(rows), len(rows) // 2
        zips = [[first + lane // 2 + lane % 2 * side for lane in range(side)] for first in (0, half)]
        for _ in range(side.bit_length() - 1):
            rows = [self.shuffle(a, b, picks) for a, b in zip(rows[:half], rows[half:], strict=True) for picks in zips]
        return rows

    # Edges.

    def inside(self, position: Position, shape: Sequence[int], then: Callable[[], Lanes], otherwise: Lanes) -> Lanes:
        """A branch tests the axes on which all lanes agree."""
        varies = [self.lane is not None and index.mentions(self.lane) for index in position]

        def test(is_varying: bool, body: Callable[[], Lanes]) -> Lanes:
            axes = [axis for axis in range(len(shape)) if varies[axis] == is_varying]
            return Arithmetic.inside(
                self, tuple(position[at] for at in axes), [shape[at] for at in axes], body, otherwise
            )

        return test(False, partial(test, True, then))

    def _read_if(self, condition: Lanes, then: Callable[[], Lanes], otherwise: Lanes) -> Lanes:
        if width_of(condition.value) == 1:
            return super()._read_if(condition, then, otherwise)
        if not self.may_shuffle:
            raise NotVectorizable
        outer, self.speculates = self.speculates, True
        try:
            return self.select(condition, then(), otherwise)
        finally:
            self.speculates = outer

    # Reductions.

    def reduce(self, kind: Reduction, type: Type, extents: Sequence[int], term: Reader) -> Lanes:
        if not (self.vectorise_reductions and self.width == 1 < self.native_width(type) and extents):
            return super().reduce(kind, type, extents, term)
        outer, inner = ((), extents) if self.merges_reduced_axes else (extents[:-1], extents[-1:])

        def total(count: int, place: Callable[[Index], Index]) -> list[Lanes]:
            def terms(at: Position) -> Lanes:
                last = place(at[-1])
                return term((*at[:-1], *(unflatten(last, inner) if self.merges_reduced_axes else (last,))))

            return [Arithmetic.reduce(self, kind, type, [*outer, count], terms)]

        return self._reduce_in_lanes([kind], self.native_width(type), math.prod(inner), total)[0]

    def reduce_together(
        self, ways: Sequence[tuple[Reduction, Type]], length: int, term: Callable[[Index], Lanes]
    ) -> list[Lanes]:
        """Several reductions in one pass over `length` terms. Each takes their bits as a type of its own."""

        def totals(count: int, place: Callable[[Index], Index]) -> Sequence[Lanes]:
            def step(at: Position, held: Sequence[Lanes]) -> list[Lanes]:
                x, pairs = term(place(at[0])), zip(ways, held, strict=True)
                return [self.binary(kind, total, self.bitcast(x, type)) for (kind, type), total in pairs]

            return self.fold([count], [self.constant(identity_of(*way), way[1]) for way in ways], step)

        return self._reduce_in_lanes([kind for kind, _ in ways], self.native_width(ways[0][1]), length, totals)

    def _reduce_in_lanes(self, kinds: Sequence[Reduction], native: int, length: int, loop: _Loop) -> list[Lanes]:
        """Narrower and narrower vectors each take what the one before leaves of an axis of that `length`."""
        parts, done = list[Sequence[Lanes]](), 0

        def take(width: int, count: int) -> None:
            with self.lanes(width) as lane:
                parts.append(loop(count, lambda at: at * width + lane + done))

        interleaves = native > 1 and possibly(length >= 2 * INTERLEAVED * native)
        for width in [INTERLEAVED * native] * interleaves + [native]:
            if possibly(length - done >= width):
                whole = (length - done) // width
                take(width, whole)
                done += whole * width
        if isinstance(rest := length - done, Size):
            take(1, rest)
        elif rest or not parts:
            take(max(rest, 1), min(rest, 1))
        return [self._combined(kind, totals, native) for kind, *totals in zip(kinds, *parts, strict=True)]

    def _combined(self, kind: Reduction, totals: Sequence[Lanes], native: int) -> Lanes:
        total = totals[0]
        for part in totals[1:]:
            width = min(native, width_of(total.value)) if width_of(part.value) > 1 else 1
            total = self.binary(kind, self._narrowed(kind, total, width), self._narrowed(kind, part, width))
        return self._narrowed(kind, total, 1)

    def _narrowed(self, kind: Reduction, x: Lanes, width: int) -> Lanes:
        """`width` lanes, a power of two, that combine to the same as those of `x`."""
        given = width_of(x.value)
        filled = max(width, 1 << (given - 1).bit_length())
        if filled > given:
            nothing = self.widened(self.constant(identity_of(kind, x.type), x.type), given)
            x = self.shuffle(x, nothing, [min(lane, given) for lane in range(filled)])
        while (filled := filled // 2) >= width:
            x = self.binary(kind, self.shuffle(x, x, range(filled)), self.shuffle(x, x, range(filled, 2 * filled)))
        return x

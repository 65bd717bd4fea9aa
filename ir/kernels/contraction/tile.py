"""The register-tiled matrix product that matmul, convolution and attention are all built on."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import NamedTuple

from ir.core.index import ZERO, Index, Position, flatten, unflatten
from ir.core.kernel import LONGEST_SUM, Lanes
from ir.core.sizes import Size, minimum, names_in
from ir.core.types import I1, I64, FloatType
from ir.dialects.math import CtPop, Cttz
from ir.kernels.builder.arithmetic import width_of
from ir.kernels.builder.memory import Memory, Strided
from ir.kernels.contraction.excess import Excess
from ir.kernels.contraction.geometry import Pair
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.microkernels import Microkernel
from ir.support.rounding import balanced_piece, divide_up, even_piece

Sums = Sequence[Lanes]
"""A tile's accumulators, in order of row, and then of column."""


_SHORT_SUM = LONGEST_SUM // 2
"""No sum of so few terms has subtotals, however it is unrolled."""


class Sink(NamedTuple):
    """Where a product goes. A column index mentions the current lane."""

    take: Callable[[Index, Index, Lanes], None]
    """Takes the sums for a row and a vector of columns."""
    bias: Callable[[Index], Lanes | None] = lambda column: None
    prefetch: Callable[[Index, Index], None] | None = None
    """Asks for the memory that `take` will touch at a row and a column."""
    may_repeat: bool = False
    """Whether it does no harm to take a row twice."""


class Step(NamedTuple):
    """One of the nested loops of the sum: its iterations, and how far each moves in the two matrices."""

    trips: int
    left: int
    right: int


@dataclass(frozen=True)
class Left:
    """The matrix whose elements are each multiplied by a vector."""

    memory: Memory
    row_address: Callable[[Index], Index]
    rows: int
    line: int = 0
    """If not 0, the rows are pixels in lines of this many, and each tile is a rectangle of them."""
    first_row: Index = ZERO
    """Tiles that end before this row may be left out."""
    masks: Memory | None = None
    """For each run of the sum's innermost loop, a bit for each step that isn't all zeros. Only those are taken."""
    single_rows: int = 0
    """Where only the run knows `rows`: if no more than this many are left after the whole tiles, each is a tile."""


@dataclass(frozen=True)
class Right:
    """A panel of the matrix that is read in vectors."""

    memory: Memory
    address: Index
    columns: int
    padded: bool = True
    """Whether a last, partial vector may be read whole."""
    ahead: int = 0
    """If not 0, the panel is this many contiguous elements, and those that follow it are prefetched."""
    excess: Excess | None = None
    number: Index = ZERO
    """Among the panels of the `excess`."""


@dataclass(frozen=True)
class Part:
    """This product is part `number` of a sum in `count` parts. Between them, the sums wait in `sums`."""

    number: Index
    count: int
    sums: Strided


def rectangle(size: Pair, pixels: int) -> Pair:
    """A tile of at most `pixels` for an image of `size`."""
    columns = pixels if isinstance(size[1], Size) else balanced_piece(size[1], pixels)
    return 1 if isinstance(size[0], Size) else balanced_piece(size[0], pixels // columns), columns


def for_rectangles(k: HostKernel, size: Pair, tile: Pair, body: Callable[[list[tuple[Index, Index]]], None]) -> None:
    """Call `body` with the rows and columns of each tile's pixels."""

    def one(y: Index, rows: int, x: Index, columns: int) -> None:
        body([(y + down, x + right) for down in range(rows) for right in range(columns)])

    k.in_pieces(size[0], tile[0], lambda y, rows: k.in_pieces(size[1], tile[1], partial(one, y, rows)))


def _merged(steps: Sequence[Step]) -> list[Step]:
    merged: list[Step] = []
    for step in reversed([step for step in steps if step.trips != 1]):
        inner = merged[-1] if merged else None
        if inner and (step.left, step.right) == (inner.trips * inner.left, inner.trips * inner.right):
            merged[-1] = inner._replace(trips=inner.trips * step.trips)
        else:
            merged.append(step)
    return merged[::-1]


def _unrolled(steps: Sequence[Step], limit: int) -> tuple[list[Step], list[Step], int]:
    """The loops, the steps of up to `limit` iterations that are written out in them, and those left after the last."""
    loops, inner = list(steps), list[Step]()
    while loops:
        step = loops.pop()
        taken = limit if isinstance(step.trips, Size) else even_piece(step.trips, limit)
        taken = 1 if inner and step.trips % taken != 0 else taken
        inner.insert(0, step._replace(trips=taken))
        limit //= taken
        if taken != step.trips:
            loops.append(Step(step.trips // taken, step.left * taken, step.right * taken))
            return loops, inner, step.trips % taken
    return [Step(1, 0, 0)], inner, 0


def _trips(steps: Sequence[Step]) -> list[int]:
    return [step.trips for step in steps]


def _offsets(steps: Sequence[Step], position: Sequence[Index | int]) -> tuple[Index, Index]:
    left = right = ZERO
    for step, at in zip(steps, position, strict=True):
        left, right = left + at * step.left, right + at * step.right
    return left, right


@dataclass
class TiledProduct:
    """All the rows of `left` times one panel, `tile_rows` at a time."""

    k: HostKernel
    microkernel: Microkernel
    left: Left
    right: Right
    steps: Sequence[Step]
    tile_rows: int
    sink: Sink
    part: Part | None = None

    def __post_init__(self) -> None:
        self._lanes = self.microkernel.lanes
        self._columns = range(0, self.right.columns, self._lanes)
        self._pitch = len(self._columns) * self._lanes
        self._finished: Memory | None = None
        self._adds_bias_last = self.microkernel.result_lanes != self._lanes

    def emit(self) -> None:
        k, left = self.k, self.left
        # A long epilogue is bound by latency. Done a whole row at once, its vectors' instructions are interleaved.
        by_rows = k.is_transcendental and not k.machine.is_microcontroller
        self._finished = k.scratch(self.tile_rows * self._pitch, self.microkernel.accumulator) if by_rows else None
        if left.line == 0:
            self._run(ZERO, left.rows, left.first_row // self.tile_rows)
        elif isinstance(left.line, Size):
            with k.loop(left.rows // left.line, left.first_row // left.line) as y:
                self._run(y * left.line, left.line, number=y * divide_up(left.line, self.tile_rows))
        else:
            size, self._finished = (left.rows // left.line, left.line), None
            shape = rectangle(size, self.tile_rows)
            for_rectangles(k, size, shape, lambda pixels: self._tile([y * left.line + x for y, x in pixels], ZERO))

    def _run(self, start: Index, count: int, skipped: Index = ZERO, number: Index = ZERO) -> None:
        """The tiles of `count` rows from `start`, the first of which has that `number`."""
        k, height = self.k, self.tile_rows

        def tile(first: Index, rows: int) -> None:
            self._tile([start + first + row for row in range(rows)], number + first // height)

        if not isinstance(count, Size):
            return k.in_pieces(count, height, tile, skipped)
        if self.sink.may_repeat:
            with k.loop(divide_up(count, height)) as at:
                rows = [start + k.clamp(at * height + row, 0, count - 1) for row in range(height)]
                self._tile(rows, number + at)
            return None
        # One more copy of the code serves any rest. Its spare rows repeat the last, and their sums are dropped.
        whole, rest = divmod(count, height)
        with k.loop(whole, skipped) as at:
            tile(at * height, height)

        def last() -> None:
            places = (k.index_value(minimum(whole * height + row, count - 1)) for row in range(height - 1))
            self._tile([start + k.variable(place, 0, count - 1) for place in places], number + whole, rest)

        def singly() -> None:
            with k.loop(rest) as row:
                self._tile([start + k.clamp(whole * height + row, 0, count - 1)], number + whole)

        if not self.left.single_rows:
            return k.if_below(ZERO, rest, last)
        if self.left.single_rows >= height - 1:
            return singly()
        return k.if_below(Index(self.left.single_rows), rest, last, singly)

    def _tile(self, rows: Sequence[Index], number: Index, present: int | None = None) -> None:
        """Only the first `present` rows count, if that is given."""
        k, part = self.k, self.part
        if self.sink.prefetch:
            prefetch = partial(self._prefetch, self.sink.prefetch, rows)
            k.if_below(part.number - part.count + 1 if part else ZERO, 0, lambda: None, prefetch)
        with k.lanes(1):
            sums: Sums = self._first_values(with_bias=part is None) * len(rows)
            if self.right.excess:
                sums = self._add_excess(self.right.excess, rows, sums)
            sums = self._accumulate(rows, number, sums)
        if part is None:
            return self._finish(rows, sums, present)
        cells = list(zip(itertools.product(rows, self._columns), sums, strict=True))

        def begin() -> list[Lanes]:
            if self._adds_bias_last:
                return list(sums)
            return list(map(operator.add, sums, self._first_values(with_bias=True) * len(rows)))

        def resume() -> list[Lanes]:
            return [total + part.sums.load((row, lane + column)) for (row, column), total in cells]

        def suspend() -> None:
            for ((row, column), _), total in zip(cells, totals, strict=True):
                part.sums.store((row, lane + column), total)

        # Each part sums from zero, so that rounding errors don't grow with the whole sum's length.
        with k.lanes(self._lanes) as lane:
            totals = k.branch(Lanes(k, k.is_below(part.number, 1), I1), begin, resume)
            k.if_below(part.number, part.count - 1, suspend, partial(self._finish, rows, totals, present))

    def _width(self, column: int) -> int:
        """The lanes of the accumulator at `column`."""
        return self._lanes if self.right.padded else min(self._lanes, self.right.columns - column)

    def _prefetch(self, prefetch: Callable[[Index, Index], None], rows: Sequence[Index]) -> None:
        for row, column in itertools.product(rows, range(0, self.right.columns, self.k.outputs[0].line)):
            prefetch(row, Index(column))

    def _first_values(self, with_bias: bool) -> list[Lanes]:
        k, accumulator = self.k, self.microkernel.accumulator

        def first(column: int) -> Lanes:
            with k.lanes(min(self._lanes, self.right.columns - column)) as lane:
                bias = self.sink.bias(lane + column) if with_bias and not self._adds_bias_last else None
            return k.widened(k.cast(bias, accumulator) if bias else k.constant(0, accumulator), self._width(column))

        return list(map(first, self._columns))

    def _finish(self, rows: Sequence[Index], sums: Sums, present: int | None) -> None:
        k, count = self.k, len(self._columns)

        def take(row: Index, column: Index, total: Lanes) -> None:
            bias = self.sink.bias(column) if self._adds_bias_last else None
            self.sink.take(row, column, total + bias if bias else total)

        def finish_row(number: int) -> None:
            column = 0
            for total in self.microkernel.results(k, sums[number * count :][:count]):
                with k.lanes(min(width_of(total.value), self.right.columns - column)) as lane:
                    take(rows[number], lane + column, k.first_lanes(total, k.width))
                    column += k.width

        finished = self._finished
        if finished is None and present is not None:
            finished = k.scratch(len(rows) * self._pitch, self.microkernel.accumulator)
        if finished is None:
            for number in range(len(rows)):
                finish_row(number)
            return
        with k.lanes(self._lanes) as lane:
            for number, total in enumerate(sums):
                finished.store(lane + number * self._lanes, k.widened(total, self._lanes))
        with k.loop(len(rows) if present is None else present) as at, k.lanes(self.right.columns) as lane:
            first = rows[0] + at if present is None else k.clamp(rows[0] + at, 0, self.left.rows - 1)
            take(first, lane, finished.load(at * self._pitch + lane))

    def _accumulate(self, rows: Sequence[Index], number: Index, sums: Sums) -> Sums:
        """The loops of the sum for the tile of that `number`."""
        k, left, right = self.k, self.left, self.right
        addresses = [left.row_address(row) for row in rows]
        if left.masks:
            loops, inner, rest = [Step(1, 0, 0), *self.steps[:-1]], list(self.steps[-1:]), 0
        else:
            steps = _merged(self.steps)
            # Subtotals follow the unrolling, so a pixel's bits would otherwise depend on the tile that it falls in.
            terms = math.prod(_trips(steps)) * self.microkernel.depth
            as_whole = isinstance(sums[0].type, FloatType) and not names_in(left.rows, terms) and terms > _SHORT_SUM
            limit = self.microkernel.unroll(self.tile_rows * len(self._columns) if as_whole else len(sums))
            loops, inner, rest = _unrolled(steps, 3 if steps and steps[-1].trips == 3 else limit)
        *outer, last = trips = _trips(loops)
        tiles = divide_up(left.rows, self.tile_rows)
        if isinstance(left.line, Size):
            tiles = left.rows // left.line * divide_up(left.line, self.tile_rows)

        is_streamed = len(rows) == 1 and not left.masks and (left.rows == 1 or left.single_rows > 0)

        def add_products(position: Sequence[Index | int], at: Sequence[Index | int], sums: Sums) -> Sums:
            left_offset, right_offset = _offsets([*loops, *inner], [*position, *at])
            return self._outer_product([start + left_offset for start in addresses], right.address + right_offset, sums)

        def iteration(position: Position, sums: Sums) -> Sums:
            if right.ahead and is_streamed:
                right.memory.stream(right.address + _offsets(loops, position)[1], loops[-1].right)
            elif right.ahead:
                self._prefetch_weights(
                    flatten((number, *position), (tiles, *trips)), tiles * math.prod(trips), loops[-1].right
                )
            if left.masks:
                starts = [start + _offsets(loops, position)[0] for start in addresses]
                chunk = inner[0].trips * inner[0].left
                mask = reduce(operator.or_, [left.masks.load(start // chunk) for start in starts])
                return _fold_bits(k, mask, inner[0].trips, sums, partial(add_products, position))
            for at in itertools.product(*map(range, _trips(inner))):
                sums = add_products(position, at, sums)
            return sums

        most = LONGEST_SUM // (math.prod(_trips(inner)) * self.microkernel.depth)

        def run(position: Position, sums: Sums) -> Sums:
            sums = k.fold_sums([last], sums, lambda at, totals: iteration((*position, *at), totals), most)
            if isinstance(rest, Size):
                return k.fold([rest], sums, partial(add_products, (*position, last)))
            for at in range(rest):
                sums = add_products((*position, last), [at], sums)
            return sums

        return k.fold_sums(outer, sums, run, 1 if isinstance(last, Size) else most // (last + (rest != 0)))

    def _add_excess(self, excess: Excess, rows: Sequence[Index], sums: Sums) -> Sums:
        k, microkernel, panel, trips = self.k, self.microkernel, self.right.number, _trips(self.steps)
        size, totals, pitch = microkernel.depth * self._lanes, list(sums), len(self._columns)
        vectors = self.steps[-1].right // size

        def add_products(first: Index, at: Position, sums: Sums) -> Sums:
            place = excess.place(first + at[0], panel, math.prod(trips), vectors)
            offset, _ = _offsets(self.steps, unflatten(place, trips))
            weights = microkernel.load_weights(k, excess.steps, (first + at[0]) * size, 0, self._lanes)
            inputs = (microkernel.load_input(k, self.left.memory, self.left.row_address(row) + offset) for row in rows)
            return [microkernel.step(k, total, x, weights) for total, x in zip(sums, inputs, strict=True)]

        for vector in range(pitch):
            first, count = excess.of_vector(panel * vectors + vector)
            totals[vector::pitch] = k.fold([count], totals[vector::pitch], partial(add_products, first))
        return totals

    def _prefetch_weights(self, number: Index, iterations: int, read: int) -> None:
        """Each iteration of each tile fetches its share of the next panel, so that the memory bus is never idle."""
        k, right, line = self.k, self.right, self.right.memory.line
        share = divide_up(right.ahead, iterations)
        start = right.address + right.ahead + number * share
        if isinstance(share, Size) and self.left.masks:
            with k.loop(divide_up(share, line)) as at:
                right.memory.prefetch(start + at * line)
        elif isinstance(share, Size):
            # There may be so few tiles that each iteration must fetch as much as it reads.
            pieces = divide_up(read, line)
            for piece in range(pieces):
                right.memory.prefetch(start + piece * share // pieces)
        else:
            for offset in range(0, share, line):
                right.memory.prefetch(start + offset)

    def _outer_product(self, addresses: Sequence[Index], panel: Index, sums: Sums) -> Sums:
        """The shorter side waits in registers while the longer one passes through a single register."""
        k, microkernel, totals = self.k, self.microkernel, list(sums)

        @cache
        def input_of(row: int) -> Lanes:
            return microkernel.load_input(k, self.left.memory, addresses[row])

        @cache
        def weights_of(vector: int) -> Lanes:
            return microkernel.load_weights(k, self.right.memory, panel, vector, self._width(self._columns[vector]))

        cells = list(itertools.product(range(len(addresses)), range(len(self._columns))))
        if len(addresses) < len(self._columns):
            cells.sort(key=lambda cell: cell[1])
        for row, vector in cells:
            at = row * len(self._columns) + vector
            totals[at] = microkernel.step(k, totals[at], input_of(row), weights_of(vector))
        return totals


def _fold_bits(k: HostKernel, mask: Lanes, bits: int, initial: Sums, step: Callable[[Position, Sums], Sums]) -> Sums:
    """A `fold` over the places of the ones in `mask`, all of which are below `bits`."""

    def iteration(_: Position, carried: Sequence[Lanes]) -> list[Lanes]:
        remaining, *values = carried
        place = k.to_index(k.apply(Cttz, [remaining], I64), bits)
        return [remaining & remaining - 1, *step((place,), values)]

    return k.fold([k.to_index(k.apply(CtPop, [mask], I64), bits + 1)], [mask, *initial], iteration)[1:]

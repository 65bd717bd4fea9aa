"""The register-tiled matrix product that matmul, convolution and attention are all built on."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import NamedTuple

from ir.core.index import ZERO, Index, Position, flatten
from ir.core.kernel import Lanes
from ir.core.types import F32, I1, I64
from ir.dialects.math import CtPop, Cttz
from ir.kernels.builder.memory import CACHE_LINE, Memory, Strided
from ir.kernels.cpu.kernel import HostKernel
from ir.support.rounding import divide_up

_UNROLLED_PRODUCTS = 48
"""Enough multiply-adds in a loop's body to hide the loop's own instructions."""


class Sink(NamedTuple):
    """Where a product goes."""

    take: Callable[[Index, Index, Lanes], None]
    """Takes the sums for a row and a vector of columns. The column index mentions the current lane."""
    prefetch: Callable[[Index, Index], None] | None = None
    """Asks for the memory that `take` will touch at a row and a column."""


class Step(NamedTuple):
    """One of the nested loops of the sum: its count, and how far each turn moves in the two matrices."""

    turns: int
    left: int
    right: int


@dataclass(frozen=True)
class Left:
    """The matrix that is read one element at a time."""

    memory: Memory
    row_address: Callable[[Index], Index]
    rows: int
    first_row: Index = ZERO
    """Tiles that end before this row are left out."""
    masks: Memory | None = None
    """For each run of the sum's innermost loop, a bit for each element that isn't zero. Only those are multiplied."""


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


@dataclass(frozen=True)
class Part:
    """This product is part `number` of a sum in `count` parts. Between them, the sums wait in `sums`."""

    number: Index
    count: int
    sums: Strided


def _merged(steps: Sequence[Step]) -> list[Step]:
    merged: list[Step] = []
    for step in reversed([step for step in steps if step.turns > 1]):
        inner = merged[-1] if merged else None
        if inner and (step.left, step.right) == (inner.turns * inner.left, inner.turns * inner.right):
            merged[-1] = inner._replace(turns=inner.turns * step.turns)
        else:
            merged.append(step)
    return merged[::-1]


def _split(steps: Sequence[Step], limit: int) -> tuple[list[Step], list[Step]]:
    """Outer and inner loops, where the inner ones make as many turns as divide evenly, up to `limit`."""
    outer, inner = list(steps), list[Step]()
    while outer and limit > 1:
        step = outer.pop()
        taken = max(size for size in range(1, min(limit, step.turns) + 1) if step.turns % size == 0)
        inner.insert(0, step._replace(turns=taken))
        limit //= taken
        if taken < step.turns:
            outer.append(Step(step.turns // taken, step.left * taken, step.right * taken))
            break
    return outer, inner


def _counts(steps: Sequence[Step]) -> list[int]:
    return [step.turns for step in steps]


def _offsets(steps: Sequence[Step], position: Sequence[Index | int]) -> tuple[Index, Index]:
    left = right = ZERO
    for step, at in zip(steps, position, strict=True):
        left, right = left + at * step.left, right + at * step.right
    return left, right


def multiply(
    k: HostKernel,
    left: Left,
    right: Right,
    steps: Sequence[Step],
    tile_rows: int,
    sink: Sink,
    initial: Callable[[Index], Lanes] | None = None,
    part: Part | None = None,
) -> None:
    """Multiply all the rows of `left` by one panel, `tile_rows` at a time. `initial` gives a column's first value."""
    panel = _Panel(k, left, right, steps, tile_rows, sink, initial, part)
    k.in_pieces(left.rows, tile_rows, panel.tile, skipped=left.first_row // tile_rows)


@dataclass
class _Panel:
    """The stages of a tile. Its sums are in order of row, and then of column."""

    k: HostKernel
    left: Left
    right: Right
    steps: Sequence[Step]
    tile_rows: int
    sink: Sink
    initial: Callable[[Index], Lanes] | None
    part: Part | None

    def __post_init__(self) -> None:
        self.lanes = self.k.native_width()
        self.columns = range(0, self.right.columns, self.lanes)
        self.pitch = len(self.columns) * self.lanes
        # A long epilogue is bound by latency. Done a whole row at once, its vectors' instructions are interleaved.
        self.finished = self.k.scratch(self.tile_rows * self.pitch) if self.k.is_transcendental else None

    def tile(self, first_row: Index, rows: int) -> None:
        k, part = self.k, self.part
        if self.sink.prefetch:
            prefetch = partial(self._prefetch, self.sink.prefetch, first_row, rows)
            k.if_below(part.number - part.count + 1 if part else ZERO, 0, lambda: None, prefetch)
        addresses = [self.left.row_address(first_row + row) for row in range(rows)]
        with k.lanes(1):
            sums = self._first_sums(first_row, rows)
            number, tiles = first_row // self.tile_rows, divide_up(self.left.rows, self.tile_rows)
            sums = _accumulate(k, self.left, addresses, self.right, self.steps, sums, number, tiles)
        finish = partial(self._finish, first_row, rows, sums)
        if part:
            k.if_below(part.number, part.count - 1, partial(self._suspend, part.sums, first_row, rows, sums), finish)
        else:
            finish()

    def _cells(self, first_row: Index, rows: int) -> list[tuple[Index, int]]:
        return [(first_row + row, column) for row in range(rows) for column in self.columns]

    def _width(self, column: int) -> int:
        return min(self.lanes, self.right.columns - column)

    def _prefetch(self, prefetch: Callable[[Index, Index], None], first_row: Index, rows: int) -> None:
        for row, column in itertools.product(range(rows), range(0, self.right.columns, CACHE_LINE // 4)):
            prefetch(first_row + row, Index(column))

    def _first_value(self, column: int) -> Lanes:
        k = self.k
        with k.lanes(self._width(column)) as lane:
            value = k.cast(self.initial(lane + column), F32) if self.initial else k.constant(0, F32)
            return k.widened(value, self.lanes if self.right.padded else self._width(column))

    def _first_sums(self, first_row: Index, rows: int) -> Sequence[Lanes]:
        """The columns' first values, or what the part before this one left."""
        k, part = self.k, self.part

        def start() -> list[Lanes]:
            return [self._first_value(column) for column in self.columns] * rows

        def resume(kept: Strided) -> list[Lanes]:
            with k.lanes(self.lanes) as lane:
                return [kept.load((row, lane + column)) for row, column in self._cells(first_row, rows)]

        if part is None:
            return start()
        return k.branch(Lanes(k, k.is_below(part.number, 1), I1), start, partial(resume, part.sums))

    def _suspend(self, kept: Strided, first_row: Index, rows: int, sums: Sequence[Lanes]) -> None:
        with self.k.lanes(self.lanes) as lane:
            for (row, column), total in zip(self._cells(first_row, rows), sums, strict=True):
                kept.store((row, lane + column), total)

    def _finish(self, first_row: Index, rows: int, sums: Sequence[Lanes]) -> None:
        k = self.k
        if self.finished:
            with k.lanes(self.lanes) as lane:
                for number, total in enumerate(sums):
                    self.finished.store(lane + number * self.lanes, total)
            with k.loop(rows) as row, k.lanes(self.right.columns) as lane:
                self.sink.take(first_row + row, lane, self.finished.load(row * self.pitch + lane))
            return
        for (row, column), total in zip(self._cells(first_row, rows), sums, strict=True):
            with k.lanes(self._width(column)) as lane:
                self.sink.take(row, lane + column, k.first_lanes(total, k.width))


def _accumulate(
    k: HostKernel,
    left: Left,
    addresses: Sequence[Index],
    right: Right,
    steps: Sequence[Step],
    sums: Sequence[Lanes],
    tile: Index,
    tiles: int,
) -> Sequence[Lanes]:
    """The loops of the sum for one tile, which is number `tile` of `tiles`."""
    if left.masks:
        loops, inner = steps[:-1], steps[-1:]
    else:
        steps = _merged(steps)
        unroll = min(8, divide_up(_UNROLLED_PRODUCTS, len(sums)))
        loops, inner = _split(steps, 3 if steps and steps[-1].turns == 3 else unroll)
    counts = _counts(loops)
    # Each turn of each tile fetches its share of the next panel, so that the memory bus is never idle.
    share = divide_up(right.ahead, tiles * math.prod(counts))

    def turn(position: Position, sums: Sequence[Lanes]) -> Sequence[Lanes]:
        left_offset, right_offset = _offsets(loops, position)
        starts, panel = [address + left_offset for address in addresses], right.address + right_offset

        def add_products(at: Sequence[Index | int], sums: Sequence[Lanes]) -> list[Lanes]:
            left_step, right_step = _offsets(inner, at)
            return _outer_product(k, left, [start + left_step for start in starts], right, panel + right_step, sums)

        wanted = right.address + right.ahead + flatten((tile, *position), (tiles, *counts)) * share
        for line in range(0, share, CACHE_LINE // 4):
            right.memory.prefetch(wanted + line)
        if left.masks:
            mask = reduce(operator.or_, [left.masks.load(start // inner[0].turns) for start in starts])
            return _fold_bits(k, mask, inner[0].turns, sums, add_products)
        for at in itertools.product(*map(range, _counts(inner))):
            sums = add_products(at, sums)
        return sums

    return k.fold(counts, sums, turn)


def _fold_bits(
    k: HostKernel,
    mask: Lanes,
    bits: int,
    initial: Sequence[Lanes],
    step: Callable[[Position, Sequence[Lanes]], Sequence[Lanes]],
) -> Sequence[Lanes]:
    """A `fold` over the places of the ones in `mask`, all of which are below `bits`."""

    def turn(_: Position, carried: Sequence[Lanes]) -> list[Lanes]:
        remaining, *values = carried
        place = k.to_index(k.apply(Cttz, [remaining], I64), bits)
        return [remaining & remaining - 1, *step((place,), values)]

    return k.fold([k.to_index(k.apply(CtPop, [mask], I64), bits + 1)], [mask, *initial], turn)[1:]


def _outer_product(
    k: HostKernel, left: Left, addresses: Sequence[Index], right: Right, panel: Index, sums: Sequence[Lanes]
) -> list[Lanes]:
    """The shorter side waits in registers while the longer one passes through a single register."""
    lanes = k.native_width()
    columns, totals = range(0, right.columns, lanes), list(sums)

    @cache
    def scalar(row: int) -> Lanes:
        return left.memory.load(addresses[row])

    @cache
    def vector(column: int) -> Lanes:
        with k.lanes(lanes if right.padded else min(lanes, right.columns - columns[column])) as lane:
            return right.memory.load(panel + columns[column] + lane)

    cells = list(itertools.product(range(len(addresses)), range(len(columns))))
    if len(addresses) < len(columns):
        cells.sort(key=lambda cell: cell[1])
    for row, column in cells:
        at = row * len(columns) + column
        totals[at] = k.multiply_add(scalar(row), vector(column), totals[at])
    return totals

"""The register-tiled matrix product that matmul, convolution and attention are all built on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ir.core.index import ZERO, Index, Position
from ir.core.kernel import Lanes
from ir.core.types import F32
from ir.kernels.cpu.kernel import Kernel
from ir.kernels.cpu.memory import CACHE_LINE, Memory

Sink = Callable[[Index, Index, Lanes], None]
"""Takes the sums for a row and a vector of columns. The column index mentions the current lane."""

_UNROLLED_PRODUCTS = 48
"""Enough multiply-adds in a loop's body to hide the loop's own instructions."""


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
    pairs = list(zip(steps, position, strict=True))
    return sum((at * step.left for step, at in pairs), ZERO), sum((at * step.right for step, at in pairs), ZERO)


def multiply(
    k: Kernel,
    left: Left,
    right: Right,
    steps: Sequence[Step],
    tile_rows: int,
    sink: Sink,
    initial: Callable[[Index], Lanes] | None = None,
    before_tile: Callable[[Index, int], None] | None = None,
) -> None:
    """Multiply all the rows of `left` by one panel, `tile_rows` at a time. `initial` gives a column's first value."""
    lanes = k.native_width()
    widths = [min(lanes, right.columns - start) for start in range(0, right.columns, lanes)]
    tiles = -(-left.rows // tile_rows)

    def tile(first_row: Index, rows: int) -> None:
        unroll = max(3 if steps[-1].turns == 3 else 1, min(8, -(-_UNROLLED_PRODUCTS // (rows * len(widths)))))
        loops, unrolled = _split(_merged(steps), unroll)
        addresses = [left.row_address(first_row + row) for row in range(rows)]
        turns = math.prod(_counts(loops))
        # Each turn of each tile fetches its share of the next panel, so that the memory bus is never idle.
        share = -(-right.ahead // (tiles * turns))

        def turn(position: Position, sums: Sequence[Lanes]) -> Sequence[Lanes]:
            left_offset, right_offset = _offsets(loops, position)
            if share:
                count = sum((at * math.prod(_counts(loops[axis + 1 :])) for axis, at in enumerate(position)), ZERO)
                wanted = right.address + right.ahead + (first_row // tile_rows * turns + count) * share
                for line in range(0, share, CACHE_LINE // 4):
                    right.memory.prefetch(wanted + line)
            starts, panel = [address + left_offset for address in addresses], right.address + right_offset
            for inner in itertools.product(*map(range, _counts(unrolled))):
                left_step, right_step = _offsets(unrolled, inner)
                sums = _outer_product(k, left, [at + left_step for at in starts], right, panel + right_step, sums)
            return sums

        if before_tile:
            before_tile(first_row, rows)
        starts = [_start(k, initial, vector * lanes, width) for vector, width in enumerate(widths)]
        with k.lanes(lanes if right.padded else 1):
            held = starts if right.padded else [k.widened(start, w) for start, w in zip(starts, widths, strict=True)]
            sums = k.fold(_counts(loops), held * rows, turn)
        for (row, (vector, width)), total in zip(itertools.product(range(rows), enumerate(widths)), sums, strict=True):
            with k.lanes(width) as lane:
                sink(first_row + row, lane + vector * lanes, k.first_lanes(total, width))

    k.in_pieces(left.rows, tile_rows, tile)


def _start(k: Kernel, initial: Callable[[Index], Lanes] | None, column: int, width: int) -> Lanes:
    if initial is None:
        return k.constant(0, F32)
    with k.lanes(width) as lane:
        start = k.cast(initial(lane + column), F32)
    return k.widened(start, k.native_width())


def _outer_product(
    k: Kernel, left: Left, addresses: Sequence[Index], right: Right, panel: Index, sums: Sequence[Lanes]
) -> list[Lanes]:
    lanes, vectors = k.native_width(), []
    for start in range(0, right.columns, lanes):
        with k.lanes(lanes if right.padded else min(lanes, right.columns - start)) as lane:
            vectors.append(right.memory.load(panel + start + lane))
    previous = iter(sums)
    return [
        k.multiply_add(scalar, vector, next(previous))
        for scalar in (left.memory.load(address) for address in addresses)
        for vector in vectors
    ]

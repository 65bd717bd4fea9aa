"""The tiled matrix product.

At each step a work-group copies a slab of each matrix into shared memory, and every thread multiplies its few rows by
its few columns in registers. The next slabs are fetched before that arithmetic, so it hides their latency, and go to
the other half of shared memory, so a step needs one barrier.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ir.core.index import ZERO, Index, flatten, unflatten
from ir.core.kernel import Lanes
from ir.core.operation import Op
from ir.core.sizes import Size, certainly, maximum, minimum, possibly
from ir.core.types import FloatType, Type
from ir.dialects import nn
from ir.kernels.fusion.body import constant_of, decoders
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.kernels.fusion.layout import Layout
from ir.kernels.gpu import tiling
from ir.kernels.gpu.generator import GpuGenerator
from ir.kernels.gpu.kernel import GpuKernel, unrounded
from ir.kernels.gpu.products import Matrix, MatrixProduct, product_of
from ir.kernels.gpu.tiling import PADDING, Sizes, Tile
from ir.support.rounding import divide_up

VECTOR = 4
"""Elements that one instruction reads from shared memory."""

LONGEST_SUM = 512
"""A running total of this many equal terms is within 8e-6. A thread makes longer sums from blocks."""

_RESIDENT_THREADS = 512
"""So many threads on a multiprocessor leave each 128 registers."""
_MOST_PAIRED = 16
"""Results of a thread for which two totals each fit those registers easily."""


@dataclass(frozen=True)
class GemmSchedule(Schedule):
    tile: tuple[int, ...]
    """The fields of a `Tile`."""
    splits: int
    """Where few tiles would leave the device idle, this many work-groups share each sum, and a kernel adds up."""


class Gemm(GpuGenerator[GemmSchedule]):
    name = "gemm"
    anchors = (nn.MatMul, nn.Conv)
    schedule = GemmSchedule

    def feeders(self, op: Op) -> list[Op]:
        """Codes are widened as a tile of weights is loaded."""
        return decoders(op)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> GemmSchedule:
        (op,) = anchors
        if isinstance(op, nn.Conv) and not op.weights.producer and (filters := constant_of(op.weights)) is not None:
            # As `[window..., channels, outputs]`, a tile's lines are contiguous.
            layout = Layout((*range(2, filters.ndim), 1, 0))
            draft.replace_operand(op, 1, filters.transpose(layout.axes), layout.from_stored)
        sizes = Sizes(*map(self.typical, product_of(op).sizes))
        tile, splits = tiling.choose(sizes, unrounded(op.result.element).byte_size, self.gpu)
        return GemmSchedule(tuple(tile), splits)

    def emit(self, group: nn.Fused, anchor: Op, schedule: GemmSchedule) -> list[GpuKernel]:
        product, tile = product_of(anchor), Tile(*schedule.tile)
        splits, room = self._splits(product.sizes, tile, schedule.splits)
        shape, element = product.sizes[:3], unrounded(anchor.result.element)
        count = math.prod(shape)

        def add_up(k: GpuKernel, index: Index) -> None:
            partials = k.partials_in(room, element)
            if isinstance(splits, Size):
                terms = [k.reduce("add", element, [splits], lambda at: partials.load(index + at[0] * count))]
            else:
                terms = [partials.load(index + split * count) for split in range(splits)]
            batch, row, column = unflatten(index, shape)
            product.finish(k, batch, row, column, sum(terms[1:], terms[0]))

        first = _multiply(group, product, element, tile, splits, room)
        return [first] if splits == 1 else [first, self.map_kernel(group, "sum_splits", add_up)]

    def _splits(self, sizes: Sizes, tile: Tile, most: int) -> tuple[int, int]:
        """How many work-groups share each sum, and a bound on the count of their partial sums.

        A run with more tiles than is typical splits less, so that it needs no more work-groups and little more room.
        """
        count, tiles = math.prod(sizes[:3]), math.prod(tile.grid(sizes))
        if most == 1 or not isinstance(tiles, Size):
            return most, most * count
        groups = most * math.prod(tile.grid(Sizes(*map(self.typical, sizes))))
        return maximum(1, minimum(most, groups // tiles)), maximum(count, groups * tile.rows * tile.columns)


class _Slab:
    """One matrix's part of a step: `depth` lines of `width` rows or columns."""

    def __init__(
        self, k: GpuKernel, element: Type, depth: int, width: int, share: int, along_depth: bool, interleaved: bool
    ) -> None:
        """A thread multiplies `share` of the `width`. Interleaved, neighbouring threads own neighbouring ones."""
        self.k, self.share, self._interleaved = k, share, interleaved
        self._owners, self._run = width // share, min(share, VECTOR)
        self._offsets = [self._slot(ZERO, Index(number)) for number in range(share)]
        self._shape = (2, depth, width + PADDING)
        self._memory = k.shared(math.prod(self._shape), element)
        self._size = depth * width
        self._numbers = [k.thread + start for start in range(0, self._size, k.threads)]
        places = [
            unflatten(number, (width, depth))[::-1] if along_depth else unflatten(number, (depth, width))
            for number in self._numbers
        ]
        self._places = [(k.clamped(line, depth), k.clamped(across, width)) for line, across in places]

    def owned(self, owner: Index, number: int) -> Index:
        """Which of the `width` is the thread's `number`th."""
        return owner + number * self._owners if self._interleaved else self._slot(owner, Index(number))

    def _slot(self, owner: Index, number: Index) -> Index:
        """A thread's elements lie in runs that it reads at once, and the threads' runs side by side."""
        return (number // self._run * self._owners + owner) * self._run + number % self._run

    def fetch(self, read: Callable[[Index, Index], Lanes]) -> list[Lanes]:
        return [read(line, across) for line, across in self._places]

    def put(self, half: Index, fetched: Sequence[Lanes]) -> None:
        k = self.k
        for number, (line, across), value in zip(self._numbers, self._places, fetched, strict=True):
            slot = self._slot(across % self._owners, across // self._owners) if self._interleaved else across
            write = partial(self._memory.store, flatten((half, line, slot), self._shape), value)
            k.when_inside((number,), (self._size,), write)

    def get(self, half: Index, line: int, owner: Index) -> list[Lanes]:
        first = flatten((half, line, self._slot(owner, ZERO)), self._shape)
        return [self._memory.load(first + offset) for offset in self._offsets]


def _multiply(group: nn.Fused, product: MatrixProduct, element: Type, tile: Tile, splits: int, room: int) -> GpuKernel:
    sizes = product.sizes
    grid = (splits, *tile.grid(sizes))
    steps = divide_up(divide_up(sizes.depth, tile.depth), splits)
    k = GpuKernel(group, Gemm.name, math.prod(grid), tile.threads)
    split, batch, tile_row, tile_column = k.split(k.work_group, grid)
    row_owner, column_owner = k.split(k.thread, (tile.rows // tile.thread_rows, tile.columns // tile.thread_columns))
    first_row, first_column = tile_row * tile.rows, tile_column * tile.columns
    left = _Slab(
        k, element, tile.depth, tile.rows, tile.thread_rows, product.left.runs_along_depth(), interleaved=False
    )
    right = _Slab(
        k, element, tile.depth, tile.columns, tile.thread_columns, product.right.runs_along_depth(), interleaved=True
    )
    zero = k.constant(0, element)

    def fetch(step: Index) -> tuple[list[Lanes], list[Lanes]]:
        """Beyond the last row or column it repeats that one, whose sums are dropped. Beyond the depth it gives 0."""
        start = k.named(split * steps + step) * tile.depth

        def read(matrix: Matrix, first: Index, line: Index, across: Index) -> Lanes:
            at = matrix.position(batch, k.clamped(first + across, matrix.width), start + line)
            return k.inside((start + line,), (sizes.depth,), lambda: matrix.read(k, at, element), zero)

        return left.fetch(partial(read, product.left, first_row)), right.fetch(
            partial(read, product.right, first_column)
        )

    def put(half: Index, fetched: tuple[list[Lanes], list[Lanes]]) -> None:
        left.put(half, fetched[0])
        right.put(half, fetched[1])
        k.barrier()

    def advance(step: Index, totals: Sequence[Lanes]) -> Sequence[Lanes]:
        # The last step fetches its own slabs again, which is cheaper than a branch in every other.
        following = fetch(k.clamped(step + 1, steps)) if possibly(steps > 1) else None
        half = k.named(step % 2)
        for line in range(tile.depth if isinstance(sizes.depth, Size) else min(tile.depth, sizes.depth)):
            rows, columns = left.get(half, line, row_owner), right.get(half, line, column_owner)
            pairs = ((a, b) for a in rows for b in columns)
            totals = [k.multiply_add(a, b, total) for (a, b), total in zip(pairs, totals, strict=True)]
        if following:
            put(1 - half, following)
        return totals

    put(ZERO, fetch(ZERO))
    zeros = [zero] * (left.share * right.share)
    is_short = certainly(sizes.depth <= LONGEST_SUM) or certainly(steps * tile.depth <= LONGEST_SUM)
    if isinstance(element, FloatType) and not is_short:
        totals = _sum_in_blocks(k, steps, LONGEST_SUM // tile.depth, zeros, advance)
        if len(zeros) > _MOST_PAIRED and tile.threads >= _RESIDENT_THREADS // 2:
            # The outer totals rest during a block, so spilling them costs far less than losing a work-group.
            k.resident_groups = _RESIDENT_THREADS // tile.threads
    else:
        totals = k.iterate(steps, zeros, advance)
    shape = (splits, *sizes[:3])
    partials = k.partials_out(room, element) if splits != 1 else None

    def store(row: Index, column: Index, total: Lanes) -> None:
        if partials:
            partials.store(flatten((split, batch, row, column), shape), total)
        else:
            product.finish(k, batch, row, column, total)

    def store_column(number: int, column: Index) -> None:
        for row_number, total in enumerate(totals[number :: right.share]):
            row = first_row + left.owned(row_owner, row_number)
            k.when_inside((row,), (sizes.rows,), partial(store, row, column, total))

    for number in range(right.share):
        column = first_column + right.owned(column_owner, number)
        k.when_inside((column,), (sizes.columns,), partial(store_column, number, column))
    return k


def _sum_in_blocks(
    k: GpuKernel,
    steps: int,
    block: int,
    zeros: Sequence[Lanes],
    advance: Callable[[Index, Sequence[Lanes]], Sequence[Lanes]],
) -> Sequence[Lanes]:
    """Like `k.iterate`, where the running totals move into outer ones after each `block` of steps.

    What that addition rounds away starts the next block, so the error is that of one block, however many there are.
    """
    count = len(zeros)

    def add(outer: Lanes, inner: Lanes) -> tuple[Lanes, Lanes]:
        total = outer + inner
        lost = (outer - total) + inner
        # Beside an infinite sum, what was lost is NaN or infinite too.
        return total, k.select(k.function("abs", lost) < math.inf, lost, 0)

    def run_block(number: Index, carried: Sequence[Lanes]) -> Sequence[Lanes]:
        first = k.named(number * block)
        length = k.clamp(steps - first, 1, block) if steps % block != 0 else block
        inner = k.iterate(length, carried[count:], lambda step, totals: advance(k.named(first + step, steps), totals))
        totals, lost = zip(*map(add, carried[:count], inner), strict=True)
        return (*totals, *lost)

    return k.iterate(divide_up(steps, block), [*zeros, *zeros], run_block)[:count]

"""The tiled matrix product.

At each step a work-group copies a slab of each matrix into shared memory, and every thread multiplies its few rows by
its few columns in registers. The next slabs are fetched before that arithmetic, so it hides their latency, and go to
the other half of shared memory, so a step needs one barrier.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from ir.core.index import ZERO, Index, flatten, unflatten
from ir.core.kernel import Lanes
from ir.core.types import Type
from ir.kernels.gpu import tiling
from ir.kernels.gpu.access import Temporary, map_kernel
from ir.kernels.gpu.arithmetic import register_type
from ir.kernels.gpu.builder import GpuBuilder
from ir.kernels.gpu.products import Product
from ir.kernels.gpu.tiling import PADDING, Tile
from ir.support.rounding import divide_up

VECTOR = 4
"""Elements that one instruction reads from shared memory."""

Store = Callable[[GpuBuilder, Index, Index, Index, Index, Lanes], None]
"""Takes a split, a batch, a row and a column, and their sum."""


def gemm(product: Product, processors: int) -> list[GpuBuilder]:
    """One kernel; or, where few tiles would leave the device idle, one for partial sums and one that adds them."""
    sizes, element = product.sizes, register_type(product.element)
    tile, splits = tiling.choose(sizes, element.byte_size, processors)
    if splits == 1:
        return [_multiply(product, tile, 1, lambda k, _, *result: product.store(k, *result))]

    shape = (splits, sizes.batch, sizes.rows, sizes.columns)
    count = math.prod(shape)
    partials = Temporary(count * element.byte_size)

    def keep(k: GpuBuilder, split: Index, batch: Index, row: Index, column: Index, total: Lanes) -> None:
        memory = k.parameter(partials, element, count, written=True)
        k.store(memory, flatten((split, batch, row, column), shape), total)

    def add_up(k: GpuBuilder, index: Index) -> None:
        memory = k.parameter(partials, element, count, written=False)
        terms = [k.load(memory, index + split * (count // splits), product.element) for split in range(splits)]
        batch, row, column = unflatten(index, shape[1:])
        product.store(k, batch, row, column, sum(terms[1:], terms[0]))

    return [_multiply(product, tile, splits, keep), map_kernel("sum_splits", count // splits, add_up)]


class _Slab:
    """One matrix's part of a step: `depth` lines of `width` rows or columns."""

    def __init__(
        self, k: GpuBuilder, element: Type, depth: int, width: int, share: int, along_depth: bool, interleaved: bool
    ) -> None:
        """A thread multiplies `share` of the `width`. Interleaved, neighbouring threads own neighbouring ones."""
        self.k, self.element, self.share, self._interleaved = k, element, share, interleaved
        self._owners, self._run = width // share, min(share, VECTOR)
        self._shape = (2, depth, width + PADDING)
        self._memory = k.shared(element, math.prod(self._shape))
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
            write = partial(k.store, self._memory, flatten((half, line, slot), self._shape), value)
            k.when_inside((number,), (self._size,), write)

    def get(self, half: Index, line: int, owner: Index) -> list[Lanes]:
        first = flatten((half, line, self._slot(owner, ZERO)), self._shape)
        return [self.k.load(self._memory, first + self._slot(ZERO, Index(n)), self.element) for n in range(self.share)]


def _multiply(product: Product, tile: Tile, splits: int, store: Store) -> GpuBuilder:
    sizes, element = product.sizes, product.element
    grid = (splits, sizes.batch, divide_up(sizes.rows, tile.rows), divide_up(sizes.columns, tile.columns))
    steps = divide_up(sizes.depth, tile.depth * splits)
    k = GpuBuilder("gemm", math.prod(grid), tile.threads)
    split, batch, tile_row, tile_column = k.split(k.group, grid)
    row_owner, column_owner = k.split(k.thread, (tile.rows // tile.thread_rows, tile.columns // tile.thread_columns))
    first_row, first_column = tile_row * tile.rows, tile_column * tile.columns
    left_along_depth, right_along_depth = product.runs_along_depth()
    left = _Slab(k, element, tile.depth, tile.rows, tile.thread_rows, left_along_depth, interleaved=False)
    right = _Slab(k, element, tile.depth, tile.columns, tile.thread_columns, right_along_depth, interleaved=True)
    zero = k.constant(0, element)

    def fetch(step: Index) -> tuple[list[Lanes], list[Lanes]]:
        """Beyond the last row or column it repeats that one, whose sums are dropped. Beyond the depth it gives 0."""
        start = k.named(split * steps + step) * tile.depth

        def read_left(line: Index, row: Index) -> Lanes:
            at = product.left_position(batch, k.clamped(first_row + row, sizes.rows), start + line)
            return k.inside((start + line,), (sizes.depth,), lambda: product.left(k, at), zero)

        def read_right(line: Index, column: Index) -> Lanes:
            at = product.right_position(batch, k.clamped(first_column + column, sizes.columns), start + line)
            return k.inside((start + line,), (sizes.depth,), lambda: product.right(k, at), zero)

        return left.fetch(read_left), right.fetch(read_right)

    def put(half: Index, fetched: tuple[list[Lanes], list[Lanes]]) -> None:
        left.put(half, fetched[0])
        right.put(half, fetched[1])
        k.barrier()

    def advance(step: Index, totals: Sequence[Lanes]) -> Sequence[Lanes]:
        # The last step fetches its own slabs again, which is cheaper than a branch in every other.
        following = fetch(k.clamped(step + 1, steps)) if steps > 1 else None
        half = k.named(step % 2)
        for line in range(min(tile.depth, sizes.depth)):
            rows, columns = left.get(half, line, row_owner), right.get(half, line, column_owner)
            pairs = ((a, b) for a in rows for b in columns)
            totals = [k.multiply_add(a, b, total) for (a, b), total in zip(pairs, totals, strict=True)]
        if following:
            put(1 - half, following)
        return totals

    put(ZERO, fetch(ZERO))
    totals = k.loop(steps, [zero] * (left.share * right.share), advance)

    def store_column(number: int, column: Index) -> None:
        for row_number, total in enumerate(totals[number :: right.share]):
            row = first_row + left.owned(row_owner, row_number)
            k.when_inside((row,), (sizes.rows,), partial(store, k, split, batch, row, column, total))

    for number in range(right.share):
        column = first_column + right.owned(column_owner, number)
        k.when_inside((column,), (sizes.columns,), partial(store_column, number, column))
    return k

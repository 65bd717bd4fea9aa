"""The one loop nest: blocks of the result's pixels, then parts of the sum, then panels of its columns."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ir.core.index import ZERO, Index, symbolic_position, unflatten
from ir.core.kernel import Lanes, Movement
from ir.core.sizes import Size, maximum, minimum
from ir.core.types import I64
from ir.kernels.contraction.geometry import Geometry, Pair
from ir.kernels.cpu.kernel import HostKernel
from ir.support.rounding import balanced_piece, divide_up


class Block(NamedTuple):
    """The pixels of one image that are computed from one staging of the input."""

    image: Index
    top: Index
    left: Index
    size: Pair

    def place(self, pixel: Index) -> tuple[Index, Index]:
        """A pixel's row and column in the block, from its number."""
        return (ZERO, pixel) if self.size[0] == 1 else divmod(pixel, self.size[1])


class Panel(NamedTuple):
    """The `columns` channels from `first`, whose weights lie together."""

    number: Index
    first: Index
    columns: int
    part: Index = ZERO


def overlapping_start(k: HostKernel, number: Index, size: int, total: int) -> Index:
    """The start of a piece. A last one that would overhang is moved back, and repeats some work."""
    if total % size != 0:
        k.repeats_work = True
    return k.clamp(number * size, 0, total - size)


def block_in(extents: Pair, block: Pair) -> Pair:
    """A block no larger than `block`, that covers `extents` about evenly."""
    return balanced_piece(extents[0], block[0]), balanced_piece(extents[1], block[1])


@dataclass(frozen=True)
class Blocks:
    """Along an axis whose extent has names, `size` is the most: the run makes its blocks about equal."""

    geometry: Geometry
    size: Pair
    overlap: bool = True
    """Whether a last block repeats some pixels. Otherwise it is smaller, and has a copy of the code to itself."""
    granule: Pair = (1, 1)
    """What the run should make a block's size a multiple of."""

    def _step(self, axis: int) -> int:
        total, most = self.geometry.out_size[axis], self.size[axis]
        if not isinstance(total, Size) or most == total:
            return most
        granule = min(self.granule[axis], most)
        return granule * balanced_piece(divide_up(total, granule), most // granule)

    @property
    def grid(self) -> tuple[int, int, int]:
        g = self.geometry
        down, across = (
            1 if self.size[axis] == total else divide_up(total, self._step(axis))
            for axis, total in enumerate(g.out_size)
        )
        return g.images, down, across

    def visit(self, k: HostKernel, number: Index, body: Callable[[Block], None]) -> None:
        image, *place = unflatten(number, self.grid)

        def along(axis: int, then: Callable[[Index, int], None]) -> None:
            total, size = self.geometry.out_size[axis], self._step(axis)
            if size == total:
                return then(ZERO, total)
            if isinstance(total, Size):
                start = k.clamp(place[axis] * size, 0, total - 1)
                return then(start, k.size_of(k.clamp(total - start, 0, size)))
            if self.overlap:
                return then(overlapping_start(k, place[axis], size, total), size)
            whole, rest = divmod(total, size)
            last = partial(then, Index(whole * size), rest) if rest else None
            return k.if_below(place[axis], whole, lambda: then(k.clamp(place[axis], 0, whole - 1) * size, size), last)

        along(0, lambda top, rows: along(1, lambda left, columns: body(Block(image, top, left, (rows, columns)))))


@dataclass(frozen=True)
class Panels:
    """Each group's `columns`, cut to `width`."""

    groups: int
    columns: int
    width: int
    parts: int = 1
    """Of the sum. Each goes through all the panels before the next begins, so that its input stays in the cache."""
    backwards: Lanes | None = None
    """Whether this run takes them from the last to the first."""

    @property
    def in_group(self) -> int:
        return divide_up(self.columns, self.width)

    @property
    def count(self) -> int:
        return self.groups * self.in_group

    def visit(self, k: HostKernel, number: Index, body: Callable[[Panel], None], part: Index = ZERO) -> None:
        """Call `body` in the branch for a whole panel, and in that for a group's last."""
        if self.backwards:
            forwards = k.from_index(number, I64)
            number = k.to_index(k.select(self.backwards, self.count - 1 - forwards, forwards), self.count)
        group, within = divmod(number, self.in_group)

        def run(start: Index, count: int) -> None:
            body(Panel(number, group * self.columns + start, count, part))

        if not isinstance(self.columns, Size):
            return k.piece(within, self.columns, self.width, run)

        def whole() -> None:
            run(overlapping_start(k, within, self.width, maximum(self.columns, self.width)), self.width)

        narrow = partial(k.in_pieces, minimum(self.columns, self.width - 1), self.width, run)
        return k.if_below(Index(self.columns), self.width, narrow, whole)


def offer_input(k: HostKernel, g: Geometry) -> None:
    """Let the result take the input's memory, for a kernel that stages each element before it writes in its place."""
    if not k.machine.is_microcontroller or k.threads > 1 or g.x.shape != g.op.result.shape or not g.is_static:
        return
    view, x, (_, position) = k.strided(g.x), g.x, symbolic_position(g.x.shape)
    while x.has_one_use and isinstance(x.producer, Movement):
        x = x.producer.operands[0]
    if view and x.has_one_use and view.address(position) == k.result_address(g.op.result, position)[1]:
        k.may_overwrite(g.x)


def contract(
    k: HostKernel,
    blocks: Blocks,
    panels: Panels,
    stage: Callable[[Block], None] | None,
    multiply: Callable[[Block, Panel], None],
) -> None:
    """Threads share the blocks, or else the panels. Each stages a block once, before its first panel of it."""
    image = top = left = ZERO
    if k.stripe:
        image, top, left = blocks.geometry.corner_of(k.stripe)
        blocks = replace(blocks, geometry=blocks.geometry.cut(k.stripe.of))
    with k.tasks(math.prod(blocks.grid), panels.count) as (task, shared_panels):

        def run(block: Block) -> None:
            block = Block(image + block.image, top + block.top, left + block.left, block.size)
            if stage:
                with k.staging():
                    stage(block)
            with k.loop(panels.parts) as part, shared_panels() as panel:
                panels.visit(k, panel, partial(multiply, block), part)

        blocks.visit(k, task, run)

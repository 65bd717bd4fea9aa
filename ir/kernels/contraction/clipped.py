"""A convolution that skips the taps in its padding. With a large dilation on a small image, most of them are.

Each row of the result is cut into runs of pixels for which the same columns of the window lie inside the image. The
rows of the window that do are found as the kernel runs. So the input is read without any padding.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ir.core.index import ZERO, Index
from ir.core.operation import Op
from ir.core.sizes import Size, certainly, maximum, minimum
from ir.core.types import FloatType
from ir.dialects import nn
from ir.kernels.contraction import weights
from ir.kernels.contraction.direct import DirectSchedule, plan_direct, tile_for
from ir.kernels.contraction.generator import Contraction
from ir.kernels.contraction.geometry import Geometry, Pair, geometry_of, planned_once
from ir.kernels.contraction.layer import Layer
from ir.kernels.contraction.nest import Block, Blocks, contract
from ir.kernels.contraction.patch import Patch
from ir.kernels.contraction.product import Product, Windows
from ir.kernels.contraction.tile import Left, Sink, TiledProduct
from ir.kernels.cpu import costs
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.stripes import StripeRules, Stripes
from ir.kernels.fusion.draft import Draft
from ir.support.rounding import balanced_piece, divide_up

_LONGEST_WINDOW = 5
"""Each run has its own code."""
_MOST_INSIDE = 0.75
"""The share of the taps up to which skipping the others can make up for shorter tiles."""


class Run(NamedTuple):
    """For the `length` outputs from `start`, the `taps` from `first` are inside the input."""

    start: int
    length: int
    first: int
    taps: int


def runs_along(g: Geometry, axis: int) -> list[Run]:
    window, outputs = g.window[axis], g.out_size[axis]

    def reaching(tap: int, place: int) -> int:
        """The first output whose `tap` is at `place` or beyond."""
        if not 0 <= tap < window:
            return outputs if tap < 0 else 0
        distance = maximum(0, place + g.pads[axis] - tap * g.dilations[axis])
        return minimum(divide_up(distance, g.strides[axis]), outputs)

    runs = []
    for first, end in itertools.combinations_with_replacement(range(window + 1), 2):
        start = maximum(reaching(first, 0), reaching(end, g.in_size[axis]))
        stop = minimum(reaching(first - 1, 0), reaching(end - 1, g.in_size[axis]))
        if not certainly(stop <= start):
            runs.append(Run(start, maximum(stop - start, 0), first, end - first))
    return runs


def _taps_inside(g: Geometry, axis: int) -> float:
    """On average."""
    return sum(run.length * run.taps for run in runs_along(g, axis)) / g.out_size[axis]


def _unpadded(layer: Layer) -> Layer:
    """One whose result is the input of `layer`."""
    g, ones = layer.geometry, (1, 1)
    bare = replace(g, height=g.in_size[0], width=g.in_size[1], window=ones, strides=ones, dilations=ones, pads=(0, 0))
    return replace(layer, geometry=bare)


@planned_once
def _plan(layer: Layer, threads: int, like: DirectSchedule | None) -> tuple[float, DirectSchedule]:
    """Blocks and parts are those for the same window without dilation."""
    g, microkernel = layer.geometry, layer.microkernel
    dense = replace(layer, geometry=replace(g, dilations=(1, 1), pads=(0, 0)))
    cycles, schedule = plan_direct(dense, threads, like)
    runs, vectors = runs_along(g, 1), schedule.tile[1]
    steps = layer.steps / math.prod(g.window) * _taps_inside(g, 0)
    tiles = [costs.choose_tile(microkernel, run.length, round(steps * run.taps), vectors=vectors) for run in runs]
    share = sum(tile.cycles for tile in tiles) / tile_for(dense, schedule.block, vectors=vectors).cycles
    return cycles * share * schedule.block[0], replace(schedule, tile=(max(tile.rows for tile in tiles), vectors))


class Clipped(Contraction[DirectSchedule]):
    name = "clipped"
    anchors = (nn.Conv,)
    schedule = DirectSchedule

    def layer_of(self, op: Op) -> Layer | None:
        is_image = isinstance(op, nn.Conv) and len(op.window) == 2 and max(op.window) <= _LONGEST_WINDOW
        layer = super().layer_of(op) if is_image and isinstance(op.result.element, FloatType) else None
        if layer is None or not layer.is_packed or not layer.geometry.is_padded or self.machine.is_microcontroller:
            return None
        g = layer.geometry
        inside = _taps_inside(g, 0) * _taps_inside(g, 1) / math.prod(g.window)
        if 1 in g.out_size or not 0 < inside <= _MOST_INSIDE:
            return None
        return layer if all(run.taps for run in runs_along(geometry_of(op), 1)) else None

    def accepts(self, op: Op) -> bool:
        return super().accepts(op) and weights.are_finite(op)

    def fastest(self, layer: Layer, threads: int) -> tuple[float, DirectSchedule]:
        return _plan(layer, threads, None)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> DirectSchedule:
        layer, schedule = self.choose(anchors[0], draft.group)
        if draft.like:
            _, schedule = _plan(layer, self.threads_for(draft.group), draft.like)
        layer.pack(draft, schedule.tile[1], schedule.parts)
        return schedule

    def stripe_rules(self, anchors: Sequence[Op], schedule: DirectSchedule) -> StripeRules:
        return StripeRules()

    def for_stripes(self, anchors: Sequence[Op], schedule: DirectSchedule, stripes: Stripes) -> DirectSchedule:
        return replace(schedule, block=(balanced_piece(stripes.rows, schedule.block[0]), schedule.block[1]))

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: DirectSchedule) -> None:
        g = geometry_of(anchors[0])
        block = (schedule.block[0], g.width)
        product = _ClippedProduct(k, Layer.of(k.machine, g), block, schedule.tile, schedule.parts)
        blocks = Blocks(g, block)
        contract(k, blocks, product.panels, product.stage if product.patch else None, product.multiply)


class _ClippedProduct(Product):
    def _new_patch(self, block: Pair) -> Patch | None:
        layer, g = _unpadded(self.layer), self.layer.geometry
        if layer.strides_in_place:
            return None
        self._staged = (minimum(g.in_size[0], g.span(0, block[0])), g.in_size[1])
        channels, element = g.channels * g.groups, layer.microkernel.staged
        return Patch(self.k, layer.geometry, self._staged, channels, element, layer.pixel_pitch)

    def _first_staged(self, block: Block) -> Index:
        g = self.layer.geometry
        return self.k.clamp(block.top * g.strides[0] - g.pads[0], 0, g.in_size[0] - self._staged[0])

    def stage(self, block: Block) -> None:
        assert self.patch
        self.patch.fill(Block(block.image, self._first_staged(block), ZERO, self._staged))

    def _windows(self, block: Block) -> Windows:
        g, windows = self.layer.geometry, super()._windows(block._replace(top=ZERO))
        top = block.top * g.strides[0] - g.pads[0] - (self._first_staged(block) if self.patch else 0)
        origin, (row_stride, column_stride, _) = windows.corner(ZERO, ZERO), windows.strides

        def corner(y: Index, x: Index) -> Index:
            return origin + (top + y * g.strides[0]) * row_stride + (x * g.strides[1] - g.pads[1]) * column_stride

        return replace(windows, corner=corner)

    def _emit(self, block: Block, whole: TiledProduct) -> None:
        k, g = self.k, self.layer.geometry
        with k.loop(block.size[0]) as y:
            top, reach = (block.top + y) * g.strides[0] - g.pads[0], g.window[0] * g.dilations[0]
            first, end = (
                (k.clamp(edge - top, 0, reach) + g.dilations[0] - 1) // g.dilations[0] for edge in (0, g.in_size[0])
            )
            rows = k.size_of(k.clamp(end - first, 0, g.window[0]))
            for run in runs_along(g, 1):
                _narrowed(whole, y * g.width, run, first, rows).emit()


def _narrowed(whole: TiledProduct, line: Index, run: Run, first: Index, rows: int) -> TiledProduct:
    """For a run of the pixels from `line`, and `rows` rows of the window from `first`."""
    (down, across, channels), start, part, sink = whole.steps, line + run.start, whole.part, whole.sink
    left, right = first * down.left + run.first * across.left, first * down.right + run.first * across.right

    def from_start(function: Callable[..., None]) -> Callable[..., None]:
        return lambda pixel, *others: function(start + pixel, *others)

    return replace(
        whole,
        left=Left(whole.left.memory, lambda pixel: whole.left.row_address(start + pixel) + left, run.length),
        right=replace(whole.right, address=whole.right.address + right, ahead=0),
        steps=[down._replace(trips=rows), across._replace(trips=run.taps), channels],
        tile_rows=whole.tile_rows if isinstance(run.length, Size) else balanced_piece(run.length, whole.tile_rows),
        sink=Sink(from_start(sink.take), sink.bias, sink.prefetch and from_start(sink.prefetch)),
        part=part and replace(part, sums=replace(part.sums, offset=part.sums.address((start, ZERO)))),
    )

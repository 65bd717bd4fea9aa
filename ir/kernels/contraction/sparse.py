"""A convolution or matmul that skips the zeros of its input. After a ReLU, over half of the elements are zero.

The input is staged in chunks of channels, each with a mask of its non-zero elements. A tile skips the channels that
are zero in all its pixels, so it is short and wide, and the weights of one chunk must stay in the first cache.

Integers are staged less their zero point, in 16 bits. A step takes two channels, and is skipped if both are zero.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ir.core.dtypes import to_dtype
from ir.core.index import ZERO, Index, flatten, unflatten
from ir.core.kernel import Lanes, Movement
from ir.core.operation import Op, Value
from ir.core.sizes import Size
from ir.core.types import I64
from ir.dialects import nn
from ir.dialects.nn.quantized import Saturating, bounds_of
from ir.kernels.builder.memory import Strided
from ir.kernels.contraction import weights
from ir.kernels.contraction.epilogue import Epilogue, only_shrinks
from ir.kernels.contraction.generator import Contraction
from ir.kernels.contraction.geometry import Pair, geometry_of, planned_once
from ir.kernels.contraction.layer import Layer, is_plain
from ir.kernels.contraction.nest import Block, Blocks, Panel, Panels, block_in, contract
from ir.kernels.contraction.tile import Left, Part, Right, Step, TiledProduct
from ir.kernels.cpu import costs
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.stripes import StripeRules, Stripes
from ir.kernels.fusion.body import constant_of
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.kernels.microkernels.words import as_words
from ir.kernels.microkernels.x86 import Pairs
from ir.support.lazy import np
from ir.support.rounding import divide_up

_MASK_BITS = 64
_DENSITY = 0.42
"""The share of a rectified tensor that is taken to be non-zero. Trained ResNets average 0.4."""
_DIFFERENCE = 0.085
"""How much that share grows when a tile's pixels double. Neighbours mostly agree, less so under a strided window."""
_CAUTION = 1.08
"""Those shares are guesses, so a narrow win doesn't count."""
_MASK_INSTRUCTIONS = 3
"""To find the next channel."""
_LOAD_COST = 1.2
"""Loads at irregular addresses don't reach the ports' full rate."""
_MISPREDICTION = 30
_STAGING_CYCLES = 3
"""For each vector of the input."""
_MOST_PARTS = 256
"""One for each chunk and tap. Their subtotals are added to one running total."""


@dataclass(frozen=True)
class SparseSchedule(Schedule):
    block: Pair
    tile: Pair
    """Pixels and vectors."""
    only_shrinks: bool = False


def _is_rectified(value: Value, zero: int) -> bool:
    """Whether all that was below `zero` has become that."""
    while isinstance(value.producer, Movement):
        value = value.producer.operands[0]
    op = value.producer
    if isinstance(op, nn.Concat):
        return all(_is_rectified(part, zero) for part in op.parts)
    if isinstance(op, Saturating):
        return op.bounds[0] == op.zero_point == zero
    if isinstance(op, nn.Quantize):
        return bounds_of(op.y.element)[0] == zero and _is_rectified(op.x, 0)
    return (isinstance(op, nn.Relu) and zero == 0) or (isinstance(op, nn.Clamp) and op.low == zero)


def _has_short_steps(layer: Layer) -> bool:
    """A step of four channels or more is hardly ever all zeros."""
    g, microkernel = layer.geometry, layer.microkernel
    if not isinstance(microkernel, Pairs):
        return is_plain(microkernel)
    is_exact = weights.holds_differences(g.op, microkernel.staged)
    return is_exact and g.channels % microkernel.depth == 0 and not g.scratch_budget(microkernel.cpu)


def _chunk_size(layer: Layer) -> int:
    lanes, depth = layer.microkernel.lanes, layer.microkernel.depth
    steps = layer.geometry.channels // depth
    return divide_up(divide_up(steps, lanes), divide_up(steps, _MASK_BITS)) * lanes * depth


def _count_parts(layer: Layer) -> int:
    return math.prod(layer.geometry.window) * divide_up(layer.geometry.channels, _chunk_size(layer))


def _tile(layer: Layer, panel_multiple: int, width: int) -> costs.RegisterTile:
    """The fastest register tile, with its cycles for one pixel. It is `width` vectors wide, if that isn't 0."""
    g, microkernel, machine, parts = layer.geometry, layer.microkernel, layer.microkernel.cpu, _count_parts(layer)
    all_vectors, distance = divide_up(g.columns, microkernel.lanes), min(max(g.strides), max(g.window))

    def panel_cycles(rows: int, vectors: int) -> float:
        density = 1 - max(0, 1 - _DENSITY - _DIFFERENCE * distance * math.log2(rows)) ** microkernel.depth
        step = costs.issue_cycles(microkernel, rows * vectors, _LOAD_COST * (rows + vectors), _MASK_INSTRUCTIONS)
        return layer.steps * density * step + parts * (_MISPREDICTION + 1.5 * rows * vectors) if vectors else 0

    def tile(rows: int, vectors: int) -> costs.RegisterTile:
        whole, rest = divmod(all_vectors, vectors)
        cycles = (whole * panel_cycles(rows, vectors) + panel_cycles(rows, rest)) / rows
        uneven = costs.imbalance(whole + (rest > 0), panel_multiple)
        return costs.RegisterTile(rows, vectors, cycles * uneven * (1.02 if rest else 1))

    chunk_bytes = _chunk_size(layer) // microkernel.depth * machine.vector_bytes
    widest = min(all_vectors, 3 * machine.l1_bytes // 4 // chunk_bytes)
    spare = machine.registers - microkernel.temporaries
    shapes = itertools.product(range(1, 5), [width] if width else range(1, widest + 1))
    tiles = (tile(*shape) for shape in shapes if math.prod(shape) + min(shape) <= spare)
    return min(tiles, key=lambda tile: tile.cycles)


@planned_once
def _plan(layer: Layer, threads: int, vectors: int = 0) -> tuple[float, SparseSchedule]:
    g, machine = layer.geometry, layer.microkernel.cpu
    tiles = {sharers: _tile(layer, sharers, vectors) for sharers in {1, threads}}
    weight_bytes = layer.microkernel.staged.byte_size * g.depth * g.columns

    def estimate(band: int) -> tuple[float, SparseSchedule]:
        blocks, pixels = g.images * divide_up(g.height, band), band * g.width
        sharers = threads if costs.shares_inner_loop(blocks, threads) else 1
        tile = tiles[sharers]
        input_bytes = layer.microkernel.staged.byte_size * g.staged(0, band) * g.staged(1, g.width) * g.channels
        cycles = (pixels + -pixels % tile.rows / 2) * tile.cycles + weight_bytes / costs.L2_BANDWIDTH
        if weight_bytes + input_bytes > 0.6 * costs.private_cache(machine) or blocks <= threads:
            cycles = costs.overlapped(cycles, weight_bytes)
        cycles *= costs.crowding(machine, 0.7 * input_bytes + 2 * pixels * tile.vectors * machine.vector_bytes)
        cycles += _STAGING_CYCLES * input_bytes / machine.vector_bytes * costs.repeated_staging(blocks, threads)
        cycles *= costs.overlap_penalty(g.has_residual, g.height, band)
        schedule = SparseSchedule((band, g.width), (min(pixels, tile.rows), tile.vectors))
        return _CAUTION * cycles * blocks * costs.imbalance(blocks * sharers, threads), schedule

    return costs.cheapest(map(estimate, costs.band_sizes(g.height)))


class Sparse(Contraction[SparseSchedule]):
    name = "sparse"
    schedule = SparseSchedule

    def layer_of(self, op: Op) -> Layer | None:
        suits = self.host.skip_zeros and self.machine.has_fma and not self.machine.is_microcontroller
        layer = super().layer_of(op) if suits else None
        if layer is None or not layer.is_packed or layer.geometry.planes or not _has_short_steps(layer):
            return None
        return layer if layer.geometry.groups == 1 and _count_parts(layer) <= _MOST_PARTS else None

    def accepts(self, op: Op) -> bool:
        is_rectified = _is_rectified(op.operands[0], weights.zero_point_of(op))
        return is_rectified and super().accepts(op) and weights.are_finite(op)

    def fastest(self, layer: Layer, threads: int) -> tuple[float, SparseSchedule]:
        return _plan(layer, threads)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> SparseSchedule:
        layer, schedule = self.choose(anchors[0], draft.group)
        if draft.like:
            _, schedule = _plan(layer, self.threads_for(draft.group), draft.like.tile[1])
        g, microkernel, plain = layer.geometry, layer.microkernel, weights.by_column(layer.geometry.op)
        view = (g.columns, math.prod(g.window), g.channels // microkernel.depth, microkernel.depth)
        tiles = (schedule.tile[1] * microkernel.lanes, 1, _chunk_size(layer) // microkernel.depth, 1)
        # A tile is too short to repay widening the weights as they are loaded.
        stored = layer.as_stored(plain) if is_plain(microkernel) else plain.astype(to_dtype(microkernel.staged))
        weights.pack(draft, g.op, stored, view, tiles, (0, 4, 2, 3, 5, 1, 6, 7))
        return replace(schedule, only_shrinks=only_shrinks(g.op))

    def stripe_rules(self, anchors: Sequence[Op], schedule: SparseSchedule) -> StripeRules | None:
        """Stripes put other pixels in one tile, so other zeros are skipped. Only a sum of -0 would show that."""
        biases = map(constant_of, anchors[0].operands[2:])
        if any(bias is None or np.signbit(bias[bias == 0]).any() for bias in biases):
            return None
        return StripeRules(tile_pixels=schedule.tile[0])

    def for_stripes(self, anchors: Sequence[Op], schedule: SparseSchedule, stripes: Stripes) -> SparseSchedule:
        return replace(schedule, block=block_in(geometry_of(anchors[0]).cut(stripes).out_size, schedule.block))

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: SparseSchedule) -> None:
        emission = _Emission(k, Layer.of(k.machine, geometry_of(anchors[0])), schedule)
        contract(k, emission.blocks, emission.panels, emission.stage, emission.multiply)


class _Emission:
    def __init__(self, k: HostKernel, layer: Layer, schedule: SparseSchedule) -> None:
        g, microkernel = layer.geometry, layer.microkernel
        self.k, self.geometry, self.microkernel, self.tile_rows = k, g, microkernel, schedule.tile[0]
        self.blocks = Blocks(g, schedule.block, granule=(self.tile_rows, 1) if g.width == 1 else (1, self.tile_rows))
        self.panels = Panels(1, g.columns, schedule.tile[1] * microkernel.lanes)
        self.chunk, self.parts = _chunk_size(layer), _count_parts(layer)
        self.grid = (divide_up(g.channels, self.chunk), g.staged(0, schedule.block[0]), g.staged(1, schedule.block[1]))
        """Chunks, rows and columns."""
        self.inputs = k.scratch(math.prod(self.grid) * self.chunk, microkernel.staged)
        self.masks = k.scratch(math.prod(self.grid), I64)
        self.sums = None
        if self.parts > 1:
            waiting = k.scratch(math.prod(schedule.block) * self.panels.width, microkernel.accumulator)
            self.sums = Strided(waiting, ZERO, (self.panels.width, 1))
        self.epilogue = Epilogue(k, g, schedule.only_shrinks)

    def stage(self, block: Block) -> None:
        rows, columns = (self.geometry.staged(axis, size) for axis, size in enumerate(block.size))
        with self.k.loop(rows) as row, self.k.loop(columns) as column:
            self.k.in_pieces(self.geometry.channels, self.chunk, partial(self._stage_chunk, block, row, column))

    def _stage_chunk(self, block: Block, row: Index, column: Index, first: Index, channels: int) -> None:
        """Copy some channels of one pixel of the input, computing whatever was fused before it."""
        k, g, depth, element = self.k, self.geometry, self.microkernel.depth, self.microkernel.staged
        lanes, zero_point = self.microkernel.lanes * depth, weights.zero_point_of(g.op)
        axes = zip((block.top, block.left), (row, column), g.strides, g.pads, g.window, strict=True)
        y, x = (corner * stride - pad + at * (stride if taps == 1 else 1) for corner, at, stride, pad, taps in axes)
        slot = flatten((first // self.chunk, row, column), self.grid)

        def vector(start: int, width: int) -> Lanes:
            with k.lanes(width) as lane:
                position = g.input_position(block.image, y, x, first + start + lane)
                values = k.widened(k.cast(k.read(g.x, position), element), width)
                values = values - zero_point if zero_point else values
                self.inputs.store(slot * self.chunk + start + lane, values)
            return k.lane_bits(k.compare("ne", as_words(k, values) if depth > 1 else values, 0))

        def copy() -> Lanes:
            mask = k.constant(0, I64)
            for start in range(0, channels, lanes):
                mask |= vector(start, min(lanes, channels - start)) << start // depth
            return mask

        if g.is_padded:
            # An empty mask is not enough: another pixel of the tile may need these channels.
            with k.lanes(lanes) as lane:
                for start in range(0, channels, lanes):
                    self.inputs.store(slot * self.chunk + start + lane, k.constant(0, element))
        self.masks.store(slot, k.inside((y, x), g.in_size, copy, k.constant(0, I64)) if g.is_padded else copy())

    def multiply(self, block: Block, panel: Panel) -> None:
        k, g, size = self.k, self.geometry, self.chunk * self.panels.width
        with k.loop(self.parts) as number:
            chunk, *tap = unflatten(number, (self.grid[0], *g.window))

            def row_address(pixel: Index) -> Index:
                y, x = (
                    at if g.window[axis] == 1 else at * g.strides[axis] + tap[axis] * g.dilations[axis]
                    for axis, at in enumerate(block.place(pixel))
                )
                return flatten((chunk, y, x), self.grid) * self.chunk

            line = block.size[1] if isinstance(block.size[1], Size) else 0
            left = Left(self.inputs, row_address, math.prod(block.size), line, masks=self.masks)
            address = (panel.number * self.parts + number) * size
            right = Right(k.memory_of(g.op.operands[1]), address, panel.columns, ahead=size)
            part = Part(number, self.parts, self.sums) if self.sums else None
            depth, sink = self.microkernel.depth, self.epilogue.sink(block, panel.first)
            steps = [Step(self.chunk // depth, depth, depth * self.panels.width)]
            TiledProduct(k, self.microkernel, left, right, steps, self.tile_rows, sink, part).emit()

"""3 x 3 convolution by Winograd's method, which needs up to four times fewer multiplications.

For a block of tiles: transform the input, make one matrix product for each point of the transformed tile, and
transform back. The transformed weights are several times larger, so it doesn't pay on small images.

On integers it is exact. Each sum comes out times the algorithm's scale, modulo 2**32. The scale's odd part has an
inverse there, and its power of two is shifted out, which loses nothing while the true sum leaves that many bits free.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.index import ZERO, Index
from ir.core.kernel import Lanes
from ir.core.operation import Op, Value
from ir.core.sizes import Size
from ir.core.types import FloatType, IntegerType, Type
from ir.dialects import nn
from ir.dialects.nn.quantized import bounds_of
from ir.kernels.builder.memory import CACHE_LINE, Strided
from ir.kernels.contraction import weights
from ir.kernels.contraction.epilogue import Epilogue, only_shrinks
from ir.kernels.contraction.generator import Contraction
from ir.kernels.contraction.geometry import Geometry, Pair, geometry_of, planned_once
from ir.kernels.contraction.layer import Layer
from ir.kernels.contraction.nest import Block, Blocks, Panel, Panels, contract
from ir.kernels.contraction.patch import Patch, spread_pitch
from ir.kernels.contraction.tile import Left, Right, Sink, Step, TiledProduct
from ir.kernels.contraction.transforms import ALGORITHMS, on_both_axes
from ir.kernels.cpu import costs
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.stripes import StripeRules, Stripes
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.support.lazy import np
from ir.support.rounding import balanced_piece, divide_up, round_up

_SIZES = ((4, 4), (2, 4), (2, 2))


@dataclass(frozen=True)
class WinogradSchedule(Schedule):
    outputs: Pair
    """Of each tile."""
    block: Pair
    """In tiles, where a dilation's interleaved ones count as one."""
    tile: Pair
    """Of registers: tiles and vectors."""
    only_shrinks: bool = False


def _scale_of(outputs: Pair) -> int:
    return math.prod(ALGORITHMS[count].scale for count in outputs)


def _tiles_along(g: Geometry, axis: int, outputs: int) -> int:
    return divide_up(g.out_size[axis], outputs * g.dilations[axis])


def _exact_sizes(layer: Layer) -> Iterator[Pair]:
    """The sizes of tile with which no integer input can make a number overflow."""
    rows = weights.by_column(layer.geometry.op).reshape(layer.geometry.columns, -1)
    total, size = rows.sum(1, dtype=np.int64), abs(rows.astype(np.int32)).sum(1, dtype=np.int64)
    low, high = bounds_of(layer.geometry.x.element)
    greatest_sum = int((abs(total * (low + high)) + size * (high - low)).max()) // 2 + 1
    greatest_weight, limit = max(int(rows.max()), -int(rows.min())), bounds_of(layer.microkernel.staged)[1]
    for outputs in _SIZES:
        algorithms, scale = [ALGORITHMS[count] for count in outputs], _scale_of(outputs)
        weight = greatest_weight * math.prod(max(sum(map(abs, row)) for row in each.weights) for each in algorithms)
        x = max(high, -low) * math.prod(each.input_growth for each in algorithms)
        if max(weight, x) <= limit and greatest_sum * (scale & -scale) <= bounds_of(layer.microkernel.accumulator)[1]:
            yield outputs


@planned_once
def _plan(layer: Layer, threads: int, sizes: tuple[Pair, ...], width: int = 0) -> tuple[float, WinogradSchedule | None]:
    """Panels are `width` vectors wide, if that isn't 0."""
    g, microkernel, machine = layer.geometry, layer.microkernel, layer.microkernel.cpu
    staged_bytes, sum_bytes = microkernel.staged.byte_size, microkernel.accumulator.byte_size
    room = g.footprint // 2 if g.scratch_budget(machine) else math.inf
    steps, input_vectors = (
        divide_up(g.channels, microkernel.depth),
        divide_up(g.channels * staged_bytes, machine.vector_bytes),
    )

    def estimate(outputs: Pair, band: int) -> tuple[float, WinogradSchedule | None]:
        (down, across), height = outputs, _tiles_along(g, 0, outputs[0])
        blocks = g.images * divide_up(height, band)
        tiles, points = band * _tiles_along(g, 1, across) * math.prod(g.dilations), (down + 2) * (across + 2)
        shares_panels = costs.shares_inner_loop(blocks, threads)
        tile = costs.choose_tile(microkernel, tiles, steps, 0, 0, threads if shares_panels else 1, width)
        resident = tiles * staged_bytes * g.channels * (points + down * across)
        resident += tiles * sum_bytes * points * tile.vectors * microkernel.lanes
        if resident > room:
            return math.inf, None
        cycles, weight_bytes = points * tile.cycles, staged_bytes * points * g.channels * g.columns
        if resident + weight_bytes > 0.8 * costs.private_cache(machine) or blocks <= threads:
            cycles = costs.overlapped(cycles, weight_bytes)
        operations = ALGORITHMS[down].operations * (across + 2) + ALGORITHMS[across].operations * (down + 2)
        vectors = input_vectors * costs.repeated_staging(blocks, threads) + divide_up(g.columns, microkernel.lanes)
        cycles += tiles * vectors * (operations / 2 + 1.5 * points)
        cycles *= costs.crowding(machine, resident) * costs.overlap_penalty(g.has_residual, height, band)
        cycles *= blocks * (1 if shares_panels else costs.imbalance(blocks, threads))
        return cycles, WinogradSchedule(outputs, (band, _tiles_along(g, 1, across)), (tile.rows, tile.vectors))

    choices = [estimate(each, band) for each in sizes for band in costs.band_sizes(_tiles_along(g, 0, each[0]))]
    return costs.cheapest([(math.inf, None), *choices])


class Winograd(Contraction[WinogradSchedule]):
    name = "winograd"
    anchors = (nn.Conv,)
    schedule = WinogradSchedule
    keeps_precision = True

    def layer_of(self, op: Op) -> Layer | None:
        if not self.host.winograd or self.machine.is_microcontroller or not isinstance(op, nn.Conv):
            return None
        is_square = (op.window[-2:], op.strides[-2:], op.groups) == ((3, 3), (1, 1), 1)
        layer = super().layer_of(op) if is_square else None
        # Half-precision floats have too few bits for transformed weights.
        if layer is None or not layer.is_packed or op.y.element != layer.microkernel.accumulator:
            return None
        return (
            layer if min(layer.geometry.channels, layer.geometry.columns) >= max(8, layer.microkernel.lanes) else None
        )

    def fastest(self, layer: Layer, threads: int) -> tuple[float, WinogradSchedule | None]:
        is_float = isinstance(layer.microkernel.accumulator, FloatType)
        return _plan(layer, threads, _SIZES if is_float else tuple(_exact_sizes(layer)))

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> WinogradSchedule:
        (op,) = anchors
        layer, schedule = self.choose(op, draft.group)
        if like := draft.like:
            schedule = _plan(layer, self.threads_for(draft.group), (like.outputs,), like.tile[1])[1] or schedule
        plain = weights.by_column(op)
        _transform_weights(draft, layer, schedule)
        weights.fold_zero_point(draft, op, plain)
        return replace(schedule, only_shrinks=only_shrinks(op))

    def stripe_rules(self, anchors: Sequence[Op], schedule: WinogradSchedule) -> StripeRules | None:
        """An output's rounding depends on its place in its tile."""
        g = geometry_of(anchors[0])
        return StripeRules(schedule.outputs[0] * g.dilations[0], schedule.tile[0]) if g.height > 1 else None

    def for_stripes(self, anchors: Sequence[Op], schedule: WinogradSchedule, stripes: Stripes) -> WinogradSchedule:
        rows = balanced_piece(stripes.rows // stripes.granule, schedule.block[0])
        return replace(schedule, block=(rows, schedule.block[1]))

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: WinogradSchedule) -> None:
        emission = _Emission(k, Layer.of(self.layer_machine, geometry_of(anchors[0])), schedule)
        contract(k, emission.blocks, emission.panels, emission.stage, emission.multiply)


def _transform_weights(draft: Draft, layer: Layer, schedule: WinogradSchedule) -> None:
    """Store them by panel, point, step and column. Floats are divided by the scale here."""
    g, microkernel, plain = layer.geometry, layer.microkernel, weights.by_column(layer.geometry.op)
    stored, scale = microkernel.staged, _scale_of(schedule.outputs)
    forward, back = (np.kron(*(getattr(ALGORITHMS[n], name) for n in schedule.outputs)) for name in ("weights", "taps"))
    is_float, points = isinstance(stored, FloatType), len(forward)
    tiles, order = (schedule.tile[1] * microkernel.lanes, 1, microkernel.depth), (0, 2, 3, 4, 1, 5)
    # Packing before the transform moves a quarter of the bytes.
    taps = nn.Unpack.pack(plain, (g.columns, 9, g.channels), tiles, order).reshape(
        divide_up(g.columns, tiles[0]), 9, -1
    )
    packed = draft.allocate((len(taps), points, taps.shape[-1]), to_dtype(stored))
    # Small whole numbers are exact as floats, whose product is far faster.
    matrix = (forward / scale).astype(packed.dtype) if is_float else forward.astype(np.float32)
    # In pieces that stay in the cache, and that are too small for a BLAS to wake its threads for.
    piece = tiles[0] * math.gcd(taps.shape[-1] // tiles[0], 16)
    for pair in zip(taps, packed, strict=True):
        source, destination = (each.reshape(len(each), -1, piece).swapaxes(0, 1) for each in pair)
        np.matmul(matrix, source, out=destination, casting="unsafe")

    def restore(build: Builder, argument: Value) -> Value:
        shape = (g.columns, points, g.channels)
        transformed = build(nn.Unpack, argument, shape=shape, view=shape, tiles=tiles, permutation=order)
        value = build(nn.MatMul, nn.constant(build, back, stored), transformed)
        value = value if is_float else build(nn.Div, value, nn.constant(build, scale, value.element))
        return weights.from_columns(build, g.op, build(nn.Reshape, value, shape=plain.shape))

    draft.replace_operand(g.op, 1, packed, restore)


class _Emission:
    def __init__(self, k: HostKernel, layer: Layer, schedule: WinogradSchedule) -> None:
        g, microkernel = layer.geometry, layer.microkernel
        self.k, self.geometry, self.microkernel = k, g, microkernel
        self.outputs, self.tile_rows = schedule.outputs, schedule.tile[0]
        self.algorithms = [ALGORITHMS[count] for count in self.outputs]
        self.size = (self.outputs[0] + 2, self.outputs[1] + 2)
        down, across = (outputs * dilation for outputs, dilation in zip(self.outputs, g.dilations, strict=True))
        block = (schedule.block[0] * down, schedule.block[1] * across)
        self.most_tiles, self.points = math.prod(block) // math.prod(self.outputs), math.prod(self.size)
        covered = replace(g, height=round_up(g.height, down), width=round_up(g.width, across))
        self.blocks = Blocks(covered, block, granule=(down, across))
        self.panels = Panels(1, g.columns, schedule.tile[1] * microkernel.lanes)
        self.steps = divide_up(g.channels, microkernel.depth)
        self.patch = Patch(k, covered, block, g.channels, microkernel.staged, g.channels)
        pitch = spread_pitch(self.steps * microkernel.depth, k.machine, microkernel.staged)
        self.transformed = self._by_tile(pitch, microkernel.staged)
        self.products = self._by_tile(self.panels.width, microkernel.accumulator)
        self.epilogue = Epilogue(k, g, schedule.only_shrinks)

    def _by_tile(self, pitch: int, element: Type) -> Strided:
        """Scratch space by tile, point and channel. Tiles an odd number of lines apart fall in different cache sets."""
        line = CACHE_LINE // element.byte_size
        tile_pitch = (divide_up(self.points * pitch, line) | 1) * line
        return Strided(self.k.scratch(self.most_tiles * tile_pitch, element), ZERO, (tile_pitch, pitch, 1))

    def _grid(self, block: Block) -> Pair:
        """Its tiles."""
        return block.size[0] // self.outputs[0], block.size[1] // self.outputs[1]

    def _corner(self, y: Index, x: Index) -> list[Index]:
        """The row and column in the block of a tile's first output."""
        axes = zip((y, x), self.outputs, self.geometry.dilations, strict=True)
        return [tile // dilation * (outputs * dilation) + tile % dilation for tile, outputs, dilation in axes]

    def stage(self, block: Block) -> None:
        k, grid = self.k, self._grid(block)
        self.patch.fill(block)
        with k.loop(grid[0]) as y, k.loop(grid[1]) as x:
            width = k.native_width(self.microkernel.staged)
            k.in_pieces(self.geometry.channels, width, partial(self._transform_input, y * grid[1] + x, y, x))

    def _transform_input(self, tile: Index, y: Index, x: Index, start: Index, width: int) -> None:
        top, left = self._corner(y, x)
        with self.k.lanes(width) as lane:

            def load(row: int, column: int) -> Lanes:
                return self.patch.memory.load(self.patch.address(top, left, (row, column)) + start + lane)

            first = self.transformed.address((tile, ZERO, start + lane))
            down, across = (each.input for each in self.algorithms)
            for point, value in enumerate(on_both_axes(down, across, load, self.size)):
                self.transformed.memory.store(first + point * self.transformed.strides[1], value)

    def multiply(self, block: Block, panel: Panel) -> None:
        k, microkernel, grid = self.k, self.microkernel, self._grid(block)
        step = Step(self.steps, microkernel.depth, microkernel.depth * self.panels.width)
        size, packed = step.trips * step.right, k.memory_of(self.geometry.op.operands[1])
        with k.loop(self.points) as point:
            if k.threads > 1:
                self._prefetch_results(block, panel, point)
            left = Left(
                self.transformed.memory, lambda tile: self.transformed.address((tile, point, ZERO)), math.prod(grid)
            )
            columns = round_up(panel.columns, microkernel.lanes)
            right = Right(packed, (panel.number * self.points + point) * size, columns, ahead=size)
            sink = Sink(lambda tile, column, sums: self.products.store((tile, point, column), sums), may_repeat=True)
            TiledProduct(k, microkernel, left, right, [step], self.tile_rows, sink).emit()
        with k.loop(grid[0]) as y, k.loop(grid[1]) as x:
            k.in_pieces(panel.columns, microkernel.lanes, partial(self._transform_output, block, panel, y, x))

    def _prefetch_results(self, block: Block, panel: Panel, point: Index) -> None:
        """Another core may hold the result's lines. The product for each point asks for its share of them."""
        k, g = self.k, self.geometry
        width = block.size[1] if isinstance(g.width, Size) else g.width
        share = divide_up(block.size[0] * width, self.points)
        with k.loop(share) as number:
            y, x = divmod(point * share + number, width)
            y, x = k.clamp(block.top + y, 0, g.height - 1), block.left + x
            for column in range(0, panel.columns, k.outputs[0].line):
                k.prefetch_result(self.epilogue.sums, g.result_position(block.image, y, x, panel.first + column))

    def _transform_output(self, block: Block, panel: Panel, y: Index, x: Index, start: Index, width: int) -> None:
        k, g, (top, left) = self.k, self.geometry, self._corner(y, x)
        with k.lanes(width) as lane:
            channel = panel.first + start + lane
            corner = self.products.address((y * self._grid(block)[1] + x, ZERO, start + lane))
            bias, is_float = self.epilogue.bias(channel), isinstance(self.microkernel.accumulator, FloatType)

            def load(row: int, column: int) -> Lanes:
                value = self.products.memory.load(corner + (row * self.size[1] + column) * self.panels.width)
                # This point adds to every output with weight 1. Scaled, an integer bias might overflow.
                return value + bias if bias and is_float and row == column == 1 else value

            def store(row: Index, column: Index, total: Lanes) -> None:
                if bias and not is_float:
                    total = self._unscaled(total) + bias
                self.epilogue.store(g.result_position(block.image, row, column, channel), total)

            def if_inside(axis: int, place: Index, then: Callable[[], None]) -> None:
                is_whole = self.blocks.geometry.out_size[axis] == g.out_size[axis]
                return then() if is_whole else k.if_below(place, g.out_size[axis], then)

            def store_row(row: Index, totals: Sequence[Lanes]) -> None:
                for offset, total in enumerate(totals):
                    column = block.left + left + offset * g.dilations[1]
                    if_inside(1, column, partial(store, row, column, total))

            self.epilogue.prepare(channel)
            down, across = (each.output for each in self.algorithms)
            values = on_both_axes(down, across, load, self.size)
            for offset in range(self.outputs[0]):
                row = block.top + top + offset * g.dilations[0]
                if_inside(0, row, partial(store_row, row, list(itertools.islice(values, self.outputs[1]))))

    def _unscaled(self, total: Lanes) -> Lanes:
        assert isinstance(total.type, IntegerType)
        scale = _scale_of(self.outputs)
        power = (scale & -scale).bit_length() - 1
        odd = scale >> power
        return (total * pow(odd, -1, 1 << total.type.width) if odd > 1 else total) >> power

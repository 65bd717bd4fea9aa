"""A large matmul or pointwise convolution by one level of Strassen's method: seven products of quarters for eight.

The rows are taken in pairs, and the sum and the columns in halves. The weights' sums are made at compile time.

The method mixes the rows of a pair, which may belong to different items of a batch. So each is scaled by a power of two
to about 1, and one with an infinity or a NaN is staged as zeros, and scaled back by NaN.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from ir.core import metadata
from ir.core.builder import Builder
from ir.core.index import ZERO, Index, Position
from ir.core.kernel import Lanes
from ir.core.module import enclosing_module
from ir.core.operation import Op, Value
from ir.core.sizes import substitute
from ir.core.types import F32, I32, row_major_strides
from ir.dialects import nn
from ir.kernels.builder.memory import Strided
from ir.kernels.contraction import weights
from ir.kernels.contraction.direct import plan_direct
from ir.kernels.contraction.epilogue import Epilogue
from ir.kernels.contraction.generator import Contraction
from ir.kernels.contraction.geometry import geometry_of, planned_once
from ir.kernels.contraction.layer import Layer, is_plain
from ir.kernels.contraction.nest import Block, Blocks, Panel, Panels, contract
from ir.kernels.contraction.patch import spread_pitch
from ir.kernels.contraction.tile import Left, Part, Right, Sink, Step, TiledProduct
from ir.kernels.cpu import costs
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.support.lazy import Array, np
from ir.support.rounding import divide_up, round_up

# Quarters are in the order top left, top right, bottom left, bottom right.
_INPUTS = ((1, 0, 0, 1), (0, 0, 1, 1), (1, 0, 0, 0), (0, 0, 0, 1), (1, 1, 0, 0), (-1, 0, 1, 0), (0, 1, 0, -1))
_WEIGHTS = ((1, 0, 0, 1), (1, 0, 0, 0), (0, 1, 0, -1), (-1, 0, 1, 0), (0, 0, 0, 1), (1, 1, 0, 0), (0, 0, 1, 1))
_RESULTS = ((1, 0, 0, 1, -1, 0, 1), (0, 0, 1, 0, 1, 0, 0), (0, 1, 0, 1, 0, 0, 0), (1, -1, 1, 0, 0, 1, 0))
_GIVEN = ((1,), (2, 4), (1, 3), (4,))
"""For each quarter of the weights, the sums that add up to it."""
_PRODUCTS = len(_INPUTS)

_LEAST_ROWS, _LEAST_SIDE = 96, 256
_LEAST_ROWS_TO_WIDEN = 512
"""With fewer, weights that fit in half precision stay so."""
_MOST_PAIRS, _MOST_STAGED = 192, 1 << 21
"""In a block; the second counts elements."""
_PANELS_IN_CACHE = 8
_FETCHING, _STAGING, _FINISHING = 1.0, 9, 6
"""Cycles that no product hides, for each vector of the weights, of the input and of the result."""
_CAUTION = 1.03
"""The weights grow by three quarters, so a narrow win doesn't count."""
_SPREAD = 256
"""How many times smaller the weights of one term of the sum may be than those of another."""
_EXPONENT, _ONE = 0x7F800000, 0x3F800000
"""Bits of an `f32`."""


@dataclass(frozen=True)
class StrassenSchedule(Schedule):
    block: int
    """Pairs of rows."""
    tile: tuple[int, int]
    """Pairs and vectors."""
    parts: int


def _combined(signs: Sequence[int], terms: Sequence[Any] | Array) -> Any:
    added = reduce(operator.add, (term for sign, term in zip(signs, terms, strict=True) if sign > 0))
    return reduce(operator.sub, (term for sign, term in zip(signs, terms, strict=True) if sign < 0), added)


@planned_once
def _plan(layer: Layer, threads: int) -> tuple[float, StrassenSchedule]:
    """The cycles are a share of the direct method's, since the two differ by less than either estimate may err."""
    g, machine, lanes = layer.geometry, layer.microkernel.cpu, layer.microkernel.lanes
    halved = replace(layer.microkernel, columns=g.columns // 2)
    pairs, steps = divide_up(g.height, 2), g.channels // 2
    whole = costs.choose_tile(layer.microkernel, g.height, g.channels).cycles

    def estimate(band: int) -> tuple[float, StrassenSchedule]:
        blocks = divide_up(pairs, band)
        shares_panels = costs.shares_inner_loop(blocks, threads)
        tile = costs.choose_tile(halved, band, steps, 0, 0, threads if shares_panels else 1)
        cycles = (
            _PRODUCTS * tile.cycles * pairs / band + _FETCHING * blocks * _PRODUCTS * steps * halved.columns / lanes
        )
        cycles += _STAGING * g.height * g.channels / lanes * costs.repeated_staging(blocks, threads)
        cycles += _FINISHING * g.height * g.columns / lanes
        cycles *= 1 if shares_panels else costs.imbalance(blocks, threads)
        fewest = divide_up(steps * tile.vectors * machine.vector_bytes, machine.l2_bytes // _PANELS_IN_CACHE)
        parts = next((count for count in range(fewest, 2 * fewest) if steps % count == 0), 1)
        return cycles, StrassenSchedule(band, (tile.rows, tile.vectors), parts)

    most = max(_LEAST_ROWS // 2, min(_MOST_PAIRS, _MOST_STAGED // (_PRODUCTS * steps)))
    cycles, schedule = costs.cheapest(estimate(band) for band in costs.band_sizes(pairs) if band <= most)
    direct, _ = plan_direct(replace(layer, geometry=g.turned()), threads, None)
    return _CAUTION * direct * cycles / whole if _CAUTION * cycles < whole else math.inf, schedule


class Strassen(Contraction[StrassenSchedule]):
    name = "strassen"
    schedule = StrassenSchedule

    def layer_of(self, op: Op) -> Layer | None:
        suits = self.host.strassen and self.machine.l2_bytes and op.result.element == F32
        layer = super().layer_of(op) if suits else None
        if layer is None or not layer.is_packed or not is_plain(layer.microkernel):
            return None
        g, pair_of_vectors = layer.geometry, 2 * layer.microkernel.lanes
        if not g.flat or g.groups > 1 or g.columns % 2 or g.channels % pair_of_vectors:
            return None
        return layer if min(g.channels, g.columns) >= _LEAST_SIDE and self._fewest_rows(op) >= _LEAST_ROWS else None

    def _fewest_rows(self, op: Op) -> int:
        """That the weights may ever serve. Few rows would wait for them."""
        is_one_version = all(len(each.sizes) <= 1 for each in self.dimensions)
        if not is_one_version or metadata.read(enclosing_module(op), metadata.SHARES_WEIGHTS, bool):
            return 0
        least = {each.name: max(1, each.low) for each in self.dimensions}
        return self.typical(substitute(geometry_of(op).height, least))

    def cycles(self, op: Op, group: nn.Fused | None = None) -> float:
        cycles = super().cycles(op, group)
        return cycles if cycles < math.inf and self._suits_weights(op) else math.inf

    def _suits_weights(self, op: Op) -> bool:
        """A huge input that tiny weights make up for would be multiplied by others too, and drown the result."""
        given = weights.by_column(op).reshape(geometry_of(op).columns, -1)
        sizes = np.maximum(given.max(0), -given.min(0))
        is_even = sizes.max() <= _SPREAD * float(sizes.min()) and sizes.max() < math.sqrt(np.finfo(np.float32).max)
        may_grow = self._fewest_rows(op) >= _LEAST_ROWS_TO_WIDEN or weights.narrowed(given, self.machine) is given
        return bool(is_even) and may_grow

    def fastest(self, layer: Layer, threads: int) -> tuple[float, StrassenSchedule]:
        return _plan(layer, threads)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> StrassenSchedule:
        layer, schedule = self.choose(anchors[0], draft.group)
        _sum_weights(draft, layer, schedule.tile[1] * layer.microkernel.lanes)
        return schedule

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: StrassenSchedule) -> None:
        emission = _Emission(k, Layer.of(k.machine, geometry_of(anchors[0])), schedule)
        contract(k, emission.blocks, emission.panels, emission.stage, emission.multiply)


def _sum_weights(draft: Draft, layer: Layer, width: int) -> None:
    """Store the sums by panel, product, step and column."""
    g, plain = layer.geometry, weights.by_column(layer.geometry.op)
    columns, steps = g.columns // 2, g.channels // 2
    quarters = nn.Unpack.pack(plain, (2, columns, 2, steps), (1, width, 1, 1), (2, 4, 0, 6, 3, 1, 5, 7))
    packed = draft.allocate((divide_up(columns, width), _PRODUCTS, steps * width), plain.dtype)
    for sums, given in zip(packed, quarters.reshape(len(packed), 4, -1), strict=True):
        for product, signs in enumerate(_WEIGHTS):
            sums[product] = _combined(signs, given)

    def restore(build: Builder, argument: Value) -> Value:
        shape, order = (columns, _PRODUCTS, steps), (0, 2, 4, 1, 3, 5)
        value = build(nn.Unpack, argument, shape=shape, view=shape, tiles=(width, 1, 1), permutation=order)
        one = partial(build, nn.Slice, value, sizes=(columns, 1, steps), steps=(1, 1, 1))
        given = [reduce(partial(build, nn.Add), [one(starts=(0, at, 0)) for at in terms]) for terms in _GIVEN]
        value = build(nn.Concat, given, axis=1)
        value = build(nn.Transpose, build(nn.Reshape, value, shape=(columns, 2, 2, steps)), permutation=(2, 0, 1, 3))
        return weights.from_columns(build, g.op, build(nn.Reshape, value, shape=plain.shape))

    draft.replace_operand(g.op, 1, packed, restore)


class _Emission:
    def __init__(self, k: HostKernel, layer: Layer, schedule: StrassenSchedule) -> None:
        g, self.lanes = layer.geometry, layer.microkernel.lanes
        self.k, self.geometry, self.microkernel, self.schedule = k, g, layer.microkernel, schedule
        self.tile_rows, self.steps = schedule.tile[0], g.channels // 2
        pairs = replace(g, height=divide_up(g.height, 2))
        self.blocks = Blocks(pairs, (schedule.block, 1), overlap=False, granule=(self.tile_rows, 1))
        self.panels = Panels(1, g.columns // 2, schedule.tile[1] * self.lanes)
        self.rows, self.scales = self._scratch(2, g.channels), self._scratch(schedule.block, 2)
        self.staged = self._scratch(_PRODUCTS, schedule.block | 1, spread_pitch(self.steps, k.machine, F32))
        self.products = self._scratch(_PRODUCTS, schedule.block | 1, self.panels.width)
        self.epilogue = Epilogue(k, g)

    def _scratch(self, *shape: int) -> Strided:
        return Strided(self.k.scratch(math.prod(shape)), ZERO, row_major_strides(shape))

    def stage(self, block: Block) -> None:
        k, vectors = self.k, self.steps // self.lanes
        with k.loop(block.size[0]) as pair:
            factors = [self._copy_row(block, pair, Index(row)) for row in range(2)]
            with k.loop(vectors) as vector, k.lanes(self.lanes) as lane:
                quarters = [
                    k.select(factor > 0, self.rows.load((Index(row), vector * self.lanes + half + lane)) * factor, 0)
                    for row, factor in enumerate(factors)
                    for half in (0, self.steps)
                ]
                for product, signs in enumerate(_INPUTS):
                    self.staged.store((Index(product), pair, vector * self.lanes + lane), _combined(signs, quarters))

    def _copy_row(self, block: Block, pair: Index, row: Index) -> Lanes:
        """Computes whatever was fused before it, and notes its scale. Gives the inverse, or 0 if it isn't finite."""
        k, g = self.k, self.geometry
        y = k.clamp((block.top + pair) * 2 + row, 0, g.height - 1)

        def copy(at: Position, so_far: Sequence[Lanes]) -> list[Lanes]:
            channel = at[0] * self.lanes + lane
            values = k.widened(k.read(g.x, g.input_position(ZERO, y, ZERO, channel)), self.lanes)
            self.rows.store((row, channel), values)
            return [k.maximum(so_far[0], k.bitcast(values, I32) & 0x7FFFFFFF)]

        with k.lanes(self.lanes) as lane:
            (sizes,) = k.fold([g.channels // self.lanes], [k.constant(0, I32)], copy)
        greatest = k.across(k.maximum, sizes)
        is_finite, power = greatest < _EXPONENT, k.minimum(k.maximum(greatest, 1 << 23), 253 << 23) & _EXPONENT
        scale = k.select(greatest > 0, k.bitcast(power, F32), 0)
        self.scales.store((pair, row), k.select(is_finite, scale, math.nan))
        return k.select(is_finite, k.bitcast(2 * _ONE - power, F32), 0)

    def multiply(self, block: Block, panel: Panel) -> None:
        k, parts, width = self.k, self.schedule.parts, self.panels.width
        step, packed = Step(self.steps // parts, 1, width), k.memory_of(self.geometry.op.operands[1])
        size = step.trips * width
        with k.loop(_PRODUCTS) as product, k.loop(parts) as number:
            left = Left(
                self.staged.memory, lambda at: self.staged.address((product, at, number * step.trips)), block.size[0]
            )
            address = ((panel.number * _PRODUCTS + product) * parts + number) * size
            right = Right(packed, address, round_up(panel.columns, self.lanes), ahead=size)
            sums = Strided(self.products.memory, product * self.products.strides[0], self.products.strides[1:])
            sink = Sink(lambda pair, column, total: sums.store((pair, column), total))
            part = Part(number, parts, sums) if parts > 1 else None
            TiledProduct(k, self.microkernel, left, right, [step], self.tile_rows, sink, part).emit()
        with k.loop(block.size[0]) as pair:
            for row in range(2):
                y = (block.top + pair) * 2 + row
                k.if_below(y, self.geometry.height, partial(self._finish, panel, pair, row, y))

    def _finish(self, panel: Panel, pair: Index, row: int, y: Index) -> None:
        k, g, scale = self.k, self.geometry, self.scales.load((pair, Index(row)))
        y = k.clamp(y, 0, g.height - 1)
        with k.lanes(panel.columns) as lane:
            products = [self.products.load((Index(product), pair, lane)) for product in range(_PRODUCTS)]
            for half in range(2):
                channel = panel.first + half * self.panels.columns + lane
                total, bias = _combined(_RESULTS[2 * row + half], products) * scale, self.epilogue.bias(channel)
                self.epilogue.store(g.result_position(ZERO, y, ZERO, channel), total + bias if bias else total)

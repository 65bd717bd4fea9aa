"""A large matmul or pointwise convolution by one level of Strassen's method: seven products of quarters for eight.

The rows are taken in pairs, and the sum and the columns in halves. The weights' sums are made at compile time.

The method mixes rows, terms and columns, so a large one would drown its partner. Each is therefore scaled by a power of
two, to a root mean square of about 1. A row with an infinity or a NaN is staged as zeros, and scaled back by NaN. A
pair never spans two items of a batch.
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
from ir.core.sizes import Size, substitute
from ir.core.types import F32, I32, row_major_strides
from ir.dialects import nn
from ir.kernels.builder.memory import Strided
from ir.kernels.contraction import weights
from ir.kernels.contraction.direct import plan_direct
from ir.kernels.contraction.epilogue import Epilogue
from ir.kernels.contraction.generator import Contraction
from ir.kernels.contraction.geometry import Geometry, geometry_of, planned_once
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
_LEAST_ODD_ITEM = 49
"""Rows. The last has no partner."""
_MOST_ZEROS = 1 / 8
"""Of the weights. Where they keep some inputs from some columns, as a block diagonal does, no scales can."""
_SAFE_SQUARES = (1e-30, 1e30)
"""A sum of squares in this range lost nothing to underflow or overflow."""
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


def _odd_item(g: Geometry) -> int | None:
    """The rows of each item of a batch, if pairs could otherwise span two."""
    shape = g.op.result.shape
    if len(shape) < 3 or shape[0] == 1:
        return None
    rows = math.prod(shape[2:] if isinstance(g.op, nn.Conv) else shape[1:-1])
    return rows if isinstance(rows, Size) or rows % 2 else None


def _scales(matrix: Array) -> Array:
    """For each row, a power of two near its root mean square, or 0 for zeros."""
    squares = np.einsum("ij,ij->i", matrix, matrix).astype(np.float64)
    unsafe = (squares < _SAFE_SQUARES[0]) | (squares > _SAFE_SQUARES[1])
    squares[unsafe] = np.square(matrix[unsafe], dtype=np.float64).sum(1)
    scales, exponents = np.zeros(len(matrix), np.float32), np.log2(squares[squares > 0] / matrix.shape[1]) / 2
    # Rows that are alike must not round to different powers.
    scales[squares > 0] = np.exp2(np.rint(exponents - np.median(exponents) % 1).clip(-126, 126))
    return scales


def _balanced(matrix: Array) -> tuple[Array, Array, Array]:
    """`matrix` is by column. Gives it without the scales of its columns and terms, and then those."""
    columns = _scales(matrix)
    matrix = matrix / np.where(columns, columns, 1)[:, None]
    terms = _scales(matrix.T)
    terms /= terms.max()  # They must not make an input overflow.
    matrix /= np.where(terms, terms, 1)
    return matrix, columns, terms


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
        item = _odd_item(geometry_of(op))
        if item is not None and (isinstance(item, Size) or item < _LEAST_ODD_ITEM):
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
        given = weights.by_column(op).reshape(geometry_of(op).columns, -1)
        sample = given[::7, ::7]
        is_dense = np.count_nonzero(sample) > (1 - _MOST_ZEROS) * sample.size
        may_grow = self._fewest_rows(op) >= _LEAST_ROWS_TO_WIDEN or weights.narrowed(given, self.machine) is given
        return bool(is_dense) and may_grow and weights.are_finite(op)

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
    """Store the sums by panel, product, step and column. The last three operands are the scales and then the sums."""
    g, plain = layer.geometry, weights.by_column(layer.geometry.op)
    columns, steps = g.columns // 2, g.channels // 2
    balanced, *removed = _balanced(plain.reshape(g.columns, g.channels))
    column_scales, term_scales = map(draft.add_constant, removed)
    quarters = nn.Unpack.pack(balanced, (2, columns, 2, steps), (1, width, 1, 1), (2, 4, 0, 6, 3, 1, 5, 7))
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
        value = build(nn.Reshape, value, shape=(g.columns, g.channels))
        for scales, along in ((term_scales, (1, g.channels)), (column_scales, (g.columns, 1))):
            # As unpacked constants, they are not counted among what the kernel computes.
            factors = build(nn.Unpack, scales, shape=along, view=scales.shape, tiles=(1,), permutation=(0, 1))
            value = build(nn.Mul, value, factors)
        return weights.from_columns(build, g.op, build(nn.Reshape, value, shape=plain.shape))

    draft.replace_operand(g.op, 1, packed, restore)


class _Emission:
    def __init__(self, k: HostKernel, layer: Layer, schedule: StrassenSchedule) -> None:
        g, self.lanes = layer.geometry, layer.microkernel.lanes
        self.k, self.geometry, self.microkernel, self.schedule = k, g, layer.microkernel, schedule
        self.tile_rows, self.steps = schedule.tile[0], g.channels // 2
        self.item = _odd_item(g)
        count = g.op.result.shape[0] * divide_up(self.item, 2) if self.item else divide_up(g.height, 2)
        pairs = replace(g, height=count)
        self.column_scales, self.term_scales, self.sums = k.body.arguments[-3:]
        self.blocks = Blocks(pairs, (schedule.block, 1), overlap=False, granule=(self.tile_rows, 1))
        self.panels = Panels(1, g.columns // 2, schedule.tile[1] * self.lanes)
        self.rows, self.scales = self._scratch(2, g.channels), self._scratch(schedule.block, 2)
        self.staged = self._scratch(_PRODUCTS, schedule.block | 1, spread_pitch(self.steps, k.machine, F32))
        self.products = self._scratch(_PRODUCTS, schedule.block | 1, self.panels.width)
        self.factors = self._scratch(g.columns)
        """A copy of the column scales, which measures faster than reading the operand among the products."""
        self.epilogue = Epilogue(k, g)

    def _scratch(self, *shape: int) -> Strided:
        return Strided(self.k.scratch(math.prod(shape)), ZERO, row_major_strides(shape))

    def _place(self, block: Block, pair: Index, row: int) -> tuple[Index, Index, int]:
        """The first row of the pair's item, the row within that, which may be one too far, and the item's rows."""
        if self.item is None:
            return ZERO, (block.top + pair) * 2 + row, self.geometry.height
        item, number = divmod(block.top + pair, divide_up(self.item, 2))
        return item * self.item, number * 2 + row, self.item

    def stage(self, block: Block) -> None:
        k, vectors = self.k, self.steps // self.lanes

        def keep(start: Index, width: int) -> None:
            with k.lanes(width) as lane:
                self.factors.store((start + lane,), k.read(self.column_scales, (start + lane,)))

        k.in_pieces(self.geometry.columns, self.lanes, keep)
        with k.loop(block.size[0]) as pair:
            factors = [self._copy_row(block, pair, row) for row in range(2)]
            with k.loop(vectors) as vector, k.lanes(self.lanes) as lane:
                quarters = [
                    k.select(factor > 0, self.rows.load((Index(row), vector * self.lanes + half + lane)) * factor, 0)
                    for row, factor in enumerate(factors)
                    for half in (0, self.steps)
                ]
                for product, signs in enumerate(_INPUTS):
                    self.staged.store((Index(product), pair, vector * self.lanes + lane), _combined(signs, quarters))

    def _copy_row(self, block: Block, pair: Index, row: int) -> Lanes:
        """Computes whatever was fused before it, and notes its scale. Gives the inverse, or 0 if it isn't finite."""
        k, g, width = self.k, self.geometry, 2 * self.lanes
        first, y, rows = self._place(block, pair, row)
        y = first + k.clamp(y, 0, rows - 1)

        def copy(at: Position, so_far: Sequence[Lanes]) -> list[Lanes]:
            channel = at[0] * width + lane
            values = k.widened(k.read(g.x, g.input_position(ZERO, y, ZERO, channel)), width)
            values = values * k.read(self.term_scales, (channel,))
            self.rows.store((Index(row), channel), values)
            sizes, squares = so_far
            return [k.maximum(sizes, k.bitcast(values, I32) & 0x7FFFFFFF), k.multiply_add(values, values, squares)]

        with k.lanes(width) as lane:
            sizes, squares = k.fold([g.channels // width], [k.constant(0, I32), k.constant(0, F32)], copy)
        greatest, squares = k.across(k.maximum, sizes), k.across(operator.add, squares)
        # With the 2, rows that a norm has brought to about 1 all round down to it.
        typical = k.minimum(k.bitcast(k.function("sqrt", squares * (2 / g.channels)), I32), greatest)
        size = k.select(squares > _SAFE_SQUARES[0], typical, greatest)
        is_finite, power = greatest < _EXPONENT, k.minimum(k.maximum(size, 1 << 23), 253 << 23) & _EXPONENT
        scale = k.select(greatest > 0, k.bitcast(power, F32), 0)
        self.scales.store((pair, Index(row)), k.select(is_finite, scale, math.nan))
        return k.select(is_finite, k.bitcast(2 * _ONE - power, F32), 0)

    def multiply(self, block: Block, panel: Panel) -> None:
        k, parts, width = self.k, self.schedule.parts, self.panels.width
        step, packed = Step(self.steps // parts, 1, width), k.memory_of(self.sums)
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
                first, y, rows = self._place(block, pair, row)
                k.if_below(y, rows, partial(self._finish, panel, pair, row, first + k.clamp(y, 0, rows - 1)))

    def _finish(self, panel: Panel, pair: Index, row: int, y: Index) -> None:
        k, g, scale = self.k, self.geometry, self.scales.load((pair, Index(row)))
        with k.lanes(panel.columns) as lane:
            products = [self.products.load((Index(product), pair, lane)) for product in range(_PRODUCTS)]
            for half in range(2):
                channel = panel.first + half * self.panels.columns + lane
                factor = scale * self.factors.load((channel,))
                total, bias = _combined(_RESULTS[2 * row + half], products) * factor, self.epilogue.bias(channel)
                self.epilogue.store(g.result_position(ZERO, y, ZERO, channel), total + bias if bias else total)

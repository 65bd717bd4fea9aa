"""Integer 3 x 3 convolutions by Winograd's method, which here is exact.

The weights' transform is scaled until it is whole, and both transforms fit 16 bits. Each sum comes out times that
scale, modulo 2**32. The scale's odd part has an inverse there, and its power of two is shifted out, which loses
nothing as long as the true sum leaves that many bits free.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ir.core.builder import Builder
from ir.core.index import ZERO, Index
from ir.core.kernel import Lanes
from ir.core.operation import Op, Value
from ir.core.types import I16, I32
from ir.dialects import nn
from ir.dialects.nn.quantized import bounds_of
from ir.kernels.builder.memory import CACHE_LINE
from ir.kernels.cpu import costs
from ir.kernels.cpu.band import band_start
from ir.kernels.cpu.generator import Choices, HostGenerator
from ir.kernels.cpu.geometry import Geometry, Pair
from ir.kernels.cpu.int8.layer import Finish, Layer, is_integer_layer
from ir.kernels.cpu.int8.multipliers import MULTIPLIERS, Multiplier, choose_multiplier
from ir.kernels.cpu.int8.patch import Patch
from ir.kernels.cpu.int8.tile import Tile
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.support.lazy import Array, np
from ir.support.rounding import divide_up
from ir.target.host import Cpu

Transform = Callable[[Sequence[Lanes]], list[Lanes]]

_STEP_CYCLES = 0.62
"""To add one vector of products to an accumulator."""
_OPERATION_CYCLES = 0.45
_WORTHWHILE = 0.9
"""Of the direct method's time: the weights take up to eight times the space."""


def _spread_4(d: Sequence[Lanes]) -> list[Lanes]:
    outer, inner = d[4] - d[2], d[3] - d[1]
    even, odd, twice = d[4] - (d[2] << 2), d[3] - (d[1] << 2), inner + inner
    first, last = (d[0] - d[2] << 2) + outer, d[5] - d[3] - (twice + twice)
    return [first, even + odd, even - odd, outer + twice, outer - twice, last]


def _gather_4(m: Sequence[Lanes]) -> list[Lanes]:
    sums, gaps = (m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])
    twice = gaps[1] + gaps[1]
    return [m[0] + sums[0] + sums[1], gaps[0] + twice, sums[0] + (sums[1] << 2), gaps[0] + (twice + m[5] << 2)]


@dataclass(frozen=True)
class _Method:
    """A few outputs of a 3-tap filter along one axis, times `scale`."""

    weights: tuple[tuple[int, ...], ...]
    taps: tuple[tuple[int, ...], ...]
    """Gives the filter back from its transform, times `scale`."""
    scale: int
    spread: Transform
    gather: Transform
    operations: int


# By the number of outputs. The last weight of four is a quarter of its due, to fit 16 bits.
_METHODS = {
    2: _Method(
        ((2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)),
        ((1, 0, 0, 0), (0, 1, -1, 0), (0, 0, 0, 1)),
        2,
        lambda d: [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]],
        lambda m: [m[0] + m[1] + m[2], m[1] - m[2] + m[3]],
        4,
    ),
    4: _Method(
        ((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 6)),
        ((4, 0, 0, 0, 0, 0), (0, 0, 0, 6, -6, 0), (0, 0, 0, 0, 0, 4)),
        24,
        _spread_4,
        _gather_4,
        15,
    ),
}


def _scale_of(outputs: Sequence[int]) -> tuple[int, int]:
    """Its odd part, and its power of two."""
    scale = math.prod(_METHODS[count].scale for count in outputs)
    power = (scale & -scale).bit_length() - 1
    return scale >> power, power


def _exact_sizes(layer: Layer, weights: Array) -> Iterator[Pair]:
    """The sizes of tile with which no input can make a number overflow."""
    rows = weights.reshape(len(weights), -1)
    total, size = rows.sum(1, dtype=np.int64), abs(rows.astype(np.int16)).sum(1, dtype=np.int64)
    low, high = bounds_of(layer.x.element)
    greatest_sum = (abs(total * (low + high)) + size * (high - low)).max() // 2 + 1
    greatest_weight = max(int(weights.max()), -int(weights.min()))
    for outputs in ((4, 4), (2, 4), (2, 2)):
        growth = math.prod(max(sum(map(abs, row)) for row in _METHODS[count].weights) for count in outputs)
        if greatest_weight * growth < 1 << 15 and greatest_sum < 1 << 31 - _scale_of(outputs)[1]:
            yield outputs


def plan_integer_winograd(host, threads, draft: Draft, op: Op) -> Schedule | None:
    """The fastest schedule, if the method applies and is clearly faster than the direct one."""
    layer, machine = Layer(op), host.machine
    g = layer.geometry
    multiplier = choose_multiplier(machine, op.operands[1].element, g.columns)
    if (
        not host.winograd
        or machine.is_microcontroller
        or multiplier.staged != I16
        or (g.window, g.strides, g.dilations, g.groups) != ((3, 3), (1, 1), (1, 1), 1)
    ):
        return None
    room = layer.footprint // 2 if layer.is_small else math.inf
    choices = [
        _estimate(machine, g, multiplier, threads, outputs, band, room)
        for outputs in _exact_sizes(layer, layer.weights(draft))
        for band in costs.band_sizes(divide_up(g.height, outputs[0]))
    ]
    steps = 3 * divide_up(3 * g.channels, multiplier.depth) * divide_up(g.columns, multiplier.lanes)
    direct = g.images * g.height * g.width * steps * _STEP_CYCLES
    return costs.cheapest([(_WORTHWHILE * direct, None), *choices])[1]


def _estimate(
    machine: Cpu, g: Geometry, multiplier: Multiplier, threads: int, outputs: Pair, band: int, room: float
) -> tuple[float, Schedule | None]:
    """The cycles and the schedule, unless it needs more than `room` bytes of scratch space."""
    (down, across), lanes = outputs, multiplier.lanes
    bands = g.images * divide_up(divide_up(g.height, down), band)
    tiles, points = band * divide_up(g.width, across), (down + 2) * (across + 2)
    most, vectors = multiplier.tile(machine, max(2, tiles), g.columns)
    rows = divide_up(tiles, divide_up(tiles, most))
    all_vectors, weights = divide_up(g.columns, lanes), 2 * points * g.channels * g.columns
    # A short tile spends its time on loading weights.
    step = _STEP_CYCLES * max(1, (1 + 1 / rows) / 1.2)
    cycles = points * tiles * all_vectors * (divide_up(g.channels, multiplier.depth) * step + 1.5)
    resident = tiles * (points * (2 * g.channels + 4 * vectors * lanes) + 4 * down * across * g.channels)
    if resident > room:
        return math.inf, None
    if resident + weights > 0.8 * machine.l2_bytes or bands <= threads:
        cycles = costs.overlapped(cycles, weights)
    arithmetic = _METHODS[down].operations * (across + 2) + _METHODS[across].operations * (down + 2)
    transform = tiles * (arithmetic + 2 * points) * _OPERATION_CYCLES
    shares_panels = costs.shares_inner_loop(bands, threads)
    cycles += transform * (divide_up(g.channels, 2 * lanes) * (threads if shares_panels else 1) + all_vectors)
    cycles *= bands * costs.crowding(machine, resident) * (1 if shares_panels else costs.imbalance(bands, threads))
    schedule = {"multiplier": multiplier.name, "lanes": lanes, "vectors": vectors, "rows": rows}
    return cycles, schedule | {"outputs": [down, across], "band": band}


class IntegerWinograd(HostGenerator[Schedule]):
    name = "integer_winograd"
    schedule = Choices
    anchors = (nn.Conv,)

    def accepts(self, op: Op) -> bool:
        return is_integer_layer(op)

    def lane_axis(self, op: Op) -> int:
        return 1

    def cycles(self, op, group=None):
        return -1 if plan_integer_winograd(self.host, self.threads_for(group), Draft(group, 1), op) else 1

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> Schedule:
        (op,) = anchors
        schedule, layer, element = (
            plan_integer_winograd(self.host, self.threads_for(draft.group), draft, op),
            Layer(op),
            op.operands[1].element,
        )
        assert schedule is not None
        weights, methods = layer.weights(draft), [_METHODS[count] for count in schedule["outputs"]]
        columns, channels = weights.shape[0], weights.shape[-1]
        tiles = (schedule["vectors"] * schedule["lanes"], 1, MULTIPLIERS[schedule["multiplier"]].depth)
        order = (0, 2, 3, 4, 1, 5)
        forward, back = (np.kron(*(getattr(method, name) for method in methods)) for name in ("weights", "taps"))
        panels, points = divide_up(columns, tiles[0]), len(forward)
        taps = nn.Unpack.pack(weights, (columns, 9, channels), tiles, order).reshape(panels, 9, -1)
        packed = draft.allocate((panels, points, taps.shape[-1]), np.dtype(np.int16))
        for panel, transformed in zip(taps, packed, strict=True):
            # These small whole numbers are exact as floats, whose product is far faster.
            transformed[...] = forward.astype(np.float32) @ panel.astype(np.float32)

        def restore(build: Builder, stored: Value) -> Value:
            shape = (columns, points, channels)
            transformed = build(nn.Unpack, stored, shape=shape, view=shape, tiles=tiles, permutation=order)
            scaled = build(nn.MatMul, nn.constant(build, back, I16), transformed)
            plain = build(nn.Div, scaled, nn.constant(build, math.prod(method.scale for method in methods), I32))
            plain = build(nn.Reshape, build(nn.Cast, plain, to=element), shape=weights.shape)
            return build(nn.Transpose, plain, permutation=(0, 3, 1, 2))

        draft.replace_operand(op, 1, packed, restore)
        layer.fold_zero_point(draft, weights, I16)
        return Choices(schedule | {"only_shrinks": layer.only_shrinks(draft)})

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        _Winograd(k, Layer(anchors[0]), schedule).emit()


def _on_both_axes(down: Transform, across: Transform, load: Callable[[int, int], Lanes], size: Pair) -> Iterator[Lanes]:
    """Row by row. Each column is loaded only when its turn comes, which spares registers."""
    columns = [down([load(row, column) for row in range(size[0])]) for column in range(size[1])]
    return itertools.chain.from_iterable(map(across, zip(*columns, strict=True)))


class _Winograd:
    def __init__(self, k: HostKernel, layer: Layer, schedule: Schedule) -> None:
        self.k, self.layer, g = k, layer, layer.geometry
        self.multiplier = MULTIPLIERS[schedule["multiplier"]](schedule["lanes"])
        self.panel: int = schedule["vectors"] * self.multiplier.lanes
        self.rows: int = schedule["rows"]
        self.outputs: Pair = tuple(schedule["outputs"])
        self.methods = [_METHODS[count] for count in self.outputs]
        self.size = (self.outputs[0] + 2, self.outputs[1] + 2)
        self.band: Pair = (schedule["band"], divide_up(g.width, self.outputs[1]))
        """In tiles."""
        self.block = (self.band[0] * self.outputs[0], self.band[1] * self.outputs[1])
        self.tiles, self.points = math.prod(self.band), math.prod(self.size)
        self.steps = divide_up(g.channels, self.multiplier.depth)
        self.depth = self.steps * self.multiplier.depth
        # An odd number of lines keeps the points of a tile in different sets of the cache.
        self.point_pitch = (divide_up(2 * self.tiles * self.depth, CACHE_LINE) | 1) * CACHE_LINE // 2
        self.patch = Patch(k, layer, self.block, g.channels, I16)
        self.transformed = k.scratch(self.points * self.point_pitch, I16)
        self.products = k.scratch(self.tiles * self.points * self.panel, I32)
        self.finish = Finish(k, layer, schedule["only_shrinks"])

    def emit(self) -> None:
        k, g = self.k, self.layer.geometry
        tiles_down = divide_up(g.height, self.outputs[0])
        bands = divide_up(tiles_down, self.band[0])
        with k.tasks(g.images * bands, divide_up(g.columns, self.panel)) as (task, each_panel):
            image, number = divmod(task, bands)
            top = band_start(k, number, self.band[0], tiles_down) * self.outputs[0]
            with k.staging():
                self.patch.fill(image, top, ZERO, self.block, ZERO, g.channels)
                with k.loop(self.band[0]) as y, k.loop(self.band[1]) as x:
                    k.in_pieces(g.channels, k.native_width(I16), partial(self.spread, y, x))
            with each_panel() as panel:

                def run(first: Index, columns: int) -> None:
                    with k.loop(self.points) as point:
                        k.in_pieces(self.tiles, self.rows, partial(self.multiply, panel, point, columns))
                    with k.loop(self.band[0]) as y, k.loop(self.band[1]) as x:
                        k.in_pieces(columns, self.multiplier.lanes, partial(self.gather, image, top, first, y, x))

                k.piece(panel, g.columns, self.panel, run)

    def spread(self, y: Index, x: Index, channel: Index, count: int) -> None:
        with self.k.lanes(count) as lane:

            def load(row: int, column: int) -> Lanes:
                corner = (y * self.outputs[0], x * self.outputs[1])
                return self.patch.memory.load(self.patch.address(*corner, (row, column)) + channel + lane)

            first = (y * self.band[1] + x) * self.depth + channel + lane
            down, across = (method.spread for method in self.methods)
            for point, value in enumerate(_on_both_axes(down, across, load, self.size)):
                self.transformed.store(first + point * self.point_pitch, value)

    def multiply(self, panel: Index, point: Index, columns: int, first: Index, count: int) -> None:
        """One point of `count` tiles. Between them, a point's tiles fetch the weights of the next."""
        k, lanes, size = self.k, self.multiplier.lanes, self.depth * self.panel
        weights = k.memory_of(self.layer.op.operands[1])
        tile = Tile(k, self.multiplier, self.transformed, weights, self.panel, count, divide_up(columns, lanes))
        at, turns = (panel * self.points + point) * size, divide_up(self.tiles, self.rows)
        pixels = [point * self.point_pitch + (first + row) * self.depth for row in range(count)]
        ahead = (at + size + first // self.rows * divide_up(size, turns), turns)
        sums = tile.add_run(tile.start(), pixels, at, self.steps, ahead)
        with k.lanes(lanes) as lane:
            for row, totals in enumerate(tile.arranged(sums)):
                for number, total in enumerate(totals):
                    address = ((first + row) * self.points + point) * self.panel + number * lanes
                    self.products.store(address + lane, total)

    def gather(self, image: Index, top: Index, first: Index, y: Index, x: Index, offset: Index, count: int) -> None:
        k, g, (odd, power) = self.k, self.layer.geometry, _scale_of(self.outputs)
        with k.lanes(count) as lane:
            channel, corner = first + offset + lane, (y * self.band[1] + x) * self.points * self.panel + offset + lane

            def load(row: int, column: int) -> Lanes:
                return self.products.load(corner + (row * self.size[1] + column) * self.panel)

            def store(row: Index, column: Index, scaled: Lanes) -> None:
                total = (scaled * pow(odd, -1, 1 << 32) if odd > 1 else scaled) >> power
                position = self.layer.result_position(image, row, column, channel)
                self.finish.store(position, total + self.finish.starts.load(channel))

            self.finish.prepare(channel)
            down, across = (method.gather for method in self.methods)
            values = _on_both_axes(down, across, load, self.size)
            for below, right in itertools.product(*map(range, self.outputs)):
                row, column = top + y * self.outputs[0] + below, x * self.outputs[1] + right
                in_row = partial(k.if_below, column, g.width, partial(store, row, column, next(values)))
                k.if_below(row, g.height, in_row)

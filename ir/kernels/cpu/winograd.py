"""3 x 3 convolution by Winograd's method, which needs up to four times fewer multiplications.

For a band of tiles: transform the input, make one matrix product for each point of the transformed tile, and
transform back. The transformed weights are up to four times larger, so it doesn't pay on small images.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ir.core.builder import Builder
from ir.core.index import ZERO, Index
from ir.core.kernel import Lanes
from ir.core.operation import Op, Value
from ir.core.types import F32
from ir.dialects import nn
from ir.kernels.builder.memory import CACHE_LINE, Strided
from ir.kernels.cpu import costs
from ir.kernels.cpu.band import Band, band_start, overlap_penalty, spread_pitch
from ir.kernels.cpu.direct import Direct
from ir.kernels.cpu.gemm import Left, Right, Sink, Step, multiply
from ir.kernels.cpu.generator import Choices, HostGenerator
from ir.kernels.cpu.geometry import Geometry, geometry_of, planned_once
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.support.lazy import Array, np
from ir.support.rounding import divide_up, round_up
from ir.target.host import Cpu

Transform = Callable[[Sequence[Lanes]], list[Lanes]]


def _input_2(d: Sequence[Lanes]) -> list[Lanes]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _output_2(m: Sequence[Lanes]) -> list[Lanes]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _input_4(d: Sequence[Lanes]) -> list[Lanes]:
    fma = d[0].builder.multiply_add
    even, odd = fma(d[2], -4, d[4]), fma(d[1], -4, d[3])
    outer, inner = d[4] - d[2], d[3] - d[1]
    first, last = fma(d[0] - d[2], 4, outer), fma(inner, -4, d[5] - d[3])
    return [first, even + odd, even - odd, fma(inner, 2, outer), fma(inner, -2, outer), last]


def _output_4(m: Sequence[Lanes]) -> list[Lanes]:
    fma = m[0].builder.multiply_add
    near_sum, near_gap, far_sum, far_gap = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [
        m[0] + near_sum + far_sum,
        fma(far_gap, 2, near_gap),
        fma(far_sum, 4, near_sum),
        fma(far_gap, 8, near_gap + m[5]),
    ]


@dataclass(frozen=True)
class _Method:
    """The algorithm for a few outputs of a 3-tap filter along one axis."""

    weights: tuple[tuple[float, ...], ...]
    input: Transform
    output: Transform
    operations: int
    """In the input's transform; the output's has about as many."""


# By the number of outputs. The interpolation points are 0, 1, -1, then 2 and -2, and infinity.
_METHODS = {
    2: _Method(((1, 0, 0), (1 / 2, 1 / 2, 1 / 2), (1 / 2, -1 / 2, 1 / 2), (0, 0, 1)), _input_2, _output_2, 4),
    4: _Method(
        (
            (1 / 4, 0, 0),
            (-1 / 6, -1 / 6, -1 / 6),
            (-1 / 6, 1 / 6, -1 / 6),
            (1 / 24, 1 / 12, 1 / 6),
            (1 / 24, -1 / 12, 1 / 6),
            (0, 0, 1),
        ),
        _input_4,
        _output_4,
        12,
    ),
}


def _both_axes(down: Transform, across: Transform, rows: Sequence[Sequence[Lanes]]) -> Iterator[list[Lanes]]:
    columns = [down(column) for column in zip(*rows, strict=True)]
    return (across(row) for row in zip(*columns, strict=True))


def _tile_pitch(points: int, pitch: int) -> int:
    """An odd number of cache lines between tiles keeps the rows of a product in different sets."""
    line = CACHE_LINE // 4
    return (divide_up(points * pitch, line) | 1) * line


def _blocks(geometry: Geometry, axis: int, outputs: int) -> int:
    """How many blocks cover an axis. A block is one tile, or as many interleaved ones as the dilation."""
    return divide_up((geometry.height, geometry.width)[axis], outputs * geometry.dilations[axis])


@planned_once
def plan_winograd(machine: Cpu, geometry: Geometry, threads: int) -> tuple[float, Schedule]:
    """The fastest schedule and its cycles, which are infinite where the method doesn't apply."""
    cache, lanes = costs.private_cache(machine), costs.lanes_of(machine)
    if (
        machine.is_microcontroller
        or (geometry.window, geometry.strides, geometry.groups) != ((3, 3), (1, 1), 1)
        or geometry.op.result.element != F32
        or min(geometry.channels, geometry.columns) < max(8, lanes)
    ):
        return math.inf, {}

    def estimate(down: int, across: int, band: int) -> tuple[float, Schedule]:
        bands = geometry.images * divide_up(_blocks(geometry, 0, down), band)
        tiles = band * _blocks(geometry, 1, across) * math.prod(geometry.dilations)
        points = (down + 2) * (across + 2)
        shares_panels = costs.shares_inner_loop(bands, threads)
        tile = costs.choose_tile(
            machine, tiles, geometry.columns, geometry.channels, 0, 0, threads if shares_panels else 1
        )
        per_vector = (
            _METHODS[down].operations * (across + 2) + _METHODS[across].operations * (down + 2)
        ) / 2 + 1.5 * points
        forward, back = (
            tiles * divide_up(count, lanes) * per_vector for count in (geometry.channels, geometry.columns)
        )
        weights = 4 * points * geometry.channels * geometry.columns
        resident = 4 * tiles * (points * (geometry.channels + tile.vectors * lanes) + down * across * geometry.channels)
        cycles = points * tile.cycles
        if resident + weights > 0.8 * cache or bands <= threads:
            cycles = costs.overlapped(cycles, weights)
        cycles += forward * costs.repeated_staging(bands, threads) + back
        cycles *= costs.crowding(machine, resident) * overlap_penalty(geometry, _blocks(geometry, 0, down), band)
        schedule = {"outputs": [down, across], "band": band, "tile": [tile.rows, tile.vectors]}
        return cycles * bands * (1 if shares_panels else costs.imbalance(bands, threads)), schedule

    choices = (
        estimate(down, across, band)
        for down, across in ((4, 4), (2, 4), (2, 2))
        for band in costs.band_sizes(_blocks(geometry, 0, down))
    )
    return costs.cheapest(choices)


class Winograd(HostGenerator[Schedule]):
    name = "winograd"
    schedule = Choices
    anchors = (nn.Conv,)

    def accepts(self, op: Op) -> bool:
        return self.host.winograd and Direct(self.host, self.threads).accepts(op)

    def lane_axis(self, op: Op) -> int:
        return 1

    def cycles(self, op: Op, group: nn.Fused | None = None) -> float:
        return plan_winograd(self.machine, geometry_of(op), self.threads_for(group))[0]

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> Schedule:
        (op,) = anchors
        _, schedule = plan_winograd(self.machine, geometry_of(op), self.threads_for(draft.group))
        weights, panel = draft.constant(op.operands[1]), schedule["tile"][1] * costs.lanes_of(self.machine)
        assert weights is not None
        columns, channels = weights.shape[:2]
        transform = np.kron(*(_METHODS[outputs].weights for outputs in schedule["outputs"])).astype(np.float32)
        points = len(transform)
        # Packing before the transform moves a quarter of the bytes.
        taps = nn.Unpack.pack(weights, (columns, channels, 9), (panel, 1, 1), (0, 4, 5, 2, 3, 1))
        packed = draft.allocate((divide_up(columns, panel), points, channels * panel), taps.dtype)
        # In pieces that stay in the cache, and that are too small for a BLAS to wake its threads for.
        piece = panel * math.gcd(channels, 16)
        taps, pieces = (each.reshape(len(packed), -1, channels * panel // piece, piece) for each in (taps, packed))
        np.matmul(transform, taps.swapaxes(1, 2), out=pieces.swapaxes(1, 2))

        def restore(build: Builder, stored: Value) -> Value:
            view, tiles, order = (points, channels, columns), (1, 1, panel), (4, 0, 1, 2, 3, 5)
            shape = (points, channels * columns)
            transformed = build(nn.Unpack, stored, shape=shape, view=view, tiles=tiles, permutation=order)
            plain = build(nn.MatMul, nn.constant(build, _left_inverse(schedule["outputs"]), F32), transformed)
            return build(
                nn.Transpose, build(nn.Reshape, plain, shape=(3, 3, channels, columns)), permutation=(3, 2, 0, 1)
            )

        draft.replace_operand(op, 1, packed, restore)
        return Choices(schedule)

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        _Emission(k, geometry_of(anchors[0]), schedule).run()


def _left_inverse(outputs: Sequence[int]) -> Array:
    return np.kron(*(np.linalg.pinv(_METHODS[count].weights) for count in outputs))


class _Emission:
    def __init__(self, k: HostKernel, geometry: Geometry, schedule: Schedule) -> None:
        self.k, self.geometry, self.band = k, geometry, schedule["band"]
        self.down, self.across = schedule["outputs"]
        self.tile_rows, self.panel_width = schedule["tile"][0], schedule["tile"][1] * k.native_width()
        self.blocks_down, blocks_across = _blocks(geometry, 0, self.down), _blocks(geometry, 1, self.across)
        self.block_rows = self.down * geometry.dilations[0]
        self.tiles_down, self.tiles_across = self.band * geometry.dilations[0], blocks_across * geometry.dilations[1]
        self.tiles, self.points = self.tiles_down * self.tiles_across, (self.down + 2) * (self.across + 2)
        whole = replace(geometry, height=self.blocks_down * self.block_rows, width=self.tiles_across * self.across)
        self.input = Band(k, whole, self.band * self.block_rows, geometry.channels)
        self.transformed = self._by_tile(spread_pitch(geometry.channels, k.native_width()))
        self.products = self._by_tile(self.panel_width)

    def _by_tile(self, pitch: int) -> Strided:
        """Scratch space by tile, point and channel."""
        tile_pitch = _tile_pitch(self.points, pitch)
        return Strided(self.k.scratch(self.tiles * tile_pitch), ZERO, (tile_pitch, pitch, 1))

    def run(self) -> None:
        k, columns, width = self.k, self.geometry.columns, self.panel_width
        bands = divide_up(self.blocks_down, self.band)
        with k.tasks(self.geometry.images * bands, divide_up(columns, width)) as (task, panels):
            image, number = divmod(task, bands)
            first_row = band_start(k, number, self.band, self.blocks_down) * self.block_rows
            first_input_row = self.input.first_row(first_row)
            with k.staging():
                self.input.copy_in(image, first_input_row)
                view = self.input.windows(first_row, first_input_row)
                with k.loop(self.tiles_down) as y, k.loop(self.tiles_across) as x:
                    k.in_pieces(self.geometry.channels, k.native_width(), partial(self._transform_input, view, y, x))
            with panels() as panel:
                k.piece(panel, columns, width, partial(self._panel, image, first_row, panel))

    def _corner(self, y: Index, x: Index) -> list[Index]:
        """The row and column in the band of a tile's first output."""
        axes = zip((y, x), (self.down, self.across), self.geometry.dilations, strict=True)
        return [tile // dilation * (outputs * dilation) + tile % dilation for tile, outputs, dilation in axes]

    def _transform_input(self, view: Strided, y: Index, x: Index, start: Index, width: int) -> None:
        with self.k.lanes(width) as lane:
            corner = view.address((*self._corner(y, x), start + lane))
            row_stride, column_stride = map(operator.mul, view.strides, self.geometry.dilations)
            rows = [
                [
                    view.memory.load(corner + row * row_stride + column * column_stride)
                    for column in range(self.across + 2)
                ]
                for row in range(self.down + 2)
            ]
            values = itertools.chain.from_iterable(
                _both_axes(_METHODS[self.down].input, _METHODS[self.across].input, rows)
            )
            first = self.transformed.address((y * self.tiles_across + x, ZERO, start + lane))
            for point, value in enumerate(values):
                self.transformed.memory.store(first + point * self.transformed.strides[1], value)

    def _panel(self, image: Index, first_row: Index, panel: Index, first: Index, columns: int) -> None:
        k, geometry, lanes = self.k, self.geometry, self.k.native_width()
        size = geometry.channels * self.panel_width
        with k.loop(self.points) as point:
            if k.threads > 1:
                self._prefetch_results(image, first_row, first, columns, point)
            left = Left(self.transformed.memory, lambda tile: self.transformed.address((tile, point, ZERO)), self.tiles)
            weights = k.memory_of(geometry.op.operands[1])
            right = Right(weights, (panel * self.points + point) * size, round_up(columns, lanes), ahead=size)

            def keep(tile: Index, column: Index, sums: Lanes) -> None:
                self.products.store((tile, point, column), sums)

            multiply(k, left, right, [Step(geometry.channels, 1, self.panel_width)], self.tile_rows, Sink(keep))
        with k.loop(self.tiles_down) as y, k.loop(self.tiles_across) as x:
            k.in_pieces(columns, lanes, partial(self._transform_output, image, first_row, first, y, x))

    def _prefetch_results(self, image: Index, first_row: Index, first: Index, columns: int, point: Index) -> None:
        """Another core may hold the result's lines. The product for each point asks for its share of them."""
        k, geometry = self.k, self.geometry
        share = divide_up(self.band * self.block_rows * geometry.width, self.points)
        with k.loop(share) as number:
            y, x = divmod(point * share + number, geometry.width)
            y = k.clamp(first_row + y, 0, geometry.height - 1)
            for column in range(0, columns, CACHE_LINE // 4):
                k.prefetch_result(geometry.op.result, geometry.result_position(image, y, x, first + column))

    def _transform_output(
        self, image: Index, first_row: Index, first: Index, y: Index, x: Index, start: Index, width: int
    ) -> None:
        k, geometry, op = self.k, self.geometry, self.geometry.op
        assert isinstance(op, nn.Conv)
        top, left = self._corner(y, x)
        with k.lanes(width) as lane:
            channel, side = first + start + lane, self.across + 2
            corner = self.products.address((y * self.tiles_across + x, ZERO, start + lane))
            values = [self.products.memory.load(corner + point * self.panel_width) for point in range(self.points)]
            if op.bias:
                # This point adds to every output with weight 1.
                values[side + 1] += k.read(op.bias, (channel,))
            rows = [values[at : at + side] for at in range(0, self.points, side)]

            def finish_row(row: Index, outputs: Sequence[Lanes]) -> None:
                for offset, value in enumerate(outputs):
                    position = geometry.result_position(image, row, left + offset * geometry.dilations[1], channel)
                    k.if_below(position[3], geometry.width, partial(k.finish, op.y, position, value))

            for offset, outputs in enumerate(
                _both_axes(_METHODS[self.down].output, _METHODS[self.across].output, rows)
            ):
                row = first_row + top + offset * geometry.dilations[0]
                k.if_below(row, geometry.height, partial(finish_row, row, outputs))

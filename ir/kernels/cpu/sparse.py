"""A convolution or matmul that skips the zeros of its input. After a ReLU, over half of the elements are zero.

The input is staged in blocks of channels, each with a mask of its non-zero elements. A tile skips the channels that
are zero in all its pixels, so it is short and wide, and the weights of one block must stay in the first cache.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial

from ir.core.index import ZERO, Index, unflatten
from ir.core.kernel import Lanes, Movement
from ir.core.operation import Op, Value
from ir.core.types import F32, I64
from ir.dialects import nn
from ir.kernels.builder.memory import Strided
from ir.kernels.cpu import costs
from ir.kernels.cpu.band import band_start, overlap_penalty
from ir.kernels.cpu.direct import Direct
from ir.kernels.cpu.gemm import Left, Part, Right, Step, multiply
from ir.kernels.cpu.generator import Choices, HostGenerator
from ir.kernels.cpu.geometry import Geometry, geometry_of, planned_once
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.product import bias_reader, result_sink
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.support.lazy import np
from ir.support.rounding import divide_up
from ir.target.host import Cpu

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


def may_skip_zeros(op: Op) -> bool:
    """Whether `op`, still in the graph, multiplies a rectified tensor by weights that give 0 for 0."""
    weights = op.operands[1].constant
    return weights is not None and _is_rectified(op.operands[0]) and bool(np.isfinite(weights).all())


def _is_rectified(value: Value) -> bool:
    while isinstance(value.producer, Movement):
        value = value.producer.operands[0]
    op = value.producer
    if isinstance(op, nn.Concat):
        return all(map(_is_rectified, op.parts))
    return isinstance(op, nn.Relu) or (isinstance(op, nn.Clamp) and op.low == 0)


def _block_size(channels: int, lanes: int) -> int:
    return divide_up(divide_up(channels, lanes), divide_up(channels, _MASK_BITS)) * lanes


def _grid(geometry: Geometry, band: int) -> list[int]:
    """Rows and columns of the input that are staged for a band. A window of one tap stages only what it reads."""
    outputs = enumerate((band, geometry.width))
    return [count if geometry.window[axis] == 1 else geometry.span(axis, count) for axis, count in outputs]


def _tile(machine: Cpu, geometry: Geometry, panel_multiple: int) -> costs.Tile:
    """The fastest register tile, with its cycles for one pixel."""
    lanes = costs.lanes_of(machine)
    all_vectors, block = divide_up(geometry.columns, lanes), _block_size(geometry.channels, lanes)
    steps = math.prod(geometry.window) * divide_up(geometry.channels, block)
    distance = min(max(geometry.strides), max(geometry.window))

    def panel_cycles(rows: int, vectors: int) -> float:
        density = min(1, _DENSITY + _DIFFERENCE * distance * math.log2(rows))
        turn = costs.issue_cycles(machine, rows * vectors, _LOAD_COST * (rows + vectors), _MASK_INSTRUCTIONS)
        return geometry.depth * density * turn + steps * (_MISPREDICTION + 1.5 * rows * vectors) if vectors else 0

    def tile(rows: int, vectors: int) -> costs.Tile:
        whole, rest = divmod(all_vectors, vectors)
        cycles = (whole * panel_cycles(rows, vectors) + panel_cycles(rows, rest)) / rows
        uneven = costs.imbalance(whole + (rest > 0), panel_multiple)
        return costs.Tile(rows, vectors, cycles * uneven * (1.02 if rest else 1))

    widest = min(all_vectors, 3 * machine.l1_bytes // 4 // (block * machine.vector_bytes))
    shapes = itertools.product(range(1, 5), range(1, widest + 1))
    tiles = (tile(*shape) for shape in shapes if math.prod(shape) + min(shape) < machine.registers)
    return min(tiles, key=lambda tile: tile.cycles)


@planned_once
def plan_sparse(machine: Cpu, geometry: Geometry, threads: int) -> tuple[float, Schedule]:
    """The fastest schedule and its cycles, which are infinite where the method doesn't apply."""
    suits = machine.has_fma and not machine.is_microcontroller
    if not suits or geometry.groups > 1 or not (geometry.flat or isinstance(geometry.op, nn.Conv)):
        return math.inf, {}
    tiles = {sharers: _tile(machine, geometry, sharers) for sharers in {1, threads}}
    weight_bytes = 4 * geometry.depth * geometry.columns

    def estimate(band: int) -> tuple[float, Schedule]:
        bands, pixels = geometry.images * divide_up(geometry.height, band), band * geometry.width
        sharers = threads if costs.shares_inner_loop(bands, threads) else 1
        tile, input_bytes = tiles[sharers], 4 * math.prod(_grid(geometry, band)) * geometry.channels
        cycles = (pixels + -pixels % tile.rows / 2) * tile.cycles + weight_bytes / costs.L2_BANDWIDTH
        if weight_bytes + input_bytes > 0.6 * costs.private_cache(machine) or bands <= threads:
            cycles = costs.overlapped(cycles, weight_bytes)
        cycles *= costs.crowding(machine, 0.7 * input_bytes + 2 * pixels * tile.vectors * machine.vector_bytes)
        cycles += _STAGING_CYCLES * input_bytes / machine.vector_bytes * costs.repeated_staging(bands, threads)
        cycles *= overlap_penalty(geometry, geometry.height, band)
        schedule = {"band": band, "tile": [min(pixels, tile.rows), tile.vectors]}
        return _CAUTION * cycles * bands * costs.imbalance(bands * sharers, threads), schedule

    return costs.cheapest(map(estimate, costs.band_sizes(geometry.height)))


class Sparse(HostGenerator[Schedule]):
    name = "sparse"
    schedule = Choices
    anchors = (nn.MatMul, nn.Conv)

    def accepts(self, op: Op) -> bool:
        return self.host.skip_zeros and Direct(self.host, self.threads).accepts(op) and may_skip_zeros(op)

    def lane_axis(self, op: Op) -> int:
        return 1

    def cycles(self, op: Op, group: nn.Fused | None = None) -> float:
        return plan_sparse(self.machine, geometry_of(op), self.threads_for(group))[0]

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> Schedule:
        (op,) = anchors
        geometry, lanes = geometry_of(op), costs.lanes_of(self.machine)
        _, schedule = plan_sparse(self.machine, geometry, self.threads_for(draft.group))
        weights = draft.constant(op.operands[1])
        assert weights is not None
        panel, block = schedule["tile"][1] * lanes, _block_size(geometry.channels, lanes)
        if isinstance(op, nn.MatMul):
            draft.pack(op, 1, weights, (geometry.depth, geometry.columns), (block, panel), (2, 0, 1, 3))
        else:
            view = (geometry.columns, geometry.channels, math.prod(geometry.window))
            draft.pack(op, 1, weights, view, (panel, block, 1), (0, 2, 4, 5, 3, 1))
        return Choices(schedule)

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        _Emission(k, geometry_of(anchors[0]), schedule).run()


class _Emission:
    def __init__(self, k: HostKernel, geometry: Geometry, schedule: Schedule) -> None:
        self.k, self.geometry, self.band = k, geometry, schedule["band"]
        self.tile_rows, self.panel_width = schedule["tile"][0], schedule["tile"][1] * k.native_width()
        self.block = _block_size(geometry.channels, k.native_width())
        self.blocks = divide_up(geometry.channels, self.block)
        self.grid = _grid(geometry, self.band)
        self.inputs = k.scratch(self.blocks * math.prod(self.grid) * self.block)
        """By block, row, column and channel."""
        self.masks = k.scratch(self.blocks * math.prod(self.grid), I64)
        self.sums = None
        if geometry.depth > self.block or geometry.window != (1, 1):
            self.sums = Strided(k.scratch(self.band * geometry.width * self.panel_width), ZERO, (self.panel_width, 1))

    def _slot(self, block: Index, row: Index, column: Index) -> Index:
        return ((block * self.grid[0] + row) * self.grid[1] + column).recombined()

    def run(self) -> None:
        k, geometry, width = self.k, self.geometry, self.panel_width
        bands, panels = divide_up(geometry.height, self.band), divide_up(geometry.columns, width)
        with k.tasks(geometry.images * bands, panels) as (task, shared):
            image, number = divmod(task, bands)
            first_row = band_start(k, number, self.band, geometry.height)
            with k.staging(), k.loop(self.grid[0]) as row, k.loop(self.grid[1]) as column:
                self._stage(image, first_row, row, column)
            with shared() as panel:
                k.piece(panel, geometry.columns, width, partial(self._panel, image, first_row, panel))

    def _stage(self, image: Index, first_row: Index, row: Index, column: Index) -> None:
        """Copy one pixel of the input, computing whatever was fused before it."""
        k, geometry, lanes = self.k, self.geometry, self.k.native_width()
        y, x = (
            corner * stride - pad + at * (stride if window == 1 else 1)
            for corner, at, stride, pad, window in zip(
                (first_row, ZERO), (row, column), geometry.strides, geometry.pads, geometry.window, strict=True
            )
        )

        def block(first: Index, channels: int) -> None:
            slot = self._slot(first // self.block, row, column)

            def vector(start: Index, width: int) -> Lanes:
                with k.lanes(width) as lane:
                    position = geometry.input_position(image, y, x, first + start + lane)
                    values = k.widened(k.cast(k.read(geometry.op.operands[0], position), F32), width)
                    self.inputs.store(slot * self.block + start + lane, values)
                return k.lane_bits(k.compare("ne", values, 0))

            def copy() -> Lanes:
                mask = k.constant(0, I64)
                for start in range(0, channels, lanes):
                    mask |= vector(Index(start), min(lanes, channels - start)) << start
                return mask

            if geometry.is_padded:
                # An empty mask is not enough: another pixel of the tile may need these channels.
                with k.lanes(lanes) as lane:
                    for start in range(0, channels, lanes):
                        self.inputs.store(slot * self.block + start + lane, k.constant(0, F32))
            self.masks.store(slot, k.inside((y, x), geometry.in_size, copy, k.constant(0, I64)))

        k.in_pieces(geometry.channels, self.block, block)

    def _panel(self, image: Index, first_row: Index, panel: Index, first: Index, columns: int) -> None:
        k, geometry, op = self.k, self.geometry, self.geometry.op
        size, taps = self.block * self.panel_width, math.prod(geometry.window)

        with k.loop(self.blocks * taps) as step:
            block, *tap = unflatten(step, (self.blocks, *geometry.window))

            def row_address(pixel: Index) -> Index:
                y, x = (
                    at
                    if geometry.window[axis] == 1
                    else at * geometry.strides[axis] + tap[axis] * geometry.dilations[axis]
                    for axis, at in enumerate(divmod(pixel, geometry.width))
                )
                return self._slot(block, y, x) * self.block

            left = Left(self.inputs, row_address, self.band * geometry.width, masks=self.masks)
            right = Right(k.memory_of(op.operands[1]), (panel * self.blocks * taps + step) * size, columns, ahead=size)
            part = Part(step, self.blocks * taps, self.sums) if self.sums else None
            steps = [Step(self.block, 1, self.panel_width)]
            multiply(
                k,
                left,
                right,
                steps,
                self.tile_rows,
                result_sink(k, geometry, image, first_row, first),
                bias_reader(k, op, first),
                part,
            )

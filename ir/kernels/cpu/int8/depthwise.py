"""Integer depthwise convolutions: a strip of channels at a time, with a channel in each lane."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.operation import Op
from ir.core.types import F32, I32, Type
from ir.dialects import nn
from ir.kernels.builder.memory import Memory
from ir.kernels.cpu.costs import lanes_of
from ir.kernels.cpu.generator import Choices, HostGenerator
from ir.kernels.cpu.geometry import Geometry, Pair
from ir.kernels.cpu.int8.layer import Finish, Layer, is_integer_layer
from ir.kernels.cpu.int8.patch import Patch, choose_block, count_blocks, for_block, for_tiles
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.support.lazy import np
from ir.support.rounding import divide_up
from ir.target.host import Cpu

_EXACT_IN_F32 = 1 << 24
_UNROLLED_TAPS = 9
_MICROCONTROLLER_STRIP = 16


def _choose_tile(machine: Cpu, g: Geometry) -> Pair:
    """Each pixel is one long chain of dependent instructions, so a core needs many at a time to stay busy."""
    if machine.is_microcontroller:
        return 1, divide_up(g.width, divide_up(g.width, 4))
    most = min(12, machine.registers - 6)

    def cost(tile: Pair) -> float:
        count = divide_up(g.height, tile[0]) * divide_up(g.width, tile[1])
        copies = (1 + (g.height % tile[0] > 0)) * (1 + (g.width % tile[1] > 0))
        return (count * (4 + 0.1 * g.span(0, tile[0]) * g.span(1, tile[1])) + g.height * g.width) * (1 + copies / 40)

    widths = range(1, min(g.width, most) + 1)
    return min(((rows, width) for width in widths for rows in range(1, min(g.height, most // width) + 1)), key=cost)


class IntegerDepthwise(HostGenerator[Schedule]):
    name = "integer_depthwise"
    schedule = Choices
    anchors = (nn.Conv,)

    def accepts(self, op: Op) -> bool:
        return isinstance(op, nn.Conv) and op.groups == op.x.shape[1] > 1 and is_integer_layer(op)

    def lane_axis(self, op: Op) -> int:
        return 1

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> Schedule:
        layer, machine = Layer(anchors[0]), self.machine
        g, weights = layer.geometry, layer.weights(draft)
        channels, taps = g.groups * g.columns, math.prod(g.window)
        widest = _MICROCONTROLLER_STRIP if machine.is_microcontroller else lanes_of(machine)
        strip, tile = min(widest, 1 << (channels - 1).bit_length()), _choose_tile(machine, g)
        layer.pack_weights(draft, weights, (channels, taps), (min(strip, lanes_of(machine)), 1), (0, 2, 3, 1))
        starts = layer.fold_zero_point(draft, weights, layer.x.element).astype(np.int64)
        # A fused multiply-add is faster than any integer instruction that keeps lanes apart, and here as exact.
        greatest = 255 * abs(weights.astype(np.int64)).reshape(channels, taps).sum(1).max()
        in_floats = bool(not machine.is_microcontroller and greatest < _EXACT_IN_F32)
        parts = 1 if channels >= self.threads_for(draft.group) * strip else self.threads_for(draft.group)
        block = choose_block(machine, g, tile, strip * (4 if in_floats else 1), layer.patch_budget(machine), parts)
        return Choices(
            {
                "in_floats": in_floats,
                "starts_from_bias": bool(not in_floats or greatest + abs(starts).max() < _EXACT_IN_F32),
                "strip": strip,
                "tile": list(tile),
                "block": list(block),
                "only_shrinks": layer.only_shrinks(draft),
            }
        )

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        _Depthwise(k, Layer(anchors[0]), schedule).emit()


class _Depthwise:
    def __init__(self, k: HostKernel, layer: Layer, schedule: Schedule) -> None:
        self.k = k
        self.layer = layer
        self.sum_type: Type = F32 if schedule["in_floats"] else I32
        self.starts_from_bias: bool = schedule["starts_from_bias"]
        self.strip: int = schedule["strip"]
        self.lanes = min(self.strip, lanes_of(k.machine))
        self.tile: Pair = tuple(schedule["tile"])
        self.block: Pair = tuple(schedule["block"])
        self.patch = Patch(k, layer, self.block, self.strip, F32 if schedule["in_floats"] else layer.x.element)
        self.weights = k.memory_of(layer.op.operands[1])
        self.finish = Finish(k, layer, schedule["only_shrinks"])

    def emit(self) -> None:
        k, g = self.k, self.layer.geometry
        channels, blocks = g.groups * g.columns, count_blocks(g, self.block)
        whole, rest = divmod(channels, self.strip)
        with k.tasks(g.images * blocks, divide_up(channels, self.strip)) as (task, strips):
            image, number = divmod(task, blocks)

            def block(y: Index, x: Index, size: Pair) -> None:
                def run(first: Index, count: int) -> None:
                    self.patch.fill(image, y, x, size, first, count, repeat=g.columns, pads=not pads_first)
                    k.in_pieces(count, self.lanes, partial(self.convolve, (image, y, x), size, first))

                # Every strip has its padding in the same places.
                if pads_first := whole > 1 and g.is_padded:
                    with k.staging():
                        self.patch.fill(image, y, x, size, Index(), self.strip, copies=False)
                with strips() as strip:
                    first = strip * self.strip
                    k.if_below(strip, whole, partial(run, first, self.strip), partial(run, first, rest))

            for_block(k, g, self.block, number, block)

    def convolve(self, corner: Sequence[Index], size: Pair, strip: Index, offset: Index, count: int) -> None:
        """`count` channels from `offset` in the strip, for each pixel of the block at `corner`."""
        k, (rows, columns), (image, top, left) = self.k, self.layer.geometry.window, corner
        is_unrolled = rows * columns <= _UNROLLED_TAPS
        with k.lanes(count) as lane:
            channel = strip + offset + lane

            def load(memory: Memory, address: Index) -> Lanes:
                found: Lanes | None = k.recall((memory, address))
                if found is None:
                    found = memory.load(address)
                    found = found if found.type == F32 else k.cast(k.cast(found, I32), self.sum_type)
                    k.remember((memory, address), found)
                return found

            def weight(row: Index | int, column: int) -> Lanes:
                return load(
                    self.weights, (strip + offset) * (rows * columns) + lane + (row * columns + column) * self.lanes
                )

            def add_row(pixels: Sequence[tuple[Index, Index]], row: Index, sums: Sequence[Lanes]) -> list[Lanes]:
                totals = list(sums)
                for column in range(columns):
                    for at, (y, x) in enumerate(pixels):
                        value = load(self.patch.memory, self.patch.address(y, x, (row, column)) + offset + lane)
                        totals[at] = k.multiply_add(value, weight(row, column), totals[at])
                return totals

            def add_window(pixels: Sequence[tuple[Index, Index]], sums: Sequence[Lanes]) -> list[Lanes]:
                """In the order of the inputs, so that each needs a register only briefly."""
                totals, taps = list(sums), list(itertools.product(range(rows), range(columns)))
                uses = [(self.patch.address(*pixel, tap), at, tap) for at, pixel in enumerate(pixels) for tap in taps]
                for address, at, tap in sorted(uses, key=lambda use: use[0].constant):
                    value = load(self.patch.memory, address + offset + lane)
                    totals[at] = k.multiply_add(value, weight(*tap), totals[at])
                return totals

            def tile(pixels: list[tuple[Index, Index]]) -> None:
                sums: Sequence[Lanes] = [initial] * len(pixels)
                if is_unrolled:
                    sums = add_window(pixels, sums)
                else:
                    sums = k.fold([rows], sums, lambda at, totals: add_row(pixels, at[0], totals))
                for (y, x), total in zip(pixels, sums, strict=True):
                    position = self.layer.result_position(image, top + y, left + x, channel)
                    self.finish.store(
                        position, k.cast(total, I32) if self.starts_from_bias else k.cast(total, I32) + start
                    )

            start = self.finish.starts.load(channel)
            initial = k.cast(start, self.sum_type) if self.starts_from_bias else k.constant(0, F32)
            self.finish.prepare(channel)
            for tap in range(rows * columns if is_unrolled and not k.machine.is_microcontroller else 0):
                weight(*divmod(tap, columns))
            for_tiles(k, size, self.tile, tile)

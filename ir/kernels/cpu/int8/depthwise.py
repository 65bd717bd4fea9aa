"""Integer depthwise convolutions: a strip of channels at a time, with a channel in each lane."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.operation import Op
from ir.core.types import F32, I32, Type
from ir.dialects import nn
from ir.kernels.cpu.costs import divide_up, lanes_of
from ir.kernels.cpu.generator import Draft, Generator, Schedule
from ir.kernels.cpu.geometry import Pair
from ir.kernels.cpu.int8.layer import Finish, Layer, is_integer_layer
from ir.kernels.cpu.int8.patch import Patch, choose_block, count_blocks, for_block, for_tiles
from ir.kernels.cpu.kernel import Kernel
from ir.kernels.cpu.memory import Memory
from ir.support.lazy import np
from ir.target.host import Machine

_EXACT_IN_F32 = 1 << 24
_UNROLLED_TAPS = 9
_MICROCONTROLLER_STRIP = 16


class IntegerDepthwise(Generator):
    name = "integer_depthwise"
    anchors = (nn.Conv,)

    def accepts(self, op: Op, machine: Machine) -> bool:
        return isinstance(op, nn.Conv) and op.groups == op.x.shape[1] > 1 and is_integer_layer(op)

    def lane_axis(self, op: Op) -> int:
        return 1

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> Schedule:
        layer, machine = Layer(anchors[0]), draft.machine
        g, weights = layer.geometry, layer.weights(draft)
        channels, taps = g.groups * g.columns, math.prod(g.window)
        # A fused multiply-add is faster than any integer instruction that keeps lanes apart, and here as exact.
        greatest = 255 * abs(weights.astype(np.int32)).reshape(channels, taps).sum(1).max()
        in_floats = bool(not machine.is_microcontroller and greatest < _EXACT_IN_F32)
        widest = _MICROCONTROLLER_STRIP if machine.is_microcontroller else lanes_of(machine)
        strip = min(widest, 1 << (channels - 1).bit_length())
        columns = divide_up(
            g.width, divide_up(g.width, 4 if machine.registers < 32 or strip > lanes_of(machine) else 6)
        )
        parts = 1 if channels >= draft.threads * strip else draft.threads
        block = choose_block(machine, g, (1, columns), strip * (4 if in_floats else 1), machine.l1_bytes // 2, parts)
        layer.pack_weights(draft, weights, (channels, taps), (min(strip, lanes_of(machine)), 1), (0, 2, 3, 1))
        layer.fold_zero_point(draft, weights, layer.x.element)
        return {
            "in_floats": in_floats,
            "strip": strip,
            "tile": [1, columns],
            "block": list(block),
            "only_shrinks": layer.only_shrinks(draft),
        }

    def emit(self, k: Kernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        _Depthwise(k, Layer(anchors[0]), schedule).emit()


class _Depthwise:
    def __init__(self, k: Kernel, layer: Layer, schedule: Schedule) -> None:
        self.k = k
        self.layer = layer
        self.sum_type: Type = F32 if schedule["in_floats"] else I32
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
        with k.tasks(g.images * blocks, divide_up(channels, self.strip)) as (task, strips), strips() as strip:
            image, number = divmod(task, blocks)

            def block(count: int, y: Index, x: Index, size: Pair) -> None:
                self.patch.fill(image, y, x, size, strip * self.strip, count, repeat=g.columns)
                k.in_pieces(count, self.lanes, partial(self.convolve, (image, y, x), size, strip * self.strip))

            def run(count: int) -> None:
                for_block(k, g, self.block, number, partial(block, count))

            k.if_below(strip, whole, partial(run, self.strip), partial(run, rest))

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

            def tile(pixels: list[tuple[Index, Index]]) -> None:
                sums: Sequence[Lanes] = [k.constant(0, F32) if self.sum_type == F32 else start] * len(pixels)
                if is_unrolled:
                    for row in range(rows):
                        sums = add_row(pixels, Index(row), sums)
                else:
                    sums = k.fold([rows], sums, lambda at, totals: add_row(pixels, at[0], totals))
                for (y, x), total in zip(pixels, sums, strict=True):
                    position = self.layer.result_position(image, top + y, left + x, channel)
                    self.finish.store(position, k.cast(total, I32) + start if self.sum_type == F32 else total)

            start = self.finish.starts.load(channel)
            self.finish.prepare(channel)
            for tap in range(rows * columns if is_unrolled and not k.machine.is_microcontroller else 0):
                weight(*divmod(tap, columns))
            for_tiles(k, size, self.tile, tile)

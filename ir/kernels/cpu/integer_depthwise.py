"""Integer depthwise convolutions in little memory: a strip of channels at a time, with a channel in each lane.

It is for microcontrollers and tiny layers, and for what `chain` can't sum exactly.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ir.core.index import ZERO, Index
from ir.core.kernel import Lanes
from ir.core.operation import Op
from ir.core.types import F32, I32, Type
from ir.dialects import nn
from ir.kernels.builder.memory import Memory
from ir.kernels.contraction import weights
from ir.kernels.contraction.epilogue import Epilogue, only_shrinks
from ir.kernels.contraction.geometry import Geometry, Pair, geometry_of
from ir.kernels.contraction.layer import has_geometry
from ir.kernels.contraction.nest import Block, Blocks, Panel, Panels, contract, offer_input
from ir.kernels.contraction.patch import Patch, block_within
from ir.kernels.contraction.tile import for_rectangles
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.cpu.stripes import StripeRules, Stripes
from ir.kernels.cpu.windows import integer_sums
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.kernels.microkernels.words import NARROW
from ir.support.lazy import np
from ir.support.rounding import balanced_piece, divide_up
from ir.target.host import Cpu

_UNROLLED_TAPS = 9
_MICROCONTROLLER_STRIP = 16


def _choose_strip(machine: Cpu, g: Geometry) -> int:
    """A microcontroller halves it if a whole image then fits the patch, so that the result can take its place."""
    most = _MICROCONTROLLER_STRIP if machine.is_microcontroller else machine.lanes(I32)
    strip = min(most, 1 << (g.groups * g.columns - 1).bit_length())
    if not machine.is_microcontroller or strip < most or g.in_size != g.out_size or g.columns > 1:
        return strip
    image_bytes = g.staged(0, g.height) * g.staged(1, g.width) * strip * g.x.element.byte_size
    return strip // 2 if image_bytes // 2 <= (g.scratch_budget(machine) or 0) < image_bytes else strip


def _choose_tile(machine: Cpu, g: Geometry) -> Pair:
    """Each pixel is one long chain of dependent instructions, so a core needs many at a time to stay busy."""
    if machine.is_microcontroller:
        return 1, balanced_piece(g.width, 4)
    most = min(12, machine.registers - 6)

    def cost(tile: Pair) -> float:
        count = divide_up(g.height, tile[0]) * divide_up(g.width, tile[1])
        copies = (1 + (g.height % tile[0] > 0)) * (1 + (g.width % tile[1] > 0))
        return (count * (4 + 0.1 * g.span(0, tile[0]) * g.span(1, tile[1])) + g.height * g.width) * (1 + copies / 40)

    widths = range(1, min(g.width, most) + 1)
    return min(((rows, width) for width in widths for rows in range(1, min(g.height, most // width) + 1)), key=cost)


@dataclass(frozen=True)
class DepthwiseSchedule(Schedule):
    strip: int
    """Channels."""
    block: Pair
    tile: Pair
    in_floats: bool
    """A fused multiply-add is faster than any integer instruction that keeps lanes apart, and may be as exact."""
    starts_from_bias: bool
    only_shrinks: bool


class IntegerDepthwise(HostGenerator[DepthwiseSchedule]):
    name = "integer_depthwise"
    anchors = (nn.Conv,)
    schedule = DepthwiseSchedule
    takes_named_sizes = True

    def accepts(self, op: Op) -> bool:
        assert isinstance(op, nn.Conv)
        return (
            op.groups == op.x.shape[1] > 1
            and op.x.element in NARROW
            and op.weights.element in NARROW
            and len(op.window) <= 2
            and has_geometry(op)
        )

    def lane_axis(self, op: Op) -> int:
        return 1

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> DepthwiseSchedule:
        (op,), machine, threads = anchors, self.machine, self.threads_for(draft.group)
        g, plain = geometry_of(op).typical(self.dimensions).turned(), weights.by_column(op)
        channels, taps, lanes = g.groups * g.columns, math.prod(g.window), machine.lanes(I32)
        strip, tile = _choose_strip(machine, g), _choose_tile(machine, g)
        weights.pack(draft, op, plain, (channels, taps), (min(strip, lanes), 1), (0, 2, 3, 1))
        bias = np.asarray(weights.fold_zero_point(draft, op, plain))
        in_floats = not machine.is_microcontroller and weights.sums_are_exact_in_floats(op, plain)
        starts_from_bias = not in_floats or weights.sums_are_exact_in_floats(op, plain, bias)
        block = self._block(g, tile, strip, in_floats, 1 if channels >= threads * strip else threads)
        return DepthwiseSchedule(strip, block, tile, in_floats, starts_from_bias, only_shrinks(op))

    def _block(self, g: Geometry, tile: Pair, strip: int, in_floats: bool, least: int) -> Pair:
        budget, staged = g.scratch_budget(self.machine) or self.machine.l1_bytes // 2, F32 if in_floats else g.x.element
        return block_within(budget, g, tile, strip * staged.byte_size, least)

    def stripe_rules(self, anchors: Sequence[Op], schedule: DepthwiseSchedule) -> StripeRules:
        return StripeRules()

    def for_stripes(self, anchors: Sequence[Op], schedule: DepthwiseSchedule, stripes: Stripes) -> DepthwiseSchedule:
        g = geometry_of(anchors[0]).turned().cut(stripes)
        strip, tile = _choose_strip(self.machine, g), _choose_tile(self.machine, g)
        return replace(schedule, strip=strip, tile=tile, block=self._block(g, tile, strip, schedule.in_floats, 1))

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: DepthwiseSchedule) -> None:
        g = geometry_of(anchors[0]).turned()
        emission, strips = _Emission(k, g, schedule), Panels(1, g.groups * g.columns, schedule.strip)
        blocks = Blocks(g, schedule.block, overlap=False, granule=schedule.tile)
        contract(k, blocks, strips, emission.pad if emission.pads_first else None, emission.multiply)
        if schedule.block == g.out_size:
            offer_input(k, g)


class _Emission:
    def __init__(self, k: HostKernel, g: Geometry, schedule: DepthwiseSchedule) -> None:
        self.k, self.geometry, self.schedule = k, g, schedule
        self.sum_type: Type = F32 if schedule.in_floats else I32
        self.lanes = min(schedule.strip, k.machine.lanes(I32))
        self.patch = Patch(
            k, g, schedule.block, schedule.strip, F32 if schedule.in_floats else g.x.element, schedule.strip
        )
        self.pads_first = g.is_padded and g.groups * g.columns >= 2 * schedule.strip
        """Every strip has its padding in the same places."""
        self.weights = k.memory_of(g.op.operands[1])
        self.epilogue = Epilogue(k, g, schedule.only_shrinks)

    def pad(self, block: Block) -> None:
        self.patch.fill_channels(block, ZERO, self.schedule.strip, copies=False)

    def multiply(self, block: Block, strip: Panel) -> None:
        repeat = self.geometry.columns
        self.patch.fill_channels(block, strip.first, strip.columns, repeat=repeat, pads=not self.pads_first)
        self.k.in_pieces(strip.columns, self.lanes, partial(self._convolve, block, strip.first))

    def _convolve(self, block: Block, strip: Index, offset: Index, count: int) -> None:
        """`count` channels from `offset` in the strip, for each pixel of the block."""
        k, (rows, columns), starts_from_bias = self.k, self.geometry.window, self.schedule.starts_from_bias
        is_unrolled = rows * columns <= _UNROLLED_TAPS
        with k.lanes(count) as lane:
            channel = strip + offset + lane

            def load(memory: Memory, address: Index) -> Lanes:
                def converted() -> Lanes:
                    x = memory.load(address)
                    return x if x.type == F32 else k.cast(k.cast(x, I32), self.sum_type)

                return k.once((memory, address), converted)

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
                    position = self.geometry.result_position(block.image, block.top + y, block.left + x, channel)
                    self.epilogue.store(position, integer_sums(k, total, None if starts_from_bias else bias))

            bias = self.epilogue.bias(channel) or k.constant(0, I32)
            initial = k.cast(bias, self.sum_type) if starts_from_bias else k.constant(0, F32)
            self.epilogue.prepare(channel)
            for tap in range(rows * columns if is_unrolled and not k.machine.is_microcontroller else 0):
                weight(*divmod(tap, columns))
            for_rectangles(k, block.size, self.schedule.tile, tile)

"""The input of a product with coded weights, staged by spans: the terms of a sum that share a scale."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ir.core.index import ZERO, Index, Position
from ir.core.kernel import Lanes
from ir.core.operation import Value
from ir.core.types import F32, I32
from ir.dialects import nn
from ir.kernels.builder.arithmetic import ROUNDER
from ir.kernels.builder.memory import Memory
from ir.kernels.contraction.geometry import Geometry
from ir.kernels.contraction.nest import Block
from ir.kernels.contraction.patch import spread_pitch
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.microkernels.codes import LONGEST_RUN, WORD_BITS, CodeMicrokernel
from ir.support.rounding import divide_up, round_up


@dataclass(frozen=True)
class Spans:
    """How the blocks of `weights` cut each sum. A span is padded to whole words of codes, and those make up runs."""

    weights: nn.DequantizeBlocks

    @property
    def count(self) -> int:
        return self.weights.scales.shape[-1]

    @property
    def words(self) -> int:
        return divide_up(self.weights.block * self.weights.bits, WORD_BITS)

    @property
    def length(self) -> int:
        """With its padding."""
        return self.words * WORD_BITS // self.weights.bits

    @property
    def run_length(self) -> int:
        return math.gcd(self.length, LONGEST_RUN)

    @property
    def runs(self) -> int:
        return self.length // self.run_length


class SpanPatch:
    """Each row of a block, in the microkernel's type and order. Integers have a scale and a sum for each span."""

    def __init__(
        self, k: HostKernel, geometry: Geometry, microkernel: CodeMicrokernel, spans: Spans, rows: int, x: Value
    ) -> None:
        """`x` is the input before any rounding."""
        self.k, self._geometry, self._microkernel, self._spans, self._x = k, geometry, microkernel, spans, x
        vector = k.machine.lanes(microkernel.staged)
        self.pitch = spread_pitch(round_up(spans.count * spans.length, vector), k.machine, microkernel.staged)
        self.memory = k.scratch(rows * self.pitch + vector, microkernel.staged)  # A step may load a whole vector.
        self._floats = None if x is geometry.x else k.scratch(spans.count * spans.length)
        if microkernel.is_integer:
            self.scales = k.scratch(rows * spans.count)
            self.sums = k.scratch(rows * spans.count, F32 if spans.weights.zero_points else I32)
            """Where all the weights have one zero point, each sum is already multiplied by the negative of that."""

    def fill(self, block: Block) -> None:
        k, g = self.k, self._geometry
        with k.loop(block.size[1]) as row:

            def read(channel: Index) -> Lanes:
                return k.cast(k.read(self._x, g.input_position(block.image, ZERO, block.left + row, channel)), F32)

            if self._floats is None:
                return self._copy(read, self.memory, row * self.pitch)
            self._copy(read, self._floats, ZERO)
            with k.loop(self._spans.count) as span:
                self._round(self._floats, row, span)

    def _copy(self, read: Callable[[Index], Lanes], to: Memory, start: Index) -> None:
        k, block, length = self.k, self._spans.weights.block, self._spans.length

        def write(first: Index, value_at: Callable[[Index], Lanes], offset: Index, width: int) -> None:
            with k.lanes(width) as lane:
                to.store(first + offset + lane, value_at(offset + lane))

        def copy_span(channel: Index, count: int) -> None:
            first = start + channel // block * length
            k.in_pieces(count, k.native_width(), partial(write, first, lambda at: read(channel + at)))
            k.in_pieces(length - count, k.native_width(), partial(write, first + count, lambda _: k.constant(0, F32)))

        k.in_pieces(self._geometry.channels, block, copy_span)

    def _round(self, floats: Memory, row: Index, span: Index) -> None:
        """As `nn.round_blocks` does."""
        k, spans, microkernel, width = self.k, self._spans, self._microkernel, self._spans.run_length
        start, order = span * spans.length, microkernel.input_order
        picks = [word + place for word in range(0, width, len(order)) for place in order]

        def over_runs(combine: Callable[[Lanes, Lanes], Lanes], term: Callable[[Index], Lanes]) -> Lanes:
            def step(at: Position, so_far: Sequence[Lanes]) -> list[Lanes]:
                return [combine(so_far[0], term(start + (at[0] + 1) * width + lane))]

            with k.lanes(width) as lane:
                (lanes,) = k.fold([spans.runs - 1], [term(start + lane)], step)
            return k.across(combine, lanes)

        def store(at: Index) -> Lanes:
            ratio = floats.load(at) / scale
            whole = k.nearest_integer(ratio)
            staged = (
                k.cast(whole, microkernel.staged) if microkernel.is_integer else (ratio + ROUNDER - ROUNDER) * scale
            )
            self.memory.store(row * self.pitch + at, k.shuffle(staged, staged, picks))
            return whole

        # As integers, magnitudes have the same order, with NaN the greatest.
        greatest = over_runs(k.maximum, lambda at: k.bitcast(floats.load(at), I32) & 0x7FFFFFFF)
        scale = nn.RoundBlocks.scale_for(k, k.bitcast(greatest, F32))
        total = over_runs(operator.add, store)
        if microkernel.is_integer:
            zero_point, at = spans.weights.middle + microkernel.code_offset, row * spans.count + span
            self.scales.store(at, scale)
            self.sums.store(at, k.cast(total, F32) if spans.weights.zero_points else total * -zero_point)

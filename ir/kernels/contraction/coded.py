"""A matmul whose weights stay codes of a few bits, with a scale for each span of the sum."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from ir.core.index import Index, Position
from ir.core.kernel import LONGEST_SUM, Lanes
from ir.core.operation import Op, Value
from ir.core.sizes import Size, value_range
from ir.core.types import F32, I32
from ir.dialects import nn
from ir.kernels.builder.memory import Memory
from ir.kernels.contraction import weights
from ir.kernels.contraction.epilogue import Epilogue
from ir.kernels.contraction.geometry import Pair, geometry_of
from ir.kernels.contraction.layer import has_geometry
from ir.kernels.contraction.nest import Block, Blocks, Panel, Panels, contract
from ir.kernels.contraction.spans import SpanPatch, Spans
from ir.kernels.contraction.tile import Left, Right, Sums, TiledProduct
from ir.kernels.cpu import costs
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.body import constant_of, decoders
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Schedule
from ir.kernels.microkernels import MICROKERNELS
from ir.kernels.microkernels.codes import WORD_BITS, CodeMicrokernel
from ir.kernels.microkernels.words import as_words
from ir.support.rounding import balanced_piece, round_up

_WORD_BYTES = WORD_BITS // 8
_BLOCK_ROWS = 64
"""Enough to hide the weights' way from memory, and few enough that threads have blocks of their own."""
_LONGEST_INTEGER_SPAN = 1 << 16
"""The sum of a longer one might not fit 32 bits."""


@dataclass(frozen=True)
class CodedSchedule(Schedule):
    block: int
    tile: Pair
    """Rows and vectors."""


def _weights_of(op: Op) -> nn.DequantizeBlocks:
    found = nn.DequantizeBlocks.behind(op.operands[1])
    assert found is not None
    return found


def _rounding_of(op: Op) -> nn.RoundBlocks | None:
    """The op that rounds the input in the same blocks as the weights have."""
    found = op.operands[0].producer
    return found if isinstance(found, nn.RoundBlocks) and found.block == _weights_of(op).block else None


class Coded(HostGenerator[CodedSchedule]):
    name = "coded"
    anchors = (nn.MatMul,)
    schedule = CodedSchedule
    takes_named_sizes = True

    def accepts(self, op: Op) -> bool:
        coded = nn.DequantizeBlocks.behind(op.operands[1])
        return coded is not None and has_geometry(op) and all(constant_of(x) is not None for x in coded.operands)

    def feeders(self, op: Op) -> list[Op]:
        rounding = _rounding_of(op)
        return [*([rounding] if rounding else []), *decoders(op)]

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return operand == 0

    def _microkernel(self, op: Op) -> CodeMicrokernel:
        coded = _weights_of(op)
        has_bytes = _rounding_of(op) is not None and coded.block <= _LONGEST_INTEGER_SPAN
        kinds = (kind for kind in MICROKERNELS.all() if issubclass(kind, CodeMicrokernel))
        offered = (kind(self.machine, coded.y.shape[0], coded.bits) for kind in kinds if coded.bits in kind.code_bits)
        return next(each for each in offered if each.fits() and (has_bytes or not each.is_integer))

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> CodedSchedule:
        (op,) = anchors
        g, microkernel, coded = geometry_of(op), self._microkernel(op), _weights_of(op)
        bounds = {each.name: (each.low, each.high) for each in self.dimensions if each.high is not None}
        _, most = value_range(g.height, bounds)
        row_bytes = g.channels * microkernel.staged.byte_size
        rows = max(1, min(_BLOCK_ROWS, costs.private_cache(self.machine) // 2 // row_bytes))
        rows = rows if isinstance(most, Size) else balanced_piece(max(1, most), rows)
        tile = next(microkernel.tiles(rows))
        width = tile[1] * microkernel.lanes
        weights.pack_operand(draft, coded, 0, (width, 1, _WORD_BYTES), (0, 2, 4, 1, 5, 3))
        for operand in range(1, len(coded.operands)):
            weights.pack_operand(draft, coded, operand, (width, 1), (0, 2, 1, 3), self.machine)
        rows = round_up(rows, tile[0])
        return CodedSchedule(rows if isinstance(g.height, Size) else min(rows, g.height), tile)

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: CodedSchedule) -> None:
        (op,) = anchors
        g, microkernel, spans = geometry_of(op).turned(), self._microkernel(op), Spans(_weights_of(op))
        rounding, (tile_rows, vectors) = _rounding_of(op), schedule.tile
        patch = SpanPatch(k, g, microkernel, spans, schedule.block, rounding.x if rounding else g.x)
        panels, epilogue = Panels(1, g.columns, vectors * microkernel.lanes), Epilogue(k, g)

        def multiply(block: Block, panel: Panel) -> None:
            left = Left(patch.memory, lambda row: row * patch.pitch, block.size[1], single_rows=tile_rows - 1)
            right = Right(k.memory_of(spans.weights.codes), panel.number * spans.count * panels.width, panel.columns)
            sink = epilogue.sink(block, panel.first)
            _ScaledProduct(
                k, microkernel, left, right, (), tile_rows, sink, patch=patch, spans=spans, width=panels.width
            ).emit()

        contract(k, Blocks(g, (1, schedule.block), False, (1, tile_rows)), panels, patch.fill, multiply)


@dataclass(kw_only=True)
class _ScaledProduct(TiledProduct):
    """Sums each span by itself, and adds it to the tile times its scales. `right.address` counts in scales."""

    microkernel: CodeMicrokernel = field(kw_only=False)
    patch: SpanPatch
    spans: Spans
    width: int
    """Of a whole panel."""

    def _accumulate(self, rows: Sequence[Index], number: Index, sums: Sums) -> Sums:
        return self.k.fold_sums([self.spans.count], sums, lambda at, totals: self._add_span(rows, at[0], totals))

    def _add_span(self, rows: Sequence[Index], span: Index, totals: Sums) -> Sums:
        k, microkernel, spans = self.k, self.microkernel, self.spans
        for value in spans.weights.operands[1:]:
            memory = k.memory_of(value)
            share = memory.element.byte_size / (spans.words * _WORD_BYTES)
            memory.stream(self.right.address + span * self.width, self.width, share)
        if not microkernel.is_integer:
            for column in self._columns:
                self._zero_points(span, column)  # Outside the loops that need them.
        starts = [self._start(row, span) for row in rows for _ in self._columns]
        add_run = partial(self._add_run, rows, span)
        subtotals = k.fold_sums([spans.runs], starts, add_run, LONGEST_SUM // spans.run_length)
        cells = zip(itertools.product(rows, self._columns), subtotals, totals, strict=True)
        return [k.multiply_add(*self._factors(*cell, span, subtotal), total) for cell, subtotal, total in cells]

    def _parameter(self, value: Value, span: Index, column: int) -> Lanes:
        k, at = self.k, self.right.address + span * self.width + column
        return k.once((value, at), lambda: k.cast(k.memory_of(value).load_run(at, self._lanes), F32))

    def _zero_points(self, span: Index, column: int) -> Lanes:
        coded = self.spans.weights
        given = coded.zero_points
        return self._parameter(given, span, column) if given else self.k.constant(coded.middle, F32)

    def _of_input(self, memory: Memory, row: Index, span: Index) -> Lanes:
        at = row * self.spans.count + span
        return self.k.once((memory, at), lambda: memory.load(at))

    def _start(self, row: Index, span: Index) -> Lanes:
        """Of a subtotal. Where one zero point serves all the weights, it makes up for that."""
        k, is_integer = self.k, self.microkernel.is_integer
        if is_integer and not self.spans.weights.zero_points:
            return k.widened(self._of_input(self.patch.sums, row, span), self._lanes)
        return k.widened(k.constant(0, I32 if is_integer else F32), self._lanes)

    def _factors(self, row: Index, column: int, span: Index, subtotal: Lanes) -> tuple[Lanes, Lanes]:
        """A subtotal as floats, and its scale."""
        k, coded = self.k, self.spans.weights
        subtotal, scale = k.cast(subtotal, F32), self._parameter(coded.scales, span, column)
        if not self.microkernel.is_integer:
            return subtotal, scale
        if coded.zero_points:
            zeros = self._zero_points(span, column)
            negative = k.once((zeros.value, "negative"), lambda: -self.microkernel.code_offset - zeros)
            subtotal = k.multiply_add(negative, self._of_input(self.patch.sums, row, span), subtotal)
        return subtotal, scale * self._of_input(self.patch.scales, row, span)

    def _add_run(self, rows: Sequence[Index], span: Index, run: Position, subtotals: Sums) -> Sums:
        k, microkernel, words = self.k, self.microkernel, self.spans.words // self.spans.runs
        unrolled = math.gcd(words, microkernel.unroll(len(subtotals)))

        def iteration(at: Position, sums: Sums) -> Sums:
            first = run[0] * words + at[0] * unrolled
            self.right.memory.stream(self._address(span, first), unrolled * self.width * _WORD_BYTES)
            for word in range(unrolled):
                sums = self._add_word(rows, span, first + word, sums)
            return sums

        starts = [k.widened(microkernel.begin(k, subtotal), self._lanes) for subtotal in subtotals]
        sums = k.fold([words // unrolled], starts, iteration)
        return [microkernel.end(k, *pair) for pair in zip(subtotals, sums, strict=True)]

    def _address(self, span: Index, word: Index, column: int = 0) -> Index:
        return ((self.right.address + span * self.width) * self.spans.words + word * self.width + column) * _WORD_BYTES

    def _add_word(self, rows: Sequence[Index], span: Index, word: Index, sums: Sums) -> Sums:
        k, microkernel, count = self.k, self.microkernel, self._lanes * _WORD_BYTES
        words = [as_words(k, self.right.memory.load_run(self._address(span, word, at), count)) for at in self._columns]
        for step in range(microkernel.word_steps):
            codes = [microkernel.codes(k, each, step) for each in words]
            if not microkernel.is_integer:
                pairs = zip(codes, self._columns, strict=True)
                codes = [k.cast(each, F32) - self._zero_points(span, column) for each, column in pairs]
            offset = span * self.spans.length + (word * microkernel.word_steps + step) * microkernel.depth
            before, sums = iter(sums), list[Lanes]()
            for row in rows:
                x = microkernel.load_input(k, self.left.memory, self.left.row_address(row) + offset)
                sums += [microkernel.step(k, next(before), x, each) for each in codes]
        return sums

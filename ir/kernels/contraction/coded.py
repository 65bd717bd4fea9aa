"""A matmul whose weights stay codes of a few bits, with a scale for each span of the sum."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from ir.core.index import Index, Position
from ir.core.kernel import LONGEST_SUM, Lanes
from ir.core.operation import Op
from ir.core.sizes import Size, value_range
from ir.core.types import F32, I32
from ir.dialects import nn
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

    patch: SpanPatch
    spans: Spans
    width: int
    """Of a whole panel."""

    def _accumulate(self, rows: Sequence[Index], number: Index, sums: Sums) -> Sums:
        return self.k.fold_sums([self.spans.count], sums, lambda at, totals: self._add_span(rows, at[0], totals))

    def _add_span(self, rows: Sequence[Index], span: Index, totals: Sums) -> Sums:
        k, microkernel, patch, spans, coded = self.k, self.microkernel, self.patch, self.spans, self.spans.weights
        assert isinstance(microkernel, CodeMicrokernel)
        cells, at = list(itertools.product(rows, self._columns)), self.right.address + span * self.width
        parameters = [k.memory_of(value) for value in coded.operands[1:]]
        for memory in parameters:
            memory.stream(at, self.width, costs.STREAM_BYTES // _WORD_BYTES // spans.words)

        @cache
        def parameter(number: int, column: int) -> Lanes:
            return k.cast(parameters[number].load_run(at + column, self._lanes), F32)

        def start(row: Index) -> Lanes:
            if microkernel.is_integer and not coded.zero_points:
                return patch.sums.load(row * spans.count + span)
            return k.constant(0, I32 if microkernel.is_integer else F32)

        def add_run(run: Position, subtotals: Sums) -> Sums:
            words = spans.words // spans.runs
            address = (at * spans.words + run[0] * words * self.width) * _WORD_BYTES
            first = span * spans.length + run[0] * spans.run_length
            self.right.memory.stream(address, words * self.width * _WORD_BYTES, costs.STREAM_BYTES)
            runs = [microkernel.begin(k, subtotal) for subtotal in subtotals]
            for word in range(words):
                starts = (address + (word * self.width + column) * _WORD_BYTES for column in self._columns)
                loaded = [as_words(k, self.right.memory.load_run(each, self._lanes * _WORD_BYTES)) for each in starts]
                for step in range(microkernel.word_steps):
                    codes = [microkernel.codes(k, each, step) for each in loaded]
                    if not microkernel.is_integer:
                        codes = list(map(centred, codes, self._columns))
                    offset = first + (word * microkernel.word_steps + step) * microkernel.depth
                    inputs = [microkernel.load_input(k, patch.memory, row * patch.pitch + offset) for row in rows]
                    pairs = itertools.product(inputs, codes)
                    runs = [microkernel.step(k, run, *pair) for run, pair in zip(runs, pairs, strict=True)]
            return [microkernel.end(k, *pair) for pair in zip(subtotals, runs, strict=True)]

        def centred(codes: Lanes, column: int) -> Lanes:
            return k.cast(codes, F32) - (parameter(1, column) if coded.zero_points else coded.middle)

        def scaled(row: Index, column: int, subtotal: Lanes, total: Lanes) -> Lanes:
            subtotal, scale, own = k.cast(subtotal, F32), parameter(0, column), row * spans.count + span
            if microkernel.is_integer:
                scale = scale * k.once((patch.scales, own), lambda: patch.scales.load(own))
                if coded.zero_points:
                    negative = k.once((at, column), lambda: -microkernel.code_offset - parameter(1, column))
                    subtotal = k.multiply_add(negative, patch.sums.load(own), subtotal)
            return k.multiply_add(subtotal, scale, total)

        if coded.zero_points and not microkernel.is_integer:
            for column in self._columns:
                parameter(1, column)  # Ahead of the loop over the runs.
        starts = [each for row in rows for each in [k.widened(start(row), self._lanes)] * len(self._columns)]
        subtotals = k.fold_sums([spans.runs], starts, add_run, LONGEST_SUM // spans.run_length)
        return [scaled(*cell, *pair) for cell, *pair in zip(cells, subtotals, totals, strict=True)]

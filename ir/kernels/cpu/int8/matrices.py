"""Products of two integer matrices that are both computed at run time, as in quantised attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from ir.core.index import Index, broadcast_position, unflatten
from ir.core.kernel import Lanes
from ir.core.operation import Op
from ir.core.types import I8, I16, UI8
from ir.dialects import nn
from ir.dialects.nn.quantized import bounds_of
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.int8.multipliers import choose_multiplier
from ir.kernels.cpu.int8.tile import Tile
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.generator import Schedule
from ir.support.rounding import divide_up

_BLOCK_ELEMENTS = 1 << 16
_LEAST_ROWS = 32
"""Each block of rows packs the other operand again."""


def _block_rows(op: nn.MatMul) -> int:
    rows, depth = op.a.shape[-2:]
    return divide_up(rows, divide_up(rows, max(_LEAST_ROWS, _BLOCK_ELEMENTS // depth)))


class IntegerMatrices(HostGenerator[Schedule]):
    name = "integer_matrices"
    anchors = (nn.MatMul,)

    def accepts(self, op: Op) -> bool:
        assert isinstance(op, nn.MatMul)
        if self.machine.is_microcontroller or not {op.a.element, op.b.element} <= {I8, UI8, I16} or 0 in op.a.shape:
            return False
        low, high = (0, 0) if op.a.element == I16 else bounds_of(op.a.element)
        return low <= op.zero_point <= high and min(op.y.shape[-2:]) >= 4

    def takes_prologue(self, op: Op, operand: int) -> bool:
        assert isinstance(op, nn.MatMul)
        is_broadcast = math.prod(op.b.shape[:-2]) < math.prod(op.y.shape[:-2])
        return operand == 1 and not is_broadcast and _block_rows(op) == op.a.shape[-2]

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        (op,) = anchors
        assert isinstance(op, nn.MatMul)
        _Matrices(k, op).emit()


class _Matrices:
    def __init__(self, k: HostKernel, op: nn.MatMul) -> None:
        self.k, self.op = k, op
        self.block, (self.depth, self.columns) = _block_rows(op), op.b.shape[-2:]
        self.multiplier = choose_multiplier(k.machine, I16, self.columns)
        self.most_rows, vectors = self.multiplier.tile(k.machine, self.block, self.columns)
        self.panel, self.steps = vectors * self.multiplier.lanes, divide_up(self.depth, self.multiplier.depth)
        # A row's last step may read on into whatever follows, which meets zeros.
        self.left = k.scratch(self.block * self.depth + self.multiplier.depth, I16)
        self.right = k.scratch(self.steps * self.multiplier.depth * self.panel, I16)

    def emit(self) -> None:
        k, (*batches, rows, _) = self.k, self.op.y.shape
        blocks = divide_up(rows, self.block)
        with k.tasks(math.prod(batches) * blocks, divide_up(self.columns, self.panel)) as (task, each_panel):
            outer, number = divmod(task, blocks)
            batch = unflatten(outer, batches)

            def block(top: Index, count: int) -> None:
                def run(first: Index, columns: int) -> None:
                    k.in_pieces(columns, self.multiplier.lanes, partial(self.pack, batch, first))
                    height = divide_up(count, divide_up(count, self.most_rows))
                    k.in_pieces(count, height, partial(self.multiply, batch, top, first, columns))

                with k.staging(), k.loop(count) as row:
                    k.in_pieces(self.depth, k.native_width(I16), partial(self.stage, batch, top, row))
                with each_panel() as panel:
                    k.piece(panel, self.columns, self.panel, run)

            full, left = divmod(rows, self.block)
            usual = partial(block, k.clamp(number, 0, full - 1) * self.block, self.block)
            k.if_below(number, full, usual, partial(block, Index(full * self.block), left))

    def stage(self, batch: Sequence[Index], top: Index, row: Index, start: Index, count: int) -> None:
        k, a = self.k, self.op.a
        with k.lanes(count) as lane:
            x = k.cast(k.read(a, broadcast_position((*batch, top + row, start + lane), a.shape)), I16)
            self.left.store(row * self.depth + start + lane, x - self.op.zero_point if self.op.zero_point else x)

    def pack(self, batch: Sequence[Index], first: Index, offset: Index, count: int) -> None:
        """One vector of a panel's columns, with the rows of each step interleaved."""
        k, b, lanes, depth = self.k, self.op.b, self.multiplier.lanes, self.multiplier.depth

        def read(row: Index) -> Lanes:
            with k.lanes(count) as lane:
                position = broadcast_position((*batch, row, first + offset + lane), b.shape)
                return k.widened(k.cast(k.read(b, position), I16), lanes)

        def step(row: Index, present: int) -> None:
            rows = [read(row + at) if at < present else k.widened(k.constant(0, I16), lanes) for at in range(depth)]
            picks = [at * lanes + lane for lane in range(lanes) for at in range(depth)]
            with k.lanes(lanes * depth) as lane:
                self.right.store(row * self.panel + offset * depth + lane, k.shuffle(rows[0], rows[-1], picks))

        k.in_pieces(self.depth, depth, step)

    def multiply(self, batch: Sequence[Index], top: Index, first: Index, columns: int, row: Index, count: int) -> None:
        k, lanes = self.k, self.multiplier.lanes
        tile = Tile(k, self.multiplier, self.left, self.right, self.panel, count, divide_up(columns, lanes))
        sums = tile.add_run(tile.start(), [(row + at) * self.depth for at in range(count)], Index(), self.steps)
        for at, totals in enumerate(tile.arranged(sums)):
            for done, total in zip(range(0, columns, lanes), totals, strict=True):
                with k.lanes(width := min(lanes, columns - done)) as lane:
                    k.finish(self.op.y, (*batch, top + row + at, first + done + lane), k.first_lanes(total, width))

"""Copies a matrix that is best read down its columns and written along its rows."""

from __future__ import annotations

from collections.abc import Callable

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.sizes import Size
from ir.core.types import Type
from ir.kernels.cpu.kernel import HostKernel
from ir.support.rounding import round_up
from ir.target.host import Cpu

Read = Callable[[Index, Index], Lanes]
"""Takes a row, which holds the lane, and a column."""
Write = Callable[[Index, Index, Lanes], None]
"""Takes a row, and a column, which holds the lane."""

WIDE = 8
"""A shorter axis leaves most of a vector empty."""

_LONGEST_SIDE = 16
_BLOCK_BYTES = 512
"""Of each row at a time, so that both sides use whole cache lines before they move on."""


def can_transpose(machine: Cpu) -> bool:
    return bool(machine.vector_bytes) and not machine.is_microcontroller


class Transposer:
    """A strip of rows gathers in scratch space, a column to a vector, and is turned a square at a time."""

    def __init__(self, k: HostKernel, element: Type, columns: int) -> None:
        self._k, self._side = k, max(2, min(k.native_width(element), _LONGEST_SIDE))
        self.columns = _BLOCK_BYTES // element.byte_size
        """Of a block."""
        if not isinstance(columns, Size):
            self.columns = min(self.columns, round_up(columns, self._side))
        self._strip = k.scratch(self.columns * self._side, element)

    def copy(self, rows: int, columns: int, read: Read, write: Write) -> None:
        def block(first: Index, count: int) -> None:
            self.copy_block(rows, count, lambda y, x: read(y, first + x), lambda y, x, row: write(y, first + x, row))

        self._k.in_pieces(columns, self.columns, block)

    def copy_block(self, rows: int, columns: int, read: Read, write: Write) -> None:
        k, side = self._k, self._side

        def strip(top: Index, height: int) -> None:
            def square(left: Index, width: int) -> None:
                held = [self._strip.load_run((left + min(column, width - 1)) * side, side) for column in range(side)]
                with k.lanes(width) as lane:
                    for row, lanes in enumerate(k.transposed(held)[:height]):
                        write(top + row, left + lane, k.shuffle(lanes, lanes, range(width)) if width < side else lanes)

            with k.loop(columns) as column:
                with k.lanes(height) as lane:
                    found = k.widened(read(top + lane, column), side)
                with k.lanes(side) as lane:
                    self._strip.store(column * side + lane, found)
            k.in_pieces(columns, side, square)

        k.in_pieces(rows, side, strip)

"""Integers on a core with no packed arithmetic: each product is a multiplication and an addition of its own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.types import I8, I16, I32, Type
from ir.kernels.builder.arithmetic import Arithmetic
from ir.kernels.builder.memory import Memory
from ir.kernels.microkernels.words import BYTES, NARROW, IntegerMicrokernel


class _Tuning(NamedTuple):
    """Each is the best of those that benchmarks/microcontroller.py was run with."""

    tile: tuple[int, int]
    row_columns: int
    """The tile's width where there is only one row."""
    unroll: int


_THUMB1 = _Tuning((1, 8), 8, 4)
"""Eight registers hold no tile. Four inputs stay in them instead, while each sum visits from the stack."""
_THUMB2 = _Tuning((3, 2), 4, 8)
_RISCV = _Tuning((4, 4), 16, 2)
_C_SOURCE = _Tuning((3, 2), 8, 1)
"""It suits 14 registers. Given more than one step, C compilers regroup the sums and spill them."""


class Bytes(IntegerMicrokernel):
    """Both operands are read where they lie, so the tile's work is to share each load among many products."""

    name = "scalar_bytes"
    inputs: ClassVar[tuple[Type, ...]] = BYTES
    weights: ClassVar[tuple[Type, ...]] = (I8,)
    staged: ClassVar[Type] = I8

    def fits(self) -> bool:
        return self.cpu.is_microcontroller

    @property
    def _tuning(self) -> _Tuning:
        cpu = self.cpu
        return _C_SOURCE if cpu.is_c99 else _THUMB1 if cpu.is_thumb1 else _THUMB2 if "thumb" in cpu.triple else _RISCV

    def tiles(self, rows: int) -> Iterator[tuple[int, int]]:
        yield self._tuning.tile if rows > 1 else (1, self._tuning.row_columns)

    def unroll(self, accumulators: int) -> int:
        return self._tuning.unroll

    def load_input(self, k: Arithmetic, memory: Memory, address: Index) -> Lanes:
        return k.cast(super().load_input(k, memory, address), I32)

    def load_weights(self, k: Arithmetic, memory: Memory, address: Index, vector: int, lanes: int) -> Lanes:
        return k.cast(super().load_weights(k, memory, address, vector, lanes), I32)

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return total + a * b


class Halves(Bytes):
    """For operands of 16 bits, and for unsigned weights."""

    name = "scalar_halves"
    inputs = weights = NARROW
    staged = I16

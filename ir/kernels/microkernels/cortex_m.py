"""Integers on a Cortex-M, where each sum is in a general register."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.types import I8, I16, I32, Type
from ir.dialects import dsp, vector
from ir.kernels.builder.arithmetic import Arithmetic
from ir.kernels.builder.code import attributes_of
from ir.kernels.builder.memory import Memory
from ir.kernels.microkernels.words import BYTES, NARROW, IntegerMicrokernel, WordDot


class ScalarPairs(WordDot):
    """Six sums, two weights, an input, two pointers and a counter nearly fill the registers."""

    name = "smlad"
    inputs = weights = NARROW
    staged, depth, lanes = I16, 2, 1

    def fits(self) -> bool:
        return self.cpu.has("dsp")

    def tiles(self, rows: int) -> Iterator[tuple[int, int]]:
        yield 3, 2

    def unroll(self, accumulators: int) -> int:
        return 8


class ScalarBytes(ScalarPairs):
    """A word of weights holds a pair for each of two columns, which SXTB16 takes apart."""

    name = "smlad_bytes"
    weights = (I8,)
    interleaves_columns = True

    def stored(self, weights: Type, is_reused: bool) -> Type:
        return I8

    def load_weights(self, k: Arithmetic, memory: Memory, address: Index, vector: int, lanes: int) -> Lanes:
        return _widened(k, k.once((memory, address), lambda: memory.load_run(address, 4)), odd=vector == 1)


class ScalarRow(IntegerMicrokernel):
    """A single row is read where it lies and widened in registers, so it needs no scratch space."""

    name = "smlad_row"
    inputs = weights = (I8,)
    staged, depth, lanes = I8, 4, 1
    is_for_one_row = True

    def fits(self) -> bool:
        return self.cpu.has("dsp")

    def tiles(self, rows: int) -> Iterator[tuple[int, int]]:
        yield 1, min(4, self.columns)

    def unroll(self, accumulators: int) -> int:
        return 4

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        for odd in (False, True):
            pairs = (total, _widened(k, a, odd), _widened(k, b, odd))
            total = k.apply(dsp.Dot, pairs, I32, attributes_of(dsp.Dot, bits=16, unsigned=False))
        return total


def _widened(k: Arithmetic, word: Lanes, odd: bool) -> Lanes:
    widen = partial(k.emit, dsp.Widen, (word.value,), I32, attributes_of(dsp.Widen, odd=odd))
    return Lanes(k, k.once((word.value, odd), widen), I32)


class BytesAcross(IntegerMicrokernel):
    """Sixteen products of MVE's, summed into one of the seven general registers that the instruction can use."""

    name = "vmlava"
    inputs, weights = BYTES, (I8,)
    staged, depth, lanes, result_lanes = I8, 16, 1, 4

    def fits(self) -> bool:
        return self.cpu.has("mve")

    def tiles(self, rows: int) -> Iterator[tuple[int, int]]:
        yield 1, self.result_lanes

    def unroll(self, accumulators: int) -> int:
        return 4

    def load_input(self, k: Arithmetic, memory: Memory, address: Index) -> Lanes:
        return k.cast(super().load_input(k, memory, address), I32)

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        operands = ((a * k.cast(b, I32)).value, total.value)
        return Lanes(k, k.emit(vector.Reduction, operands, I32, attributes_of(vector.Reduction, kind="add")), I32)

    def results(self, k: Arithmetic, sums: Sequence[Lanes]) -> Sequence[Lanes]:
        if len(sums) < self.result_lanes:
            return sums
        return [k.gathered(sums)]

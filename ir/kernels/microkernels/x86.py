"""Integers on x86-64."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.types import I8, I16, I32, UI8
from ir.dialects import dsp
from ir.kernels.builder.arithmetic import Arithmetic
from ir.kernels.builder.memory import Memory
from ir.kernels.microkernels.words import BYTES, NARROW, WordDot, as_words
from ir.support.rounding import divide_up


class X86Dot(WordDot):
    @property
    def lanes(self) -> int:
        return min(self.widest, max(4, 1 << (self.columns - 1).bit_length()))

    @property
    def widest(self) -> int:
        return 16 if self.cpu.has("avx512bw") else 8 if self.cpu.has("avx2") else 4

    def results(self, k: Arithmetic, sums: Sequence[Lanes]) -> Sequence[Lanes]:
        """Two or four vectors at a time are cheaper to narrow to bytes."""
        count = min(4, 1 << len(sums).bit_length() - 1)
        if count == 1 or self.columns % self.lanes != 0:
            return sums
        return [k.joined(sums[:count]), *(self.results(k, sums[count:]) if len(sums) > count else ())]


class Pairs(X86Dot):
    """Two 16-bit products to a lane, and an addition."""

    name = "pmaddwd"
    inputs = weights = NARROW
    staged, depth = I16, 2

    def fits(self) -> bool:
        return self.cpu.is_x86

    @property
    def cycles(self) -> float:
        return 0.62


class BytesByVnni(X86Dot):
    """Unsigned by signed bytes, four products to a lane."""

    name = "vpdpbusd"
    inputs, weights = BYTES, (I8,)
    staged, depth = UI8, 4
    latency = 4.5

    def fits(self) -> bool:
        return self.cpu.has("avx512vnni") or self.cpu.has("avxvnni")

    @property
    def widest(self) -> int:
        return 16 if self.cpu.has("avx512vnni") else 8


@dataclass(frozen=True)
class BytesByHalves(X86Dot):
    """Unsigned by signed bytes, summed in the 16-bit halves of each lane before those are widened.

    The halves could overflow, so it takes only weights that `contraction/saturation.py` has made safe.
    """

    name = "pmaddubsw"
    inputs, weights = BYTES, (I8,)
    staged, depth = UI8, 4
    saturates = True

    excess: float = 0
    """The further steps that the weights need, for each ordinary one."""

    def fits(self) -> bool:
        return self.cpu.has("avx2") and self.lanes >= 8

    @property
    def words(self) -> int:
        return self.depth // 4

    @property
    def cycles(self) -> float:
        """A multiplication for each word, and one to widen. A further step shares fewer loads."""
        return 0.52 * (self.words + 1) * (1 + self.excess) + 0.8 * self.excess

    def sum_cycles(self, steps: int) -> float:
        """Looking for further steps takes time even where there are none."""
        return super().sum_cycles(steps) + (self.excess > 0)

    def tiles(self, rows: int) -> Iterator[tuple[int, int]]:
        """The shorter side waits in registers, beside one of the other, a product, and the ones that widen."""
        widest = min(divide_up(self.columns, self.lanes), 8 if rows == 1 else 4)
        for vectors in range(min(2, widest), widest + 1):
            for height in range(1, min(rows, 8) + 1):
                if height * vectors + self.words * (min(height, vectors) + 1) + 2 + self.words <= self.cpu.registers:
                    yield height, vectors

    def unroll(self, accumulators: int) -> int:
        return divide_up(24, accumulators * self.words)

    def load_input(self, k: Arithmetic, memory: Memory, address: Index) -> Lanes:
        words = (as_words(k, memory.load_run(address + 4 * word, 4)) for word in range(self.words))
        return k.joined([k.widened(word, self.lanes) for word in words])

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        halves = k.constant(0, I32)
        for start in range(0, self.words * self.lanes, self.lanes):
            operands = (k.shuffle(x, x, range(start, start + self.lanes)) for x in (a, b))
            halves = k.apply(dsp.DotHalves, (halves, *operands), I32)
        return k.apply(dsp.Dot, (total, halves, k.constant(0x10001, I32)), I32)


class BytesByHalvesTwice(BytesByHalves):
    """Two words share the halves, which saves a quarter of the multiplications."""

    name = "pmaddubsw_twice"
    depth = 8

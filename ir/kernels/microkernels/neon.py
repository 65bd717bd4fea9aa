"""Integers on 64-bit Arm."""

from __future__ import annotations

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.types import I8, I16, I32
from ir.kernels.builder.arithmetic import Arithmetic, width_of
from ir.kernels.builder.memory import Memory
from ir.kernels.microkernels.words import BYTES, NARROW, IntegerMicrokernel, WordDot


class BytesByDot(WordDot):
    """Signed bytes, four products to a lane."""

    name = "sdot"
    inputs, weights = BYTES, (I8,)
    staged, depth = I8, 4

    def fits(self) -> bool:
        return self.cpu.has("dotprod")


class WideningMultiply(IntegerMicrokernel):
    """One 16-bit product to a lane."""

    name = "smlal"
    inputs = weights = NARROW
    staged = I16
    most_rows = 5

    def fits(self) -> bool:
        return self.cpu.triple.startswith("aarch64")

    def load_input(self, k: Arithmetic, memory: Memory, address: Index) -> Lanes:
        return k.cast(k.widened(super().load_input(k, memory, address), self.lanes), I32)

    def load_weights(self, k: Arithmetic, memory: Memory, address: Index, vector: int, lanes: int) -> Lanes:
        return k.cast(k.cast(super().load_weights(k, memory, address, vector, lanes), I16), I32)

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return total + k.first_lanes(a, width_of(total.value)) * b  # A computed matrix is not padded to whole vectors.

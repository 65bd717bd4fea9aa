"""Integers on x86-64. PMADDUBSW is not among them, because its sums of whole bytes saturate."""

from __future__ import annotations

from ir.core.types import I8, I16, UI8
from ir.kernels.microkernels.words import BYTES, NARROW, WordDot


def _lanes(columns: int, widest: int) -> int:
    return min(widest, max(4, 1 << (columns - 1).bit_length()))


class Pairs(WordDot):
    """Two 16-bit products to a lane, and an addition."""

    name = "pmaddwd"
    inputs = weights = NARROW
    staged, depth = I16, 2

    def fits(self) -> bool:
        return self.cpu.is_x86

    @property
    def lanes(self) -> int:
        return _lanes(self.columns, 16 if self.cpu.has("avx512bw") else 8 if self.cpu.has("avx2") else 4)

    @property
    def cycles(self) -> float:
        return 0.62


class BytesByVnni(WordDot):
    """Unsigned by signed bytes, four products to a lane."""

    name = "vpdpbusd"
    inputs, weights = BYTES, (I8,)
    staged, depth = UI8, 4
    latency = 4.5

    def fits(self) -> bool:
        return self.cpu.has("avx512vnni") or self.cpu.has("avxvnni")

    @property
    def lanes(self) -> int:
        return _lanes(self.columns, 16 if self.cpu.has("avx512vnni") else 8)

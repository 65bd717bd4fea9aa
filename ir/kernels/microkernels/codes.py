"""Weights of a few bits, widened in registers. A vector of them has a 32-bit word of codes for each column.

All these read one packing. A step takes every code that one shift and one mask can isolate, so it skips those
between them, and the input is staged in the order of the steps.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.types import F32, I8, I16, I32
from ir.dialects import dsp
from ir.kernels.builder.arithmetic import Arithmetic
from ir.kernels.builder.code import attributes_of
from ir.kernels.builder.memory import Memory
from ir.kernels.microkernels.base import Microkernel
from ir.kernels.microkernels.words import as_words

WORD_BITS = 32
LONGEST_RUN = 32
"""The products between `begin` and `end`, at most."""


@dataclass(frozen=True)
class CodeMicrokernel(Microkernel):
    """Its steps add to a subtotal for one block of weights, which the contraction scales into the accumulator."""

    inputs = weights = ()
    accumulator = F32
    code_bits: ClassVar[tuple[int, ...]] = (2, 4, 8)

    bits: int = 4

    @property
    def is_integer(self) -> bool:
        """Such a one needs an input that is rounded to bytes."""
        return self.staged != F32

    @property
    def word_steps(self) -> int:
        return WORD_BITS // self.bits // self.depth

    @property
    def input_order(self) -> list[int]:
        """The codes of a word, as the steps take them."""
        return [place * self.word_steps + step for step in range(self.word_steps) for place in range(self.depth)]

    @property
    def code_offset(self) -> int:
        """What `codes` adds to each."""
        return 0

    def codes(self, k: Arithmetic, words: Lanes, step: int) -> Lanes:
        """The weights of one of the `word_steps`."""
        if self.word_steps == 1:
            return words
        mask = sum((1 << self.bits) - 1 << at for at in range(0, WORD_BITS, WORD_BITS // self.depth))
        return (words >> step * self.bits if step else words) & mask

    def load_input(self, k: Arithmetic, memory: Memory, address: Index) -> Lanes:
        loaded = super().load_input(k, memory, address)
        return as_words(k, loaded) if self.is_integer else loaded

    def begin(self, k: Arithmetic, subtotal: Lanes) -> Lanes:
        """What a run of steps adds to."""
        return subtotal

    def end(self, k: Arithmetic, subtotal: Lanes, run: Lanes) -> Lanes:
        """The subtotal after that run."""
        return run

    def unroll(self, accumulators: int) -> int:
        """In words. Unless the addition is part of the step's instruction, LLVM reorders a long run, and spills."""
        return LONGEST_RUN if accumulators <= 2 else 1

    def tiles(self, rows: int) -> Iterator[tuple[int, int]]:
        """One, whose width is the same for any number of rows."""
        yield min(rows, 6 if self.cpu.registers >= 32 else 4), 2 if self.columns > self.lanes else 1


class CodesByVnni(CodeMicrokernel):
    """Unsigned codes by signed bytes, four products to a lane."""

    name = "codes_vpdpbusd"
    staged, depth = I8, 4

    def fits(self) -> bool:
        return self.cpu.has("avx512vnni") or self.cpu.has("avxvnni")

    def unroll(self, accumulators: int) -> int:
        return LONGEST_RUN

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return k.apply(dsp.Dot, (total, b, a), I32, attributes_of(dsp.Dot, bits=8, unsigned=True))


class CodesByPairs(CodeMicrokernel):
    """Two 16-bit products to a lane, and an addition."""

    name = "codes_pmaddwd"
    staged, depth = I16, 2

    def fits(self) -> bool:
        return self.cpu.has("avx2")

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return k.apply(dsp.Dot, (total, a, b), I32)


class CodesByHalves(CodeMicrokernel):
    """PMADDUBSW, with a run summed in 16 bits: 16 products of a 4-bit code and a byte can't overflow them."""

    name = "codes_pmaddubsw"
    staged, depth = I8, 4
    code_bits = (2, 4)

    def fits(self) -> bool:
        return self.cpu.has("avx2")

    def begin(self, k: Arithmetic, subtotal: Lanes) -> Lanes:
        return k.constant(0, I32)

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return k.apply(dsp.DotHalves, (total, b, a), I32)

    def end(self, k: Arithmetic, subtotal: Lanes, run: Lanes) -> Lanes:
        return k.apply(dsp.Dot, (subtotal, run, k.constant(0x10001, I32)), I32)


class CodesByDot(CodeMicrokernel):
    """NEON's signed bytes, four products to a lane. One load of the input serves four steps, each by a lane of it."""

    name = "codes_sdot"
    staged, depth = I8, 4

    def fits(self) -> bool:
        return self.cpu.has("dotprod")

    def unroll(self, accumulators: int) -> int:
        return LONGEST_RUN

    @property
    def code_offset(self) -> int:
        return -128 if self.bits == 8 else 0

    def codes(self, k: Arithmetic, words: Lanes, step: int) -> Lanes:
        return words ^ 0x80808080 if self.bits == 8 else super().codes(k, words, step)

    def load_input(self, k: Arithmetic, memory: Memory, address: Index) -> Lanes:
        lane = address.constant // self.depth % self.lanes
        start = address - lane * self.depth
        words = k.once((memory, start), lambda: as_words(k, memory.load_run(start, self.lanes * self.depth)))
        return k.shuffle(words, words, [lane] * self.lanes)

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return k.apply(dsp.Dot, (total, b, a), I32, attributes_of(dsp.Dot, bits=8))

    def tiles(self, rows: int) -> Iterator[tuple[int, int]]:
        return super().tiles(min(rows, 4))


class CodesAsFloats(CodeMicrokernel):
    """On any CPU, and for an input that may not be rounded."""

    name = "codes_multiply_add"
    staged = F32

    def fits(self) -> bool:
        return True

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return k.multiply_add(a, b, total)

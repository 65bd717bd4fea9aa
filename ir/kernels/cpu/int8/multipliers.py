"""How each kind of core multiplies bytes: its instruction, the layout that this wants, and its register tile."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.types import I8, I16, I32, UI8, Type, VectorType
from ir.dialects import dsp, vector
from ir.kernels.builder.arithmetic import register_type, width_of
from ir.kernels.builder.code import attributes_of
from ir.kernels.builder.memory import Memory
from ir.kernels.cpu.kernel import HostKernel
from ir.support.rounding import divide_up
from ir.target.host import Cpu

Sums = list[list[Lanes]]
"""A tile's accumulators, by pixel and then by channel."""


def _load(k: HostKernel, memory: Memory, address: Index, count: int) -> Lanes:
    with k.lanes(count) as lane:
        return memory.load(address + lane)


def _as_words(k: HostKernel, x: Lanes) -> Lanes:
    count = width_of(x.value) * x.type.byte_size // 4
    words = Lanes(k, k.emit(vector.Bitcast, (x.value,), VectorType((count,), I32)), I32)
    return words if count > 1 else k.shuffle(words, words, [0])


@dataclass(frozen=True)
class Multiplier(ABC):
    """Adds `depth` products to each sum of a tile in one step. An accumulator holds `lanes` channels."""

    name: ClassVar[str]
    staged: ClassVar[Type]
    """The elements of the patch."""
    depth: ClassVar[int]
    interleaves_channels: ClassVar[bool] = False
    """Whether a step's weights are ordered by depth first, instead of by channel."""

    lanes: int

    @abstractmethod
    def step(
        self, k: HostKernel, sums: Sums, patch: Memory, pixels: Sequence[Index], weights: Memory, at: Index
    ) -> Sums:
        """`pixels` are addresses in `patch`, and `at` is one in `weights`."""

    def tile(self, machine: Cpu, pixels: int, columns: int) -> tuple[int, int]:
        """The most pixels that a tile may have, and its accumulators for each."""
        wanted = divide_up(columns, self.lanes)
        most = 8 if pixels == 1 else machine.registers // 8
        vectors = divide_up(wanted, divide_up(wanted, most))
        return max(1, min(12, (machine.registers - vectors - 3) // vectors)), vectors

    def unroll(self, accumulators: int) -> int:
        """Steps in each turn of the innermost loop."""
        return max(1, 16 // accumulators)

    def stored(self, weights: Type, pixels: int, fits_cache: bool) -> Type:
        """Widening weights ahead of time saves an instruction on each load, and doubles the bytes to be loaded."""
        return I16 if weights != I8 or (pixels >= 8 and fits_cache) else I8

    def results(self, k: HostKernel, sums: Sequence[Lanes]) -> list[Lanes]:
        """One pixel's sums, as vectors of channels."""
        return list(sums)


class Pairs(Multiplier):
    """Two 16-bit products in each lane: PMADDWD on x86, and SMLAD on a Cortex-M."""

    name = "pairs"
    staged = I16
    depth = 2
    bits: ClassVar[int] = 16

    def factors(self, k: HostKernel, weights: Memory, at: Index, count: int) -> list[Lanes]:
        size = self.lanes * self.depth
        loaded = [_load(k, weights, at + size * number, size) for number in range(count)]
        return [_as_words(k, k.cast(x, I16 if self.bits == 16 else I8)) for x in loaded]

    def step(
        self, k: HostKernel, sums: Sums, patch: Memory, pixels: Sequence[Index], weights: Memory, at: Index
    ) -> Sums:
        factors = self.factors(k, weights, at, len(sums[0]))
        attributes = attributes_of(dsp.Dot, bits=self.bits, unsigned=self.staged == UI8)

        def row(totals: Sequence[Lanes], pixel: Index) -> list[Lanes]:
            word = _as_words(k, _load(k, patch, pixel, self.depth))
            pairs = zip(totals, factors, strict=True)
            return [k.apply(dsp.Dot, (total, word, factor), I32, attributes) for total, factor in pairs]

        return list(map(row, sums, pixels))


class ScalarPairs(Pairs):
    """Six sums, two weights, an input, two pointers and a counter nearly fill a Cortex-M's registers."""

    name = "scalar_pairs"

    def tile(self, machine: Cpu, pixels: int, columns: int) -> tuple[int, int]:
        return 3, 2

    def unroll(self, accumulators: int) -> int:
        return 8

    def stored(self, weights: Type, pixels: int, fits_cache: bool) -> Type:
        return I16


class ScalarBytes(ScalarPairs):
    """A word of weights holds a pair for each of two channels, which SXTB16 takes apart."""

    name = "scalar_bytes"
    interleaves_channels = True

    def stored(self, weights: Type, pixels: int, fits_cache: bool) -> Type:
        return I8

    def factors(self, k: HostKernel, weights: Memory, at: Index, count: int) -> list[Lanes]:
        word = _load(k, weights, at, 4).value
        halves = [attributes_of(dsp.Widen, odd=odd) for odd in (False, True)[:count]]
        return [Lanes(k, k.emit(dsp.Widen, (word,), I32, half), I32) for half in halves]


class SignedQuads(Pairs):
    """Four 8-bit products in each lane: Arm's SDOT."""

    name = "signed_quads"
    staged = I8
    depth = 4
    bits = 8

    def stored(self, weights: Type, pixels: int, fits_cache: bool) -> Type:
        return I8


class UnsignedQuads(SignedQuads):
    """VNNI's VPDPBUSD, whose inputs are unsigned."""

    name = "unsigned_quads"
    staged = UI8


class Widening(Multiplier):
    """One 16-bit product in each lane: NEON's SMLAL."""

    name = "widening"
    staged = I16
    depth = 1

    def step(
        self, k: HostKernel, sums: Sums, patch: Memory, pixels: Sequence[Index], weights: Memory, at: Index
    ) -> Sums:
        loaded = [_load(k, weights, at + self.lanes * number, self.lanes) for number in range(len(sums[0]))]
        factors = [k.cast(k.cast(x, I16), I32) for x in loaded]

        def row(totals: Sequence[Lanes], pixel: Index) -> list[Lanes]:
            x = k.cast(Lanes(k, k.spread(patch.load(pixel).value, self.lanes), I16), I32)
            return [total + x * factor for total, factor in zip(totals, factors, strict=True)]

        return list(map(row, sums, pixels))

    def tile(self, machine: Cpu, pixels: int, columns: int) -> tuple[int, int]:
        most, vectors = super().tile(machine, pixels, columns)
        return min(most, 5), vectors


class Across(Multiplier):
    """Sixteen 8-bit products summed into a general register: MVE's VMLAVA, which can use seven of them."""

    name = "across"
    staged = I8
    depth = 16

    def tile(self, machine: Cpu, pixels: int, columns: int) -> tuple[int, int]:
        return 1, 4

    def unroll(self, accumulators: int) -> int:
        return 4

    def stored(self, weights: Type, pixels: int, fits_cache: bool) -> Type:
        return I8

    def step(
        self, k: HostKernel, sums: Sums, patch: Memory, pixels: Sequence[Index], weights: Memory, at: Index
    ) -> Sums:
        def add(total: Lanes, x: Lanes, channel: int) -> Lanes:
            products = x * k.cast(_load(k, weights, at + channel * self.depth, self.depth), I32)
            operands, kind = (products.value, total.value), attributes_of(vector.Reduction, kind="add")
            return Lanes(k, k.emit(vector.Reduction, operands, I32, kind), I32)

        inputs = [k.cast(_load(k, patch, pixel, self.depth), I32) for pixel in pixels]
        return [[add(total, x, at) for at, total in enumerate(row)] for row, x in zip(sums, inputs, strict=True)]

    def results(self, k: HostKernel, sums: Sequence[Lanes]) -> list[Lanes]:
        if len(sums) < 4:
            return list(sums)
        return [Lanes(k, k.emit(vector.FromElements, [x.value for x in sums], register_type(I32, 4)), I32)]


MULTIPLIERS = {
    kind.name: kind for kind in (Pairs, ScalarPairs, ScalarBytes, SignedQuads, UnsignedQuads, Widening, Across)
}


def choose_multiplier(machine: Cpu, weights: Type, columns: int) -> Multiplier:
    """For `columns` output channels in a group."""
    has_bytes = weights == I8
    if machine.is_microcontroller:
        return ScalarPairs(1) if not has_bytes else Across(1) if machine.has("mve") else ScalarBytes(1)
    if not machine.is_x86:
        return SignedQuads(4) if has_bytes and machine.has("dotprod") else Widening(4)
    widest = 16 if machine.has("avx512bw") else 8 if machine.has("avx2") else 4
    lanes = min(widest, max(4, 1 << (columns - 1).bit_length()))
    has_vnni = machine.has("avx512vnni") or (machine.has("avxvnni") and lanes < 16)
    return UnsignedQuads(lanes) if has_bytes and has_vnni else Pairs(lanes)

"""Floats, on any CPU."""

from __future__ import annotations

from typing import ClassVar

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.types import BF16, F16, F32, F64, Type
from ir.dialects import dsp
from ir.kernels.builder.arithmetic import Arithmetic
from ir.kernels.builder.memory import Memory
from ir.kernels.microkernels.base import Microkernel


class MultiplyAdd(Microkernel):
    """Fused where the CPU can. Half-precision weights are stored as they came, and widened as they are loaded."""

    name = "multiply_add"
    inputs: ClassVar[tuple[Type, ...]] = (F32, F16, BF16)
    weights = inputs
    staged = accumulator = F32
    latency = 4.5

    def fits(self) -> bool:
        return True

    @property
    def cycles(self) -> float:
        return 0.5 if self.cpu.has_fma else 1

    @property
    def temporaries(self) -> int:
        return 1 if self.cpu.has_fma else 2

    def unroll(self, accumulators: int) -> int:
        """Where each product is a call, a loop's own instructions don't count. In C source, it reads better."""
        return 1 if self.cpu.is_microcontroller and not self.cpu.has_fma else super().unroll(accumulators)

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return k.multiply_add(a, b, total)


class Doubles(MultiplyAdd):
    name = "doubles"
    inputs = weights = (F64,)
    staged = accumulator = F64

    def fits(self) -> bool:
        return not self.cpu.is_microcontroller


class Bf16Pairs(Microkernel):
    """Two products to a lane, of operands that are rounded to `bf16`."""

    name = "vdpbf16ps"
    inputs = weights = (F32, BF16)
    staged, accumulator, depth = BF16, F32, 2
    latency = 6.5

    def fits(self) -> bool:
        return self.cpu.precision == "bf16"

    def stored(self, weights: Type, is_reused: bool) -> Type:
        return BF16

    def load_input(self, k: Arithmetic, memory: Memory, address: Index) -> Lanes:
        return memory.load_words(address, 1)

    def load_weights(self, k: Arithmetic, memory: Memory, address: Index, vector: int, lanes: int) -> Lanes:
        return memory.load_words(address + vector * self.lanes * self.depth, lanes)

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return k.apply(dsp.DotBf16, (total, a, b), F32)

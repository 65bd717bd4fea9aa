"""Floats of up to 32 bits, on any CPU."""

from __future__ import annotations

from ir.core.kernel import Lanes
from ir.core.types import BF16, F16, F32
from ir.kernels.builder.arithmetic import Arithmetic
from ir.kernels.microkernels.base import Microkernel


class MultiplyAdd(Microkernel):
    """Fused where the CPU can. Half-precision weights are stored as they came, and widened as they are loaded."""

    name = "multiply_add"
    inputs = weights = (F32, F16, BF16)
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

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return k.multiply_add(a, b, total)

"""What integer microkernels share, and the step of those that pack several integers into each 32-bit lane."""

from __future__ import annotations

from ir.core.index import Index
from ir.core.kernel import Lanes
from ir.core.types import I8, I16, I32, UI8, Type, VectorType
from ir.dialects import dsp, vector
from ir.kernels.builder.arithmetic import Arithmetic, width_of
from ir.kernels.builder.code import attributes_of
from ir.kernels.builder.memory import Memory
from ir.kernels.microkernels.base import Microkernel

BYTES: tuple[Type, ...] = (I8, UI8)
NARROW = (*BYTES, I16)


class IntegerMicrokernel(Microkernel):
    """Its sums are exact, modulo 2**32."""

    accumulator = I32

    @property
    def temporaries(self) -> int:
        return 2

    def stored(self, weights: Type, is_reused: bool) -> Type:
        """Widening ahead of time saves an instruction on each load, and doubles the bytes to be loaded."""
        return I16 if self.staged == I16 and (weights != I8 or is_reused) else I8


class WordDot(IntegerMicrokernel):
    """A `dsp.dot` of pairs of 16 bits, or of four bytes."""

    def load_input(self, k: Arithmetic, memory: Memory, address: Index) -> Lanes:
        return as_words(k, super().load_input(k, memory, address))

    def load_weights(self, k: Arithmetic, memory: Memory, address: Index, vector: int, lanes: int) -> Lanes:
        loaded = super().load_weights(k, memory, address, vector, lanes)
        return as_words(k, k.cast(loaded, I16 if self.staged == I16 else I8))

    def step(self, k: Arithmetic, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        attributes = attributes_of(dsp.Dot, bits=8 * self.staged.byte_size, unsigned=self.staged == UI8)
        return k.apply(dsp.Dot, (total, a, b), I32, attributes)


def as_words(k: Arithmetic, x: Lanes) -> Lanes:
    count = width_of(x.value) * x.type.byte_size // I32.byte_size
    words = Lanes(k, k.emit(vector.Bitcast, (x.value,), VectorType((count,), I32)), I32)
    return words if count > 1 else k.shuffle(words, words, [0])

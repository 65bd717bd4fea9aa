"""Random numbers from a counter: each depends only on a key and on its place, and so not on threads or fusion."""

from __future__ import annotations

from ir.core.constraints import INTEGER, tensor
from ir.core.fields import operand, result
from ir.core.kernel import Elementwise, KernelBuilder, Lanes
from ir.core.types import I64, UI64, Type
from ir.dialects.nn.base import dialect
from ir.support.lazy import Array, np

INCREMENT = 0x9E3779B97F4A7C15
ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
LAST_SHIFT = 31


@dialect.op("random_bits")
class RandomBits(Elementwise):
    """Number `counter` of the sequence that SplitMix64 gives for the seed `key`. All are `i64`."""

    key = operand(tensor(INTEGER))
    counter = operand(tensor(INTEGER))
    y = result(tensor())

    def result_element(self) -> Type:
        if super().result_element() != I64:
            raise self.error(f"expects operands of i64, got {self.key.element}")
        return I64

    def evaluate(self, key: Array, counter: Array) -> Array:
        bits = key.astype(np.uint64) + (counter.astype(np.uint64) + np.uint64(1)) * np.uint64(INCREMENT)
        for shift, factor in ROUNDS:
            bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
        return np.asarray(bits ^ bits >> np.uint64(LAST_SHIFT)).astype(np.int64)

    def element(self, k: KernelBuilder, key: Lanes, counter: Lanes) -> Lanes:
        bits = k.cast(key, UI64) + (k.cast(counter, UI64) + 1) * INCREMENT
        for shift, factor in ROUNDS:
            bits = (bits ^ bits >> shift) * factor
        return k.cast(bits ^ bits >> LAST_SHIFT, I64)

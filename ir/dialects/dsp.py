"""The instructions that kernels on narrow numbers are built on, each with one meaning on every target."""

from __future__ import annotations

from typing import Any

from ir.core.constraints import Constraint, exactly
from ir.core.dialect import Dialect
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, result
from ir.core.operation import Op
from ir.core.types import F32, I8, I32, Type, VectorType
from ir.dialects.arith.base import SameTypeOp, as_value
from ir.support.lazy import Array, np

dialect = Dialect("dsp", "Packed and fixed-point arithmetic, for kernels on narrow numbers.")

WORDS = Constraint(
    "i32 or a 1-D vector of i32",
    lambda type: type == I32 or (isinstance(type, VectorType) and type.rank == 1 and type.element == I32),
)
_FLOATS = Constraint(
    "a 1-D vector of f32", lambda type: isinstance(type, VectorType) and type.rank == 1 and type.element == F32
)
BYTES = Constraint(
    "a 1-D vector of i8", lambda type: isinstance(type, VectorType) and type.rank == 1 and type.element == I8
)


def _parts(words: Any, dtype: str) -> Array:
    """The narrow integers in each word, lowest first, along a new last axis."""
    return np.array(words, np.int32)[..., None].view(dtype).astype(np.int64)


@dialect.op("dot")
class Dot(SameTypeOp):
    """`acc`, plus the products of the integers that are packed into each word of `lhs` and `rhs`. The sum wraps.

    A word holds two signed integers with `bits = 16`, or four with `bits = 8`. `unsigned` applies to those of `lhs`.
    """

    acc = operand(WORDS)
    lhs = operand(WORDS)
    rhs = operand(WORDS)
    bits = attribute(int, default=16)
    unsigned = attribute(bool, default=False)
    output = result(WORDS)

    def verify(self) -> None:
        if self.bits not in (8, 16):
            raise self.error(f"packs integers of 8 or 16 bits, not {self.bits}")

    def evaluate(self, acc: Any, lhs: Any, rhs: Any) -> Any:
        size = self.bits // 8
        products = _parts(lhs, f"{'u' if self.unsigned else 'i'}{size}") * _parts(rhs, f"i{size}")
        return as_value(products.sum(-1) + acc, self.output.type)


@dialect.op("dot_halves")
class DotHalves(SameTypeOp):
    """Each 16-bit half of `acc`, plus the two products of the bytes there in `lhs` and `rhs`.

    Those of `lhs` are unsigned. The sum of the two products saturates, and its sum with `acc` wraps.
    """

    acc = operand(WORDS)
    lhs = operand(WORDS)
    rhs = operand(WORDS)
    output = result(WORDS)

    def evaluate(self, acc: Any, lhs: Any, rhs: Any) -> Any:
        products = _parts(lhs, "u1") * _parts(rhs, "i1")
        halves = (products[..., ::2] + products[..., 1::2]).clip(-(1 << 15), (1 << 15) - 1) + _parts(acc, "i2")
        return as_value(halves.astype(np.int16).view(np.int32)[..., 0], self.output.type)


@dialect.op("dot_bf16", traits=[Trait.PURE])
class DotBf16(Op):
    """`acc`, plus the products of the two `bf16`s that are packed into each word of `lhs` and `rhs`, the upper first.

    Subnormal numbers may count as zero.
    """

    acc = operand(_FLOATS)
    lhs = operand(WORDS)
    rhs = operand(WORDS)
    output = result(_FLOATS)

    def infer(self) -> Type:
        if not self.lhs.type == self.rhs.type == self.acc.shaped.with_element(I32):
            raise self.error("expects a word of each factor for each lane of the sum")
        return self.acc.type

    def evaluate(self, acc: Array, lhs: Array, rhs: Array) -> Array:
        for shift in (0, 16):
            left, right = ((words << shift & -(1 << 16)).view(np.float32) for words in (lhs, rhs))
            acc = (left.astype(np.float64) * right + acc).astype(np.float32)
        return acc


@dialect.op("widen", traits=[Trait.PURE])
class Widen(Op):
    """Bytes 0 and 2 of four, or 1 and 3 with `odd`, sign-extended to fill the two halves of a word."""

    source = operand(exactly(VectorType((4,), I8)))
    odd = attribute(bool, default=False)
    output = result(WORDS)

    def infer(self) -> Type:
        return I32

    def evaluate(self, source: Array) -> Any:
        return source[int(self.odd) :: 2].astype(np.int16).view(np.int32)[0]


@dialect.op("look_up", traits=[Trait.PURE])
class LookUp(Op):
    """For each of `indices`, taken as unsigned and modulo the length of `table`, the byte there."""

    table = operand(BYTES)
    indices = operand(BYTES)
    output = result(BYTES)

    def infer(self) -> Type:
        if self.table.shaped.count not in (16, 32, 64, 128, 256):
            raise self.error(f"expects a table of 16, 32, 64, 128 or 256 bytes, got {self.table.type}")
        return self.indices.type

    def evaluate(self, table: Array, indices: Array) -> Any:
        return table[indices.astype(np.int32) % len(table)]


@dialect.op("multiply_high")
class MultiplyHigh(SameTypeOp):
    """`lhs * fraction / 2**31`, with halves rounded up. The result is undefined if `fraction` is negative."""

    lhs = operand(WORDS)
    fraction = operand(WORDS)
    output = result(WORDS)

    def evaluate(self, lhs: Any, fraction: Any) -> Any:
        return as_value((np.asarray(lhs, np.int64) * fraction + (1 << 30)) >> 31, self.output.type)

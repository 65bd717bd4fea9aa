"""Functions of integers."""

from __future__ import annotations

from typing import Any

from ir.core.builder import Builder
from ir.core.fields import operand, result
from ir.core.operation import Value
from ir.core.types import IntegerType
from ir.dialects import arith
from ir.dialects.arith.base import INTEGER_LIKE, Family, SameTypeOp, as_value, integers
from ir.dialects.math.floating import dialect
from ir.support.lazy import np


def _width(value: Value) -> int:
    return value.element.width if isinstance(value.element, IntegerType) else 64


@dialect.op("ipowi", syntax="same_type")
class IPowI(SameTypeOp):
    """`lhs` to the power of `rhs`, both signed. It wraps, and a negative power rounds towards zero."""

    lhs = operand(INTEGER_LIKE)
    rhs = operand(INTEGER_LIKE)
    output = result(INTEGER_LIKE)

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        def power(base: int, exponent: int) -> int:
            return 0 if exponent < 0 and abs(base) != 1 else pow(base, abs(exponent), 2**64)

        signed = (integers(operand, unsigned=False).astype(object) for operand in (lhs, rhs))
        return as_value(np.array(np.frompyfunc(power, 2, 1)(*signed), np.uint64), self.output.type)

    def lower(self, build: Builder) -> Value:
        zero, one = (arith.constant(build, number, self.output.type) for number in (0, 1))
        power, square, bits = one, self.lhs, self.rhs
        for _ in range(_width(self.lhs)):
            is_odd = build(arith.CmpI, build(arith.AndI, bits, one), zero, predicate="ne")
            power = build(arith.Select, is_odd, build(arith.MulI, power, square), power)
            square, bits = build(arith.MulI, square, square), build(arith.ShRUI, bits, one)
        is_negative = build(arith.CmpI, self.rhs, zero, predicate="slt")
        is_not_unit = build(arith.CmpI, build(AbsI, self.lhs), one, predicate="ne")
        return build(arith.Select, build(arith.AndI, is_negative, is_not_unit), zero, power)


class IntegerUnary(Family):
    input = operand(INTEGER_LIKE)
    output = result(INTEGER_LIKE)

    owner = dialect

    def evaluate(self, input: Any) -> Any:
        return as_value(self.compute(integers(input, unsigned=False)), self.output.type)


class BitCount(IntegerUnary):
    """`compute` takes the bits of one lane, and their number."""

    def evaluate(self, input: Any) -> Any:
        width = _width(self.input)
        count = np.vectorize(lambda bits: self.compute(int(bits), width), otypes=[int])
        return as_value(count(integers(input, unsigned=True)), self.output.type)


def _trailing_zeros(bits: int, width: int) -> int:
    return (bits & -bits).bit_length() - 1 if bits else width


AbsI = IntegerUnary.define("absi", "abs", "The absolute value of a signed integer. That of the least one is itself.")
Ctlz = BitCount.define("ctlz", lambda bits, width: width - bits.bit_length(), "Count the leading zero bits.")
Cttz = BitCount.define("cttz", _trailing_zeros, "Count the trailing zero bits.")
CtPop = BitCount.define("ctpop", lambda bits, width: bits.bit_count(), "Count the one bits.")

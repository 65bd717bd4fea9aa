"""Floating-point arithmetic, by IEEE 754 unless `fastmath` allows otherwise."""

from __future__ import annotations

import operator
from typing import Any

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, result
from ir.core.operation import Value
from ir.dialects.arith.base import FASTMATH, FLOAT_LIKE, Family, SameTypeOp, dialect
from ir.support.lazy import np


class FloatUnary(SameTypeOp):
    input = operand(FLOAT_LIKE)
    output = result(FLOAT_LIKE)
    fastmath = attribute(FASTMATH, default=())


class FloatBinary(Family):
    lhs = operand(FLOAT_LIKE)
    rhs = operand(FLOAT_LIKE)
    output = result(FLOAT_LIKE)
    fastmath = attribute(FASTMATH, default=())


def maximum(lhs: Any, rhs: Any) -> Any:
    """IEEE 754's maximum: NaN propagates, and -0 is less than +0."""
    return np.where((lhs > rhs) | (lhs != lhs) | (lhs == rhs) & np.signbit(rhs), lhs, rhs)[()]


def minimum(lhs: Any, rhs: Any) -> Any:
    """IEEE 754's minimum: NaN propagates, and -0 is less than +0."""
    return np.where((lhs < rhs) | (lhs != lhs) | (lhs == rhs) & np.signbit(lhs), lhs, rhs)[()]


@dialect.op("negf", syntax="same_type")
class NegF(FloatUnary):
    """Flip the sign."""

    def evaluate(self, input: Any) -> Any:
        return -input

    def simplify(self, build: Builder) -> Value | None:
        inner = self.input.producer
        return inner.input if isinstance(inner, NegF) and inner.input.type == self.output.type else None


AddF = FloatBinary.define("addf", operator.add, "Add.", Trait.COMMUTATIVE)
SubF = FloatBinary.define("subf", operator.sub, "Subtract.")
MulF = FloatBinary.define("mulf", operator.mul, "Multiply.", Trait.COMMUTATIVE)
DivF = FloatBinary.define("divf", operator.truediv, "Divide.")
RemF = FloatBinary.define("remf", "fmod", "The remainder, with the sign of `lhs`.")

MaximumF = FloatBinary.define(
    "maximumf", maximum, "The greater value. NaN propagates, and -0 is less than +0.", Trait.COMMUTATIVE
)
MinimumF = FloatBinary.define(
    "minimumf", minimum, "The lesser value. NaN propagates, and -0 is less than +0.", Trait.COMMUTATIVE
)
MaxNumF = FloatBinary.define("maxnumf", "fmax", "The greater value; where one is NaN, the other.", Trait.COMMUTATIVE)
MinNumF = FloatBinary.define("minnumf", "fmin", "The lesser value; where one is NaN, the other.", Trait.COMMUTATIVE)

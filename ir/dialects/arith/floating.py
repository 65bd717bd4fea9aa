"""Floating-point arithmetic, by IEEE 754 unless `fastmath` allows otherwise."""

from __future__ import annotations

from typing import Any

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, result
from ir.core.forms import Form
from ir.core.operation import Value
from ir.dialects.arith.base import FASTMATH, FLOAT_LIKE, Elementwise, dialect
from ir.support.lazy import np


class FloatUnary(Elementwise):
    input = operand(FLOAT_LIKE)
    output = result(FLOAT_LIKE)
    fastmath = attribute(FASTMATH, default=())


class FloatBinary(Elementwise):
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


@dialect.op("negf", Form.SAME_TYPE)
class NegF(FloatUnary):
    """Flip the sign."""

    def evaluate(self, input: Any) -> Any:
        return -input

    def simplify(self, build: Builder) -> Value | None:
        inner = self.input.producer
        return inner.input if isinstance(inner, NegF) and inner.input.type == self.output.type else None


@dialect.op("addf", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class AddF(FloatBinary):
    """Add."""

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        return lhs + rhs


@dialect.op("subf", Form.SAME_TYPE)
class SubF(FloatBinary):
    """Subtract."""

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        return lhs - rhs


@dialect.op("mulf", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class MulF(FloatBinary):
    """Multiply."""

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        return lhs * rhs


@dialect.op("divf", Form.SAME_TYPE)
class DivF(FloatBinary):
    """Divide."""

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        return lhs / rhs


@dialect.op("remf", Form.SAME_TYPE)
class RemF(FloatBinary):
    """The remainder, with the sign of `lhs`."""

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        return np.fmod(lhs, rhs)


@dialect.op("maximumf", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class MaximumF(FloatBinary):
    """The greater value. NaN propagates, and -0 is less than +0."""

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        return maximum(lhs, rhs)


@dialect.op("minimumf", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class MinimumF(FloatBinary):
    """The lesser value. NaN propagates, and -0 is less than +0."""

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        return minimum(lhs, rhs)


@dialect.op("maxnumf", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class MaxNumF(FloatBinary):
    """The greater value; where one is NaN, the other."""

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        return np.fmax(lhs, rhs)


@dialect.op("minnumf", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class MinNumF(FloatBinary):
    """The lesser value; where one is NaN, the other."""

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        return np.fmin(lhs, rhs)

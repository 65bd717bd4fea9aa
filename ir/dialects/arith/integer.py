"""Integer arithmetic. It wraps; a division by zero gives zero, and never traps."""

from __future__ import annotations

from typing import Any, ClassVar

from ir.core import codecs
from ir.core.attributes import IntegerAttr
from ir.core.builder import Builder
from ir.core.elements import DenseAttr
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, result
from ir.core.forms import Form
from ir.core.operation import Value
from ir.dialects.arith.base import (
    INTEGER_LIKE,
    OVERFLOW,
    Elementwise,
    as_value,
    dialect,
    integers,
)
from ir.dialects.arith.constant import Constant
from ir.support.lazy import Array, np


def known_integer(value: Value) -> int | None:
    """The constant that an integer, or every lane of a vector, is known to hold."""
    if isinstance(value.owner, Constant):
        stored = value.owner.attributes["value"]
        if isinstance(stored, IntegerAttr):
            return stored.value
        if isinstance(stored, DenseAttr) and stored.is_splat:
            return int.from_bytes(stored.data, "little", signed=True)
    return None


class IntegerBinary(Elementwise):
    lhs = operand(INTEGER_LIKE)
    rhs = operand(INTEGER_LIKE)
    output = result(INTEGER_LIKE)

    unsigned: ClassVar[bool] = False
    neutral: ClassVar[int | None] = None
    """The right operand that leaves the left one as it is."""
    absorbing: ClassVar[int | None] = None
    """The operand that is the result, whatever the other is."""

    def compute(self, lhs: Array, rhs: Array) -> Any:
        raise NotImplementedError

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        outcome = self.compute(integers(lhs, self.unsigned), integers(rhs, self.unsigned))
        return as_value(outcome, self.results[0].type)

    def simplify(self, build: Builder) -> Value | None:
        if not self.lhs.type == self.rhs.type == self.output.type:
            return None
        orders = [self.operands, self.operands[::-1]] if Trait.COMMUTATIVE in self.traits else [self.operands]
        for lhs, rhs in orders:
            known = known_integer(rhs)
            if known is not None and known in (self.neutral, self.absorbing):
                return lhs if known == self.neutral else rhs
        return None


class Wrapping(IntegerBinary):
    overflow = attribute(OVERFLOW, default=(), key="overflowFlags")


class Ring(Wrapping):
    """Address arithmetic is made of these, so an `index` is computed without NumPy."""

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        if type(lhs) is int:
            return (self.compute(lhs, rhs) + 2**63) % 2**64 - 2**63  # type: ignore[arg-type]
        return super().evaluate(lhs, rhs)


class Exact(IntegerBinary):
    exact = attribute(codecs.FLAG, default=False, key="isExact")


@dialect.op("addi", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class AddI(Ring):
    """Add."""

    neutral = 0

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs + rhs


@dialect.op("subi", Form.SAME_TYPE)
class SubI(Ring):
    """Subtract."""

    neutral = 0

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs - rhs


@dialect.op("muli", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class MulI(Ring):
    """Multiply."""

    neutral, absorbing = 1, 0

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs * rhs


@dialect.op("divsi", Form.SAME_TYPE)
class DivSI(Exact):
    """Divide signed integers, rounding towards zero."""

    neutral = 1

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return (lhs - np.fmod(lhs, rhs)) // rhs


@dialect.op("divui", Form.SAME_TYPE)
class DivUI(Exact):
    """Divide unsigned integers."""

    unsigned, neutral = True, 1

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs // rhs


@dialect.op("floordivsi", Form.SAME_TYPE)
class FloorDivSI(IntegerBinary):
    """Divide signed integers, rounding down."""

    neutral = 1

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs // rhs


@dialect.op("ceildivsi", Form.SAME_TYPE)
class CeilDivSI(IntegerBinary):
    """Divide signed integers, rounding up."""

    neutral = 1

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs // rhs + (lhs % rhs != 0)


@dialect.op("ceildivui", Form.SAME_TYPE)
class CeilDivUI(IntegerBinary):
    """Divide unsigned integers, rounding up."""

    unsigned, neutral = True, 1

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs // rhs + (lhs % rhs != 0)


@dialect.op("remsi", Form.SAME_TYPE)
class RemSI(IntegerBinary):
    """The signed remainder, with the sign of `lhs`."""

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return np.fmod(lhs, rhs)


@dialect.op("remui", Form.SAME_TYPE)
class RemUI(IntegerBinary):
    """The unsigned remainder."""

    unsigned = True

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs % rhs


@dialect.op("andi", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class AndI(IntegerBinary):
    """Bitwise and."""

    neutral, absorbing = -1, 0

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs & rhs


@dialect.op("ori", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class OrI(IntegerBinary):
    """Bitwise or."""

    neutral, absorbing = 0, -1

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs | rhs


@dialect.op("xori", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class XOrI(IntegerBinary):
    """Bitwise exclusive or."""

    neutral = 0

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs ^ rhs


@dialect.op("shli", Form.SAME_TYPE)
class ShLI(Wrapping):
    """Shift left. The result of a shift by the width or more is undefined."""

    unsigned, neutral = True, 0

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs << rhs


@dialect.op("shrsi", Form.SAME_TYPE)
class ShRSI(Exact):
    """Shift right, filling with the sign bit."""

    neutral = 0

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs >> rhs


@dialect.op("shrui", Form.SAME_TYPE)
class ShRUI(Exact):
    """Shift right, filling with zeros."""

    unsigned, neutral = True, 0

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return lhs >> rhs


@dialect.op("maxsi", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class MaxSI(IntegerBinary):
    """The greater signed integer."""

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return np.maximum(lhs, rhs)


@dialect.op("maxui", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class MaxUI(IntegerBinary):
    """The greater unsigned integer."""

    unsigned, neutral = True, 0

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return np.maximum(lhs, rhs)


@dialect.op("minsi", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class MinSI(IntegerBinary):
    """The lesser signed integer."""

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return np.minimum(lhs, rhs)


@dialect.op("minui", Form.SAME_TYPE, [Trait.COMMUTATIVE])
class MinUI(IntegerBinary):
    """The lesser unsigned integer."""

    unsigned, absorbing = True, 0

    def compute(self, lhs: Array, rhs: Array) -> Any:
        return np.minimum(lhs, rhs)

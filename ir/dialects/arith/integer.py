"""Integer arithmetic. It wraps; a division by zero gives zero, and never traps."""

from __future__ import annotations

import operator
from typing import Any, ClassVar

from ir.core import codecs
from ir.core.attributes import IntegerAttr
from ir.core.builder import Builder
from ir.core.elements import DenseAttr
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, result
from ir.core.operation import Value
from ir.dialects.arith.base import INTEGER_LIKE, OVERFLOW, Family, as_value, integers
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


class IntegerBinary(Family):
    lhs = operand(INTEGER_LIKE)
    rhs = operand(INTEGER_LIKE)
    output = result(INTEGER_LIKE)

    unsigned: ClassVar[bool] = False
    neutral: ClassVar[int | None] = None
    """The right operand that leaves the left one as it is."""
    absorbing: ClassVar[int | None] = None
    """The operand that is the result, whatever the other is."""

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
            return (self.compute(lhs, rhs) + 2**63) % 2**64 - 2**63
        return super().evaluate(lhs, rhs)


class Exact(IntegerBinary):
    exact = attribute(codecs.FLAG, default=False, key="isExact")


def _divide_towards_zero(lhs: Array, rhs: Array) -> Any:
    return (lhs - np.fmod(lhs, rhs)) // rhs


def _divide_up(lhs: Array, rhs: Array) -> Any:
    return lhs // rhs + (lhs % rhs != 0)


AddI = Ring.define("addi", operator.add, "Add.", Trait.COMMUTATIVE, neutral=0)
SubI = Ring.define("subi", operator.sub, "Subtract.", neutral=0)
MulI = Ring.define("muli", operator.mul, "Multiply.", Trait.COMMUTATIVE, neutral=1, absorbing=0)

DivSI = Exact.define("divsi", _divide_towards_zero, "Divide signed integers, rounding towards zero.", neutral=1)
DivUI = Exact.define("divui", operator.floordiv, "Divide unsigned integers.", unsigned=True, neutral=1)
FloorDivSI = IntegerBinary.define("floordivsi", operator.floordiv, "Divide signed integers, rounding down.", neutral=1)
CeilDivSI = IntegerBinary.define("ceildivsi", _divide_up, "Divide signed integers, rounding up.", neutral=1)
CeilDivUI = IntegerBinary.define(
    "ceildivui", _divide_up, "Divide unsigned integers, rounding up.", unsigned=True, neutral=1
)
RemSI = IntegerBinary.define("remsi", "fmod", "The signed remainder, with the sign of `lhs`.")
RemUI = IntegerBinary.define("remui", operator.mod, "The unsigned remainder.", unsigned=True)

AndI = IntegerBinary.define("andi", operator.and_, "Bitwise and.", Trait.COMMUTATIVE, neutral=-1, absorbing=0)
OrI = IntegerBinary.define("ori", operator.or_, "Bitwise or.", Trait.COMMUTATIVE, neutral=0, absorbing=-1)
XOrI = IntegerBinary.define("xori", operator.xor, "Bitwise exclusive or.", Trait.COMMUTATIVE, neutral=0)

ShLI = Wrapping.define(
    "shli",
    operator.lshift,
    "Shift left. The result of a shift by the width or more is undefined.",
    unsigned=True,
    neutral=0,
)
ShRSI = Exact.define("shrsi", operator.rshift, "Shift right, filling with the sign bit.", neutral=0)
ShRUI = Exact.define("shrui", operator.rshift, "Shift right, filling with zeros.", unsigned=True, neutral=0)

MaxSI = IntegerBinary.define("maxsi", "maximum", "The greater signed integer.", Trait.COMMUTATIVE)
MinSI = IntegerBinary.define("minsi", "minimum", "The lesser signed integer.", Trait.COMMUTATIVE)
MaxUI = IntegerBinary.define(
    "maxui", "maximum", "The greater unsigned integer.", Trait.COMMUTATIVE, unsigned=True, neutral=0
)
MinUI = IntegerBinary.define(
    "minui", "minimum", "The lesser unsigned integer.", Trait.COMMUTATIVE, unsigned=True, absorbing=0
)

"""Conversions between element types."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from ir.core.builder import Builder
from ir.core.constraints import ANY, Constraint
from ir.core.dtypes import to_dtype
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, optional_attribute, result
from ir.core.operation import Op, Value
from ir.core.types import I32, INDEX, FloatType, IntegerType, OpaqueType, ShapedType, Type
from ir.dialects.arith.base import (
    FASTMATH,
    FIXED_WIDTH_LIKE,
    FLOAT_LIKE,
    OVERFLOW,
    as_value,
    dialect,
    enumeration,
    integers,
    is_signless,
)
from ir.support.lazy import np

ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")


def _width(type: Type) -> int:
    return type.width if isinstance(type, IntegerType | FloatType) else 0


def _shape(type: Type) -> object:
    return (type.__class__, type.shape) if isinstance(type, ShapedType) else None


class Cast(Op):
    traits = frozenset([Trait.PURE])

    input = operand()
    output = result()

    unsigned: ClassVar[bool] = False

    @classmethod
    def define(
        cls, name: str, source: Constraint, target: Constraint, summary: str, unsigned: bool = False
    ) -> type[Self]:
        """Add a cast of this kind that has no attributes."""
        members = {"__doc__": summary, "input": operand(source), "output": result(target), "unsigned": unsigned}
        return dialect.op(name, syntax="cast")(type(name, (cls,), members))

    def converts(self, source: Type, target: Type) -> bool:
        """Whether the op can turn the element `source` into `target`, beyond what its fields ask."""
        return True

    def verify(self) -> None:
        (source,), (target,) = self.operands, self.results
        if isinstance(source.type, OpaqueType) and isinstance(target.type, OpaqueType):
            return
        if _shape(source.type) != _shape(target.type) or not self.converts(source.element, target.element):
            raise self.error(f"operand type '{source.type}' and result type '{target.type}' are cast incompatible")

    def evaluate(self, input: Any) -> Any:
        is_float = isinstance(self.operands[0].element, FloatType)
        return as_value(input if is_float else integers(input, self.unsigned), self.results[0].type)


class Widening(Cast):
    def converts(self, source: Type, target: Type) -> bool:
        return _width(source) < _width(target)


class Narrowing(Cast):
    def converts(self, source: Type, target: Type) -> bool:
        return _width(source) > _width(target)

    def simplify(self, build: Builder) -> Value | None:
        inner = self.input.producer
        return inner.input if isinstance(inner, Widening) and inner.input.type == self.output.type else None


@dialect.op("trunci", syntax="cast")
class TruncI(Narrowing):
    """Keep an integer's low bits."""

    input = operand(FIXED_WIDTH_LIKE)
    output = result(FIXED_WIDTH_LIKE)
    overflow = attribute(OVERFLOW, default=(), key="overflowFlags")


@dialect.op("extf", syntax="cast")
class ExtF(Widening):
    """Widen a float."""

    input = operand(FLOAT_LIKE)
    output = result(FLOAT_LIKE)
    fastmath = attribute(FASTMATH, default=())


@dialect.op("truncf", syntax="cast")
class TruncF(Narrowing):
    """Narrow a float. Only rounding to the nearest, ties to even, can be run."""

    input = operand(FLOAT_LIKE)
    output = result(FLOAT_LIKE)
    roundingmode = optional_attribute(enumeration(ROUNDING_MODES, I32))
    fastmath = attribute(FASTMATH, default=())

    def require_default_rounding(self) -> None:
        if self.roundingmode not in (None, "to_nearest_even"):
            raise self.error(f"cannot run with rounding mode '{self.roundingmode}'")

    def evaluate(self, input: Any) -> Any:
        self.require_default_rounding()
        return super().evaluate(input)


class FloatToInteger(Cast):
    def evaluate(self, input: Any) -> Any:
        whole = np.asarray(input, np.float64).astype(np.uint64 if self.unsigned else np.int64)
        return as_value(whole, self.output.type)


class IndexConversion(Cast):
    def converts(self, source: Type, target: Type) -> bool:
        return (source == INDEX and is_signless(target)) or (target == INDEX and is_signless(source))


ExtSI = Widening.define("extsi", FIXED_WIDTH_LIKE, FIXED_WIDTH_LIKE, "Widen an integer, keeping its sign.")
ExtUI = Widening.define("extui", FIXED_WIDTH_LIKE, FIXED_WIDTH_LIKE, "Widen an integer with zeros.", unsigned=True)
SIToFP = Cast.define("sitofp", FIXED_WIDTH_LIKE, FLOAT_LIKE, "The float nearest to a signed integer.")
UIToFP = Cast.define("uitofp", FIXED_WIDTH_LIKE, FLOAT_LIKE, "The float nearest to an unsigned integer.", unsigned=True)

_TRUNCATES = "Round a float towards zero, to {} integer. The result is undefined where it doesn't fit."
FPToSI = FloatToInteger.define("fptosi", FLOAT_LIKE, FIXED_WIDTH_LIKE, _TRUNCATES.format("a signed"))
FPToUI = FloatToInteger.define("fptoui", FLOAT_LIKE, FIXED_WIDTH_LIKE, _TRUNCATES.format("an unsigned"), unsigned=True)

IndexCast = IndexConversion.define("index_cast", ANY, ANY, "Convert between `index` and an integer, keeping the sign.")
IndexCastUI = IndexConversion.define(
    "index_castui", ANY, ANY, "Convert between `index` and an integer, widening with zeros.", unsigned=True
)


@dialect.op("bitcast", syntax="cast")
class Bitcast(Cast):
    """The same bits, as another type of the same width."""

    def converts(self, source: Type, target: Type) -> bool:
        return _width(source) == _width(target) > 0

    def evaluate(self, input: Any) -> Any:
        return input.view(to_dtype(self.output.element))

    def simplify(self, build: Builder) -> Value | None:
        return self.input if self.input.type == self.output.type else None

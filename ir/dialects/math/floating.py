"""Elementary functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from ir.core.builder import Builder
from ir.core.dialect import Dialect
from ir.core.fields import attribute, operand, result
from ir.core.operation import Value
from ir.core.types import F64, I1, I64, INDEX, Type
from ir.dialects import arith
from ir.dialects.arith import FloatBinary, FloatUnary, constant
from ir.dialects.arith.base import (
    BOOL_LIKE,
    FASTMATH,
    FLOAT_LIKE,
    INTEGER_LIKE,
    Family,
    SameTypeOp,
    as_value,
    integers,
    with_element,
)
from ir.support.lazy import Array, np

dialect = Dialect("math", "Elementary functions and bit counts.", upstream=True)
dialect.make_constant = constant


class MathFunction(Family):
    """Interpreted in double precision, and rounded once."""

    owner = dialect

    def evaluate(self, *inputs: Any) -> Any:
        return as_value(self.compute(*(np.asarray(input, np.float64) for input in inputs)), self.result.type)


class UnaryFunction(MathFunction, FloatUnary):
    pass


class BinaryFunction(MathFunction, FloatBinary):
    pass


class Classification(MathFunction):
    input = operand(FLOAT_LIKE)
    output = result(BOOL_LIKE)
    fastmath = attribute(FASTMATH, default=())

    def infer(self) -> Type | None:
        return with_element(self.input.type, I1)


def _on_arrays(function: Callable[[float], float]) -> Callable[[Array], Any]:
    return lambda x: np.vectorize(function, otypes=[float])(x)


def _round_half_away(x: Array) -> Any:
    fraction, whole = np.modf(x)
    return whole + np.trunc(2 * fraction)


AbsF = UnaryFunction.define("absf", "abs", "The absolute value.")
CopySign = BinaryFunction.define("copysign", "copysign", "The magnitude of `lhs` with the sign of `rhs`.")
Ceil = UnaryFunction.define("ceil", "ceil", "Round up.")
Floor = UnaryFunction.define("floor", "floor", "Round down.")
Trunc = UnaryFunction.define("trunc", "trunc", "Round towards zero.")
RoundEven = UnaryFunction.define("roundeven", "rint", "Round to the nearest integer, ties to even.")
Round = UnaryFunction.define("round", _round_half_away, "Round to the nearest integer, ties away from zero.")

Sqrt = UnaryFunction.define("sqrt", "sqrt", "The square root.")
Rsqrt = UnaryFunction.define("rsqrt", lambda x: 1 / np.sqrt(x), "`1 / sqrt(x)`.")
Cbrt = UnaryFunction.define("cbrt", "cbrt", "The cube root.")
PowF = BinaryFunction.define("powf", "float_power", "`lhs` to the power of `rhs`.")
Exp = UnaryFunction.define("exp", "exp", "e to the power of the input.")
Exp2 = UnaryFunction.define("exp2", "exp2", "2 to the power of the input.")
ExpM1 = UnaryFunction.define("expm1", "expm1", "`exp(x) - 1`, accurate near zero.")
Log = UnaryFunction.define("log", "log", "The natural logarithm.")
Log2 = UnaryFunction.define("log2", "log2", "The logarithm to base 2.")
Log10 = UnaryFunction.define("log10", "log10", "The logarithm to base 10.")
Log1p = UnaryFunction.define("log1p", "log1p", "`log(1 + x)`, accurate near zero.")
Erf = UnaryFunction.define("erf", _on_arrays(math.erf), "The error function.")
Erfc = UnaryFunction.define("erfc", _on_arrays(math.erfc), "`1 - erf(x)`, accurate for large inputs.")

Sin = UnaryFunction.define("sin", "sin", "The sine.")
Cos = UnaryFunction.define("cos", "cos", "The cosine.")
Tan = UnaryFunction.define("tan", "tan", "The tangent.")
Asin = UnaryFunction.define("asin", "arcsin", "The inverse sine.")
Acos = UnaryFunction.define("acos", "arccos", "The inverse cosine.")
Atan = UnaryFunction.define("atan", "arctan", "The inverse tangent.")
Atan2 = BinaryFunction.define("atan2", "arctan2", "The angle of the point (`rhs`, `lhs`).")
Sinh = UnaryFunction.define("sinh", "sinh", "The hyperbolic sine.")
Cosh = UnaryFunction.define("cosh", "cosh", "The hyperbolic cosine.")
Tanh = UnaryFunction.define("tanh", "tanh", "The hyperbolic tangent.")
Asinh = UnaryFunction.define("asinh", "arcsinh", "The inverse hyperbolic sine.")
Acosh = UnaryFunction.define("acosh", "arccosh", "The inverse hyperbolic cosine.")
Atanh = UnaryFunction.define("atanh", "arctanh", "The inverse hyperbolic tangent.")

IsNaN = Classification.define("isnan", "isnan", "Whether the input is NaN.")
IsInf = Classification.define("isinf", "isinf", "Whether the input is infinite.")
IsFinite = Classification.define("isfinite", "isfinite", "Whether the input is neither NaN nor infinite.")


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, without rounding the product first. Many systems have no float that is wider than `f64`."""
    if a.dtype.itemsize == 8:
        return np.vectorize(_exact_multiply_add, [np.float64])(a, b, c)[()]
    return (a.astype(np.float64) * b.astype(np.float64) + c.astype(np.float64)).astype(a.dtype)


def _exact_multiply_add(a: float, b: float, c: float) -> float:
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


@dialect.op("fma", syntax="same_type")
class Fma(SameTypeOp):
    """`a * b + c`, rounded once."""

    a = operand(FLOAT_LIKE)
    b = operand(FLOAT_LIKE)
    c = operand(FLOAT_LIKE)
    output = result(FLOAT_LIKE)
    fastmath = attribute(FASTMATH, default=())

    def evaluate(self, a: Any, b: Any, c: Any) -> Any:
        return multiply_add(a, b, c)


@dialect.op("fpowi", syntax="operands")
class FPowI(SameTypeOp):
    """`lhs` to the power of the signed integer `rhs`, computed in double precision."""

    lhs = operand(FLOAT_LIKE)
    rhs = operand(INTEGER_LIKE)
    output = result(FLOAT_LIKE)
    fastmath = attribute(FASTMATH, default=())

    def infer(self) -> Type:
        if with_element(self.lhs.type, self.rhs.element) not in (None, self.rhs.type):
            raise self.error(f"requires operands of one shape, but got '{self.lhs.type}' and '{self.rhs.type}'")
        return self.lhs.type

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        return as_value(np.asarray(lhs, np.float64) ** integers(rhs, unsigned=False), self.output.type)

    def lower(self, build: Builder) -> Value:
        type, exponent = self.lhs.type, self.rhs
        wide = with_element(type, F64) or type
        if exponent.element == INDEX:
            exponent = build(arith.IndexCast, exponent, result_types=[with_element(type, I64) or type])
        base = self.lhs if type == wide else build(arith.ExtF, self.lhs, result_types=[wide])
        power = build(PowF, base, build(arith.SIToFP, exponent, result_types=[wide]))
        return power if type == wide else build(arith.TruncF, power, result_types=[type])


@dialect.op("clampf", syntax="clamp")
class ClampF(SameTypeOp):
    """`value`, kept between `low` and `high`. NaN propagates."""

    value = operand(FLOAT_LIKE)
    low = operand(FLOAT_LIKE)
    high = operand(FLOAT_LIKE)
    output = result(FLOAT_LIKE)
    fastmath = attribute(FASTMATH, default=())

    def evaluate(self, value: Any, low: Any, high: Any) -> Any:
        return arith.maximum(arith.minimum(value, high), low)

    def lower(self, build: Builder) -> Value:
        return build(arith.MaximumF, build(arith.MinimumF, self.value, self.high), self.low)


@dialect.op("sincos", syntax="same_type")
class SinCos(SameTypeOp):
    """The sine and the cosine."""

    input = operand(FLOAT_LIKE)
    sine = result(FLOAT_LIKE)
    cosine = result(FLOAT_LIKE)
    fastmath = attribute(FASTMATH, default=())

    def infer(self) -> tuple[Type, ...]:
        return (self.input.type,) * 2

    def evaluate(self, input: Any) -> Any:
        return [as_value(function(np.asarray(input, np.float64)), self.input.type) for function in (np.sin, np.cos)]

    def lower(self, build: Builder) -> list[Value]:
        return [build(kind, self.input, fastmath=self.fastmath) for kind in (Sin, Cos)]

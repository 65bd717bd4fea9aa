"""Elementary functions."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from ir.core.builder import Builder
from ir.core.dialect import Dialect
from ir.core.fields import attribute, operand, result
from ir.core.forms import Form
from ir.core.operation import Value
from ir.core.types import F64, I1, I64, INDEX, Type
from ir.dialects import arith
from ir.dialects.arith import FloatBinary, FloatUnary, constant
from ir.dialects.arith.base import (
    BOOL_LIKE,
    FASTMATH,
    FLOAT_LIKE,
    INTEGER_LIKE,
    Elementwise,
    as_value,
    integers,
    with_element,
)
from ir.support.lazy import Array, np

dialect = Dialect("math", "Elementary functions and bit counts.", upstream=True)
dialect.make_constant = constant


class Function(Elementwise):
    """Interpreted in double precision, and rounded once."""

    ufunc: ClassVar[str]
    """NumPy's name for the function, where `compute` is not overridden."""

    def compute(self, *inputs: Array) -> Any:
        return getattr(np, self.ufunc)(*inputs)

    def evaluate(self, *inputs: Any) -> Any:
        return as_value(self.compute(*(np.asarray(input, np.float64) for input in inputs)), self.result.type)


class Unary(Function, FloatUnary):
    pass


class Binary(Function, FloatBinary):
    pass


@dialect.op("absf", Form.SAME_TYPE)
class AbsF(Unary):
    """The absolute value."""

    ufunc = "abs"


@dialect.op("ceil", Form.SAME_TYPE)
class Ceil(Unary):
    """Round up."""

    ufunc = "ceil"


@dialect.op("floor", Form.SAME_TYPE)
class Floor(Unary):
    """Round down."""

    ufunc = "floor"


@dialect.op("trunc", Form.SAME_TYPE)
class Trunc(Unary):
    """Round towards zero."""

    ufunc = "trunc"


@dialect.op("roundeven", Form.SAME_TYPE)
class RoundEven(Unary):
    """Round to the nearest integer, ties to even."""

    ufunc = "rint"


@dialect.op("sqrt", Form.SAME_TYPE)
class Sqrt(Unary):
    """The square root."""

    ufunc = "sqrt"


@dialect.op("cbrt", Form.SAME_TYPE)
class Cbrt(Unary):
    """The cube root."""

    ufunc = "cbrt"


@dialect.op("exp", Form.SAME_TYPE)
class Exp(Unary):
    """e to the power of the input."""

    ufunc = "exp"


@dialect.op("exp2", Form.SAME_TYPE)
class Exp2(Unary):
    """2 to the power of the input."""

    ufunc = "exp2"


@dialect.op("expm1", Form.SAME_TYPE)
class ExpM1(Unary):
    """`exp(x) - 1`, accurate near zero."""

    ufunc = "expm1"


@dialect.op("log", Form.SAME_TYPE)
class Log(Unary):
    """The natural logarithm."""

    ufunc = "log"


@dialect.op("log2", Form.SAME_TYPE)
class Log2(Unary):
    """The logarithm to base 2."""

    ufunc = "log2"


@dialect.op("log10", Form.SAME_TYPE)
class Log10(Unary):
    """The logarithm to base 10."""

    ufunc = "log10"


@dialect.op("log1p", Form.SAME_TYPE)
class Log1p(Unary):
    """`log(1 + x)`, accurate near zero."""

    ufunc = "log1p"


@dialect.op("sin", Form.SAME_TYPE)
class Sin(Unary):
    """The sine."""

    ufunc = "sin"


@dialect.op("asin", Form.SAME_TYPE)
class Asin(Unary):
    """The inverse sine."""

    ufunc = "arcsin"


@dialect.op("sinh", Form.SAME_TYPE)
class Sinh(Unary):
    """The hyperbolic sine."""

    ufunc = "sinh"


@dialect.op("asinh", Form.SAME_TYPE)
class Asinh(Unary):
    """The inverse hyperbolic sine."""

    ufunc = "arcsinh"


@dialect.op("cos", Form.SAME_TYPE)
class Cos(Unary):
    """The cosine."""

    ufunc = "cos"


@dialect.op("acos", Form.SAME_TYPE)
class Acos(Unary):
    """The inverse cosine."""

    ufunc = "arccos"


@dialect.op("cosh", Form.SAME_TYPE)
class Cosh(Unary):
    """The hyperbolic cosine."""

    ufunc = "cosh"


@dialect.op("acosh", Form.SAME_TYPE)
class Acosh(Unary):
    """The inverse hyperbolic cosine."""

    ufunc = "arccosh"


@dialect.op("tan", Form.SAME_TYPE)
class Tan(Unary):
    """The tangent."""

    ufunc = "tan"


@dialect.op("atan", Form.SAME_TYPE)
class Atan(Unary):
    """The inverse tangent."""

    ufunc = "arctan"


@dialect.op("tanh", Form.SAME_TYPE)
class Tanh(Unary):
    """The hyperbolic tangent."""

    ufunc = "tanh"


@dialect.op("atanh", Form.SAME_TYPE)
class Atanh(Unary):
    """The inverse hyperbolic tangent."""

    ufunc = "arctanh"


@dialect.op("powf", Form.SAME_TYPE)
class PowF(Binary):
    """`lhs` to the power of `rhs`."""

    ufunc = "float_power"


@dialect.op("atan2", Form.SAME_TYPE)
class Atan2(Binary):
    """The angle of the point (`rhs`, `lhs`)."""

    ufunc = "arctan2"


@dialect.op("copysign", Form.SAME_TYPE)
class CopySign(Binary):
    """The magnitude of `lhs` with the sign of `rhs`."""

    ufunc = "copysign"


@dialect.op("rsqrt", Form.SAME_TYPE)
class Rsqrt(Unary):
    """`1 / sqrt(x)`."""

    def compute(self, *inputs: Array) -> Any:
        return 1 / np.sqrt(*inputs)


@dialect.op("erf", Form.SAME_TYPE)
class Erf(Unary):
    """The error function."""

    def compute(self, *inputs: Array) -> Any:
        return np.vectorize(math.erf, otypes=[float])(*inputs)


@dialect.op("erfc", Form.SAME_TYPE)
class Erfc(Unary):
    """`1 - erf(x)`, accurate for large inputs."""

    def compute(self, *inputs: Array) -> Any:
        return np.vectorize(math.erfc, otypes=[float])(*inputs)


@dialect.op("round", Form.SAME_TYPE)
class Round(Unary):
    """Round to the nearest integer, ties away from zero."""

    def compute(self, *inputs: Array) -> Any:
        fraction, whole = np.modf(*inputs)
        return whole + np.trunc(2 * fraction)


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` in a wider type, so that the product is not rounded first."""
    wide = np.longdouble if a.dtype.itemsize == 8 else np.float64
    return (a.astype(wide) * b.astype(wide) + c.astype(wide)).astype(a.dtype)


@dialect.op("fma", Form.SAME_TYPE)
class Fma(Elementwise):
    """`a * b + c`, rounded once."""

    a = operand(FLOAT_LIKE)
    b = operand(FLOAT_LIKE)
    c = operand(FLOAT_LIKE)
    output = result(FLOAT_LIKE)
    fastmath = attribute(FASTMATH, default=())

    def evaluate(self, a: Any, b: Any, c: Any) -> Any:
        return multiply_add(a, b, c)


@dialect.op("fpowi", Form.OPERANDS)
class FPowI(Elementwise):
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


@dialect.op("clampf", Form.CLAMP)
class ClampF(Elementwise):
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


@dialect.op("sincos", Form.SAME_TYPE)
class SinCos(Elementwise):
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


class Classification(Function):
    input = operand(FLOAT_LIKE)
    output = result(BOOL_LIKE)
    fastmath = attribute(FASTMATH, default=())

    def infer(self) -> Type | None:
        return with_element(self.input.type, I1)


@dialect.op("isnan", Form.SAME_TYPE)
class IsNaN(Classification):
    """Whether the input is NaN."""

    ufunc = "isnan"


@dialect.op("isinf", Form.SAME_TYPE)
class IsInf(Classification):
    """Whether the input is infinite."""

    ufunc = "isinf"


@dialect.op("isfinite", Form.SAME_TYPE)
class IsFinite(Classification):
    """Whether the input is neither NaN nor infinite."""

    ufunc = "isfinite"

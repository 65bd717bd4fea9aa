"""Ops that apply one function at every position. Operands broadcast as in NumPy."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar

from ir.core.builder import Builder
from ir.core.codecs import TYPE, choice
from ir.core.constraints import BOOL, FLOAT, INTEGER, INTEGER_OR_BOOL, NUMBER, SCALAR, tensor
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, result
from ir.core.kernel import Elementwise, Function, KernelBuilder, Lanes, Operator
from ir.core.operation import Value
from ir.core.types import BF16, F16, F32, F64, I1, I32, I64, UI64, FloatType, IntegerType, Type
from ir.dialects.nn.base import as_result, check_fits, constant, dialect, widened
from ir.support.lazy import Array, np


class BinaryElementwise(Elementwise):
    """An op that is one kernel operator and one NumPy function."""

    a = operand(tensor(NUMBER))
    b = operand(tensor(NUMBER))
    y = result(tensor())
    kernel_operator: ClassVar[Operator]
    numpy_function: ClassVar[str]

    def evaluate(self, a: Array, b: Array) -> Array:
        return as_result(self, getattr(np, self.numpy_function)(widened(a), widened(b)))

    def element(self, k: KernelBuilder, a: Lanes, b: Lanes) -> Lanes:
        return k.binary(self.kernel_operator, a, b)


@dialect.op("add", traits=[Trait.COMMUTATIVE])
class Add(BinaryElementwise):
    """`a + b`. Integers wrap."""

    kernel_operator, numpy_function = "add", "add"


@dialect.op("sub")
class Sub(BinaryElementwise):
    """`a - b`. Integers wrap."""

    kernel_operator, numpy_function = "sub", "subtract"


@dialect.op("mul", traits=[Trait.COMMUTATIVE])
class Mul(BinaryElementwise):
    """`a * b`. Integers wrap."""

    kernel_operator, numpy_function = "mul", "multiply"


@dialect.op("div")
class Div(BinaryElementwise):
    """`a / b`. Integers round towards zero, and give 0 where `b` is 0."""

    kernel_operator, numpy_function = "div", "divide"

    def evaluate(self, a: Array, b: Array) -> Array:
        if a.dtype.kind not in "iu":
            return super().evaluate(a, b)
        return as_result(self, (a - np.fmod(a, b)) // b)


@dialect.op("rem")
class Rem(BinaryElementwise):
    """The remainder of `a / b`, with the sign of `a`. Integers give 0 where `b` is 0."""

    kernel_operator, numpy_function = "rem", "fmod"


@dialect.op("pow")
class Pow(BinaryElementwise):
    """`a` to the power `b`."""

    a = operand(tensor(FLOAT))
    kernel_operator, numpy_function = "pow", "power"


@dialect.op("maximum", traits=[Trait.COMMUTATIVE])
class Maximum(BinaryElementwise):
    """The greater of `a` and `b`. NaN propagates."""

    kernel_operator, numpy_function = "max", "maximum"


@dialect.op("minimum", traits=[Trait.COMMUTATIVE])
class Minimum(BinaryElementwise):
    """The lesser of `a` and `b`. NaN propagates."""

    kernel_operator, numpy_function = "min", "minimum"


class Bitwise(BinaryElementwise):
    a = operand(tensor(INTEGER_OR_BOOL))
    b = operand(tensor(INTEGER_OR_BOOL))


@dialect.op("and", traits=[Trait.COMMUTATIVE])
class And(Bitwise):
    """Bitwise and; on `i1`, logical."""

    kernel_operator, numpy_function = "and", "bitwise_and"


@dialect.op("or", traits=[Trait.COMMUTATIVE])
class Or(Bitwise):
    """Bitwise or; on `i1`, logical."""

    kernel_operator, numpy_function = "or", "bitwise_or"


@dialect.op("xor", traits=[Trait.COMMUTATIVE])
class Xor(Bitwise):
    """Bitwise exclusive or; on `i1`, logical."""

    kernel_operator, numpy_function = "xor", "bitwise_xor"


class Shift(BinaryElementwise):
    a = operand(tensor(INTEGER))
    b = operand(tensor(INTEGER))

    def element(self, k: KernelBuilder, a: Lanes, b: Lanes) -> Lanes:
        # The machine's shift is undefined from the width on, so the last place is a shift of its own.
        last = 8 * self.a.element.byte_size - 1
        fits = (b >= 0) & (b <= last)
        shifted = k.binary(self.kernel_operator, a, k.select(fits, b, last))
        return k.select(fits, shifted, k.binary(self.kernel_operator, shifted, 1))


@dialect.op("shift_left")
class ShiftLeft(Shift):
    """`a << b`. A `b` that is negative, or the width or more, shifts every bit out."""

    kernel_operator, numpy_function = "shl", "left_shift"


@dialect.op("shift_right")
class ShiftRight(Shift):
    """`a >> b`, keeping a signed `a`'s sign. A `b` that is negative, or the width or more, shifts every bit out."""

    kernel_operator, numpy_function = "shr", "right_shift"


@dialect.op("compare")
class Compare(Elementwise):
    """Compare `a` with `b`. With a NaN, only `ne` holds."""

    a = operand(tensor())
    b = operand(tensor())
    predicate = attribute(choice("eq", "ne", "lt", "le", "gt", "ge"))
    y = result(tensor(BOOL))

    def result_element(self) -> Type:
        super().result_element()
        return I1

    def evaluate(self, a: Array, b: Array) -> Array:
        return as_result(self, getattr(operator, self.predicate)(a, b))

    def element(self, k: KernelBuilder, a: Lanes, b: Lanes) -> Lanes:
        predicate: Any = self.predicate
        return k.compare(predicate, a, b)


@dialect.op("select")
class Select(Elementwise):
    """`a` where `condition` holds, else `b`."""

    condition = operand(tensor(BOOL))
    a = operand(tensor())
    b = operand(tensor())
    y = result(tensor())

    def result_element(self) -> Type:
        if self.a.element != self.b.element:
            raise self.error(f"expects choices of one element type, got {self.a.element} and {self.b.element}")
        return self.a.element

    def evaluate(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition, a, b)

    def element(self, k: KernelBuilder, condition: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return k.select(condition, a, b)


@dialect.op("cast")
class Cast(Elementwise):
    """Convert to the element type `to`. Floats round towards zero, integers wrap, and `i1` means "not zero".

    A float becomes an `i32` first, or an `i64` where `to` has more range. If it is NaN or doesn't fit, that is the
    type's least number, as on x86. For `ui64`, a float from 2**63 up first has 2**64 taken off.
    """

    x = operand(tensor())
    to = attribute(TYPE)
    y = result(tensor())

    def result_element(self) -> Type:
        if not SCALAR.accepts(self.to):
            raise self.error(f"cannot cast to {self.to}")
        return self.to

    def _whole_type(self) -> IntegerType | None:
        """What a float passes through on its way to an integer."""
        if not isinstance(self.x.element, FloatType) or not isinstance(self.to, IntegerType) or self.to == I1:
            return None
        return I32 if self.to.bounds[1] <= I32.bounds[1] else I64

    def evaluate(self, x: Array) -> Array:
        if whole := self._whole_type():
            x, least = x.astype(np.float64), float(whole.bounds[0])
            if self.to == UI64:
                x = np.where(x >= -least, x + 2 * least, x)
            x = np.where(np.abs(x) < -least, x, least).astype(np.int64)
        return as_result(self, x)

    def element(self, k: KernelBuilder, x: Lanes) -> Lanes:
        if whole := self._whole_type():
            least = float(whole.bounds[0])
            if self.to == UI64:
                x = k.select(x >= -least, x + 2 * least, x)
            x = k.cast(k.select(k.function("abs", x) < -least, x, least), whole)
        return k.cast(x, self.to)


def rounded_once(build: Builder, steps: Callable[..., Value], *operands: Value) -> Value:
    """What `steps` builds from `operands`, in the first one's type. Half-precision floats go through it as `f32`."""
    y = steps(*(build(Cast, x, to=F32) if x.element in (F16, BF16) else x for x in operands))
    return y if y.element == operands[0].element else build(Cast, y, to=operands[0].element)


class UnaryElementwise(Elementwise):
    """An op that is one kernel function and one NumPy function."""

    x = operand(tensor(FLOAT))
    y = result(tensor())
    kernel_function: ClassVar[Function]
    numpy_function: ClassVar[str]

    def evaluate(self, x: Array) -> Array:
        return as_result(self, getattr(np, self.numpy_function)(widened(x)))

    def element(self, k: KernelBuilder, x: Lanes) -> Lanes:
        return k.function(self.kernel_function, x)


@dialect.op("abs")
class Abs(UnaryElementwise):
    """The magnitude of `x`."""

    x = operand(tensor(NUMBER))
    kernel_function, numpy_function = "abs", "abs"


@dialect.op("exp")
class Exp(UnaryElementwise):
    """e to the power `x`."""

    kernel_function, numpy_function = "exp", "exp"


@dialect.op("log")
class Log(UnaryElementwise):
    """The natural logarithm."""

    kernel_function, numpy_function = "log", "log"


@dialect.op("sqrt")
class Sqrt(UnaryElementwise):
    """The square root."""

    kernel_function, numpy_function = "sqrt", "sqrt"


@dialect.op("tanh")
class Tanh(UnaryElementwise):
    """The hyperbolic tangent."""

    kernel_function, numpy_function = "tanh", "tanh"


def _erf(x: Array) -> Array:
    erf: Callable[[Array], Array] = np.frompyfunc(math.erf, 1, 1)
    return np.asarray(erf(x.astype(np.float64)), np.float64)


@dialect.op("erf")
class Erf(UnaryElementwise):
    """The error function."""

    kernel_function = "erf"

    def evaluate(self, x: Array) -> Array:
        return as_result(self, _erf(x))


_NUMPY_NAMES = {
    **{name: name for name in ("ceil", "floor", "expm1", "log1p", "sin", "cos", "tan", "sinh", "cosh")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "round": "rint",
}


@dialect.op("math")
class Math(UnaryElementwise):
    """One of the rarer functions of C's `math.h`, by name. `round` rounds halves to even."""

    function = attribute(choice(*sorted(_NUMPY_NAMES)))

    def evaluate(self, x: Array) -> Array:
        return as_result(self, getattr(np, _NUMPY_NAMES[self.function])(widened(x)))

    def element(self, k: KernelBuilder, x: Lanes) -> Lanes:
        function: Any = self.function
        return k.function(function, x)


@dialect.op("neg")
class Neg(UnaryElementwise):
    """`-x`."""

    x = operand(tensor(NUMBER))
    numpy_function = "negative"

    def element(self, k: KernelBuilder, x: Lanes) -> Lanes:
        return -x


@dialect.op("relu")
class Relu(UnaryElementwise):
    """`max(x, 0)`. NaN propagates."""

    x = operand(tensor(NUMBER))

    def evaluate(self, x: Array) -> Array:
        return as_result(self, np.maximum(x, 0))

    def element(self, k: KernelBuilder, x: Lanes) -> Lanes:
        return k.maximum(x, 0)


@dialect.op("clamp")
class Clamp(UnaryElementwise):
    """`min(max(x, low), high)`. NaN propagates."""

    x = operand(tensor(NUMBER))
    low = attribute(float)
    high = attribute(float)

    def verify(self) -> None:
        for bound in (self.low, self.high):
            if math.isnan(bound):
                raise self.error("expects bounds that are not NaN")
            check_fits(self, "a bound", bound, self.x.element)

    def evaluate(self, x: Array) -> Array:
        low, high = (as_result(self, np.asarray(bound)) for bound in (self.low, self.high))
        return as_result(self, np.minimum(np.maximum(x, low), high))

    def element(self, k: KernelBuilder, x: Lanes) -> Lanes:
        return k.minimum(k.maximum(x, self.low), self.high)


@dialect.op("sigmoid")
class Sigmoid(UnaryElementwise):
    """`1 / (1 + exp(-x))`."""

    def evaluate(self, x: Array) -> Array:
        return as_result(self, 1 / (1 + np.exp(-widened(x))))

    def element(self, k: KernelBuilder, x: Lanes) -> Lanes:
        return 1 / (1 + k.function("exp", -x))


_NORMAL_TAIL = (
    1.57892973e-07, -1.14433825e-06, 7.66259747e-06, 4.99959554e-05, 2.93753293e-05, 0.00328743188, 0.021136958,
    0.0498678428, 1.0,
)  # fmt: skip
"""The normal distribution's mass above `t` is `0.5 / p(t)**16`, for this polynomial `p`, highest power first.

It is a minimax fit: in `f32` the error is under 1e-6, and under 1e-4 of the value up to `t` = 5.
"""
_GELU_SLOPE = 2 * math.sqrt(2 / math.pi)
_GELU_CUBE = 0.044715


@dialect.op("gelu")
class Gelu(UnaryElementwise):
    """`x` times the normal distribution's mass below `x`; `approximate` uses the tanh formula."""

    approximate = attribute(bool, default=False)

    def evaluate(self, x: Array) -> Array:
        x = x.astype(np.float64)
        if self.approximate:
            return as_result(self, x / 2 * (1 + np.tanh(_GELU_SLOPE / 2 * (x + _GELU_CUBE * x * x * x))))
        return as_result(self, x / 2 * (1 + _erf(x / math.sqrt(2))))

    def element(self, k: KernelBuilder, x: Lanes) -> Lanes:
        """In `f32`, `1 + erf` and `1 + tanh` would cancel to noise where `x` is well below zero."""
        if self.approximate:
            return x / (1 + k.function("exp", x * k.multiply_add(x * x, -_GELU_SLOPE * _GELU_CUBE, -_GELU_SLOPE)))
        if x.type == F64:
            return x * k.multiply_add(k.function("erf", x * math.sqrt(0.5)), 0.5, 0.5)
        distance = k.function("abs", x)
        power = k.multiply_add(distance, *_NORMAL_TAIL[:2])
        for coefficient in _NORMAL_TAIL[2:]:
            power = k.multiply_add(power, distance, coefficient)
        for _ in range(4):
            power = power * power
        tail = 0.5 / power
        return x * k.select(x < 0, tail, 1 - tail)

    def legalize(self, build: Builder) -> Value:
        def affine(x: Value, slope: float, offset: float = 0) -> Value:
            y = build(Mul, x, constant(build, slope, x.element))
            return build(Add, y, constant(build, offset, x.element)) if offset else y

        def steps(x: Value) -> Value:
            if self.approximate:
                slopes = affine(build(Mul, x, x), _GELU_SLOPE / 2 * _GELU_CUBE, _GELU_SLOPE / 2)
                curve = build(Tanh, build(Mul, x, slopes))
            else:
                curve = build(Erf, affine(x, math.sqrt(0.5)))
            return build(Mul, x, affine(curve, 0.5, 0.5))

        return rounded_once(build, steps, self.x)

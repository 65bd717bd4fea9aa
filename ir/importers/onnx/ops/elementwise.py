"""Arithmetic, logic, casts and activations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from ir.core.dtypes import to_dtype
from ir.core.operation import Op
from ir.core.types import F64, I1, I64, IntegerType
from ir.dialects import mem, nn
from ir.importers.onnx.node import Converters, Node
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import Error, UnsupportedError

converts = Converters()

_UNARY: dict[str, type[Op]] = {
    "Abs": nn.Abs, "Exp": nn.Exp, "Log": nn.Log, "Neg": nn.Neg, "Relu": nn.Relu, "Sigmoid": nn.Sigmoid,
    "Sqrt": nn.Sqrt, "Tanh": nn.Tanh,
}  # fmt: skip
_BINARY: dict[str, type[Op]] = {
    "Add": nn.Add, "Sub": nn.Sub, "Mul": nn.Mul, "Div": nn.Div, "And": nn.And, "Or": nn.Or, "Xor": nn.Xor,
    "BitwiseAnd": nn.And, "BitwiseOr": nn.Or, "BitwiseXor": nn.Xor,
}  # fmt: skip
_VARIADIC: dict[str, type[Op]] = {"Sum": nn.Add, "Mean": nn.Add, "Max": nn.Maximum, "Min": nn.Minimum}
_PREDICATES = {"Equal": "eq", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge"}

ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "Relu": (lambda x: x.apply(nn.Relu), {}),
    "Tanh": (lambda x: x.apply(nn.Tanh), {}),
    "Sigmoid": (lambda x: x.apply(nn.Sigmoid), {}),
    "Softsign": (lambda x: x / (abs(x) + 1), {}),
    # `log(1 + exp(x))`, in a form that doesn't overflow.
    "Softplus": (lambda x: x.maximum(0) + (-abs(x)).apply(nn.Exp).math("log1p"), {}),
    "LeakyRelu": (lambda x, alpha: (x * alpha).where(x < 0, x), {"alpha": 0.01}),
    "ThresholdedRelu": (lambda x, alpha: x.where(x > alpha, 0), {"alpha": 1.0}),
    "Elu": (lambda x, alpha: (x.math("expm1") * alpha).where(x < 0, x), {"alpha": 1.0}),
    "Affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1.0, "beta": 0.0}),
    "ScaledTanh": (lambda x, alpha, beta: (x * beta).apply(nn.Tanh) * alpha, {"alpha": 1.0, "beta": 1.0}),
    "HardSigmoid": (lambda x, alpha, beta: (x * alpha + beta).clip(0, 1), {"alpha": 0.2, "beta": 0.5}),
}
"""The functions that other ops can name, each with the defaults of its parameters."""


@converts(*_UNARY)
def unary(node: Node) -> Tensor:
    return node.input().apply(_UNARY[node.proto.op_type])


@converts("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Expm1", "Log1p")
@converts("Ceil", "Floor", "Round")
def math_function(node: Node) -> Tensor:
    return node.input().math(node.proto.op_type.lower())


@converts(*_BINARY)
def binary(node: Node) -> Tensor:
    return node.input(0).apply(_BINARY[node.proto.op_type], node.input(1))


@converts(*_VARIADIC)
def variadic(node: Node) -> Tensor:
    if node.proto.op_type in ("Sum", "Mean"):
        node.compute_in_f32()
    parts, kind = node.inputs, _VARIADIC[node.proto.op_type]
    total = functools.reduce(lambda total, part: total.apply(kind, part), parts)
    return total / len(parts) if node.proto.op_type == "Mean" else total


@converts(*_PREDICATES)
def compare(node: Node) -> Tensor:
    return node.input(0).apply(nn.Compare, node.input(1), predicate=_PREDICATES[node.proto.op_type])


@converts("Not", "BitwiseNot")
def invert(node: Node) -> Tensor:
    return ~node.input()


@converts("Erf")
def erf(node: Node) -> Tensor:
    x = node.input()
    return (x if x.is_float else x.cast(F64)).apply(nn.Erf).cast(x.element)


@converts("Reciprocal")
def reciprocal(node: Node) -> Tensor:
    return 1 / node.input()


@converts("Sign")
def sign(node: Node) -> Tensor:
    x = node.input()
    return x.like(1).where(x > 0, x.like(-1).where(x < 0, x))


@converts("Pow")
def power(node: Node) -> Tensor:
    base, exponent = node.input(0), node.input(1)
    if base.is_float and (exponent.element == base.element or _is_exact_in(exponent, base)):
        return base.apply(nn.Pow, exponent.cast(base.element))
    if base.is_float or exponent.is_float:
        return base.cast(F64).apply(nn.Pow, exponent.cast(F64)).cast(base.element)
    return _integer_power(base, exponent.cast(I64))


def _is_exact_in(x: Tensor, other: Tensor) -> bool:
    known = x.value.constant
    return known is not None and np.array_equal(known.astype(to_dtype(other.element)).astype(known.dtype), known)


def _integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    """By squaring, since a float would round a large result. Past 63, only 0, 1 and -1 don't overflow."""
    known = exponent.value.constant
    result, square = base.like(1), base
    steps = abs(exponent).where(abs(exponent) < 64, (exponent & 1) + 62)
    for bit in range(6 if known is None else min(int(abs(known).max(initial=0)).bit_length(), 6)):
        result, square = (result * square).where((steps & 1 << bit).differs(0), result), square * square
    return result.where((exponent >= 0) | abs(base).equals(1), 0)


@converts("Mod")
def modulo(node: Node) -> Tensor:
    a, b = node.input(0), node.input(1)
    if node.flag("fmod"):
        return a.apply(nn.Rem, b)
    remainder = a.modulo(b)
    # A zero takes the divisor's sign too.
    return a.like(-0.0).where(b < 0, 0).where(remainder.equals(0), remainder) if a.is_float else remainder


@converts("BitShift")
def shift(node: Node) -> Tensor:
    is_left = node.choice("direction", "", "LEFT", "RIGHT") == "LEFT"
    node.string("direction")
    return node.input(0).apply(nn.ShiftLeft if is_left else nn.ShiftRight, node.input(1))


@converts("IsNaN")
def is_nan(node: Node) -> Tensor:
    return node.input().differs(node.input())


@converts("IsInf")
def is_infinite(node: Node) -> Tensor:
    x = node.input()
    negative, positive = node.flag("detect_negative", True), node.flag("detect_positive", True)
    if not negative and not positive:
        return node.emit.full(x.shape, False, I1)
    return (abs(x) if negative and positive else x).equals(math.inf if positive else -math.inf)


@converts("Where")
def where(node: Node) -> Tensor:
    return node.input(1).where(node.input(0), node.input(2))


@converts("Cast", "CastLike")
def cast(node: Node) -> Tensor:
    node.ignore("saturate", "round_mode")  # They concern only the 8-bit floats.
    to = node.element("to") if node.proto.op_type == "Cast" else node.input(1).element
    return node.input(widen=True).cast(to)


@converts("BitCast")
def bit_cast(node: Node) -> Tensor:
    x, to = node.input(), node.element("to")
    if to.byte_size != x.element.byte_size:
        raise Error(f"{x.element} and {to} differ in width")
    if I1 in (to, x.element):
        return x.cast(to)
    return x.apply(mem.View, dtype=to)


@converts("Clip")
def clip(node: Node) -> Tensor:
    x = node.input()
    if node.version < 11:
        limit = float(np.finfo(np.float32).max)
        return x.clip(node.float("min", -limit), node.float("max", limit))
    low, high = node.optional(1), node.optional(2)
    x = x.maximum(low.reshape()) if low else x
    return x.minimum(high.reshape()) if high else x


def activated(node: Node, x: Tensor, name: str) -> Tensor:
    """The node's attributes give the function's parameters."""
    function, defaults = ACTIVATIONS[name]
    return function(x, *(node.float(parameter, default) for parameter, default in defaults.items()))


@converts("Softsign", "Softplus", "LeakyRelu", "ThresholdedRelu", "Elu", "HardSigmoid", rounds_once=True)
def activation(node: Node) -> Tensor:
    return activated(node, node.input(), node.proto.op_type)


@converts("PRelu", rounds_once=True)
def parametric_relu(node: Node) -> Tensor:
    x = node.input()
    if node.version < 7:
        raise UnsupportedError("opsets before 7 are not supported")
    return (x * node.input(1)).where(x < 0, x)


@converts("Selu", "Celu", rounds_once=True)
def exponential_linear(node: Node) -> Tensor:
    x, is_selu = node.input(), node.proto.op_type == "Selu"
    alpha = node.float("alpha", 1.6732631921768188 if is_selu else 1.0)
    y = (alpha * (x if is_selu else x / alpha).math("expm1")).where(x < 0, x)
    return y * node.float("gamma", 1.0507010221481323) if is_selu else y


@converts("HardSwish", rounds_once=True)
def hard_swish(node: Node) -> Tensor:
    return node.input() * (node.input() * (1 / 6) + 0.5).clip(0, 1)


@converts("Shrink", rounds_once=True)
def shrink(node: Node) -> Tensor:
    given, bias, threshold = node.input(), node.float("bias", 0.0), node.float("lambd", 0.5)
    x = given.cast(F64) if isinstance(given.element, IntegerType) else given
    return (x + bias).where(x < -threshold, (x - bias).where(x > threshold, 0)).cast(given.element)


@converts("Gelu")
def gelu(node: Node) -> Tensor:
    return node.input().apply(nn.Gelu, approximate=node.choice("approximate", "none", "tanh") == "tanh")

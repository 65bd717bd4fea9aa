"""Elementwise ops. Where ONNX leaves a case undefined, such as a division by zero, further nodes define it."""

from __future__ import annotations

from ir.core.operation import Op
from ir.core.types import F32, F64, I1, I32, I64, UI64, FloatType, IntegerType
from ir.dialects import nn
from ir.dialects.nn import random
from ir.exporters.onnx.graph import Converters, Graph, Tensor

converts = Converters()

_NAMES: dict[type[Op], str] = {nn.Maximum: "Max", nn.Minimum: "Min"}
_PREDICATES = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Less", "ge": "LessOrEqual"}
"""The last two swap their operands: a compiler may take `Greater` for "not `LessOrEqual`", which holds for NaN."""


def _is_unsigned(op: Op) -> bool:
    return isinstance(element := op.result.element, IntegerType) and element.is_unsigned


@converts(nn.Add | nn.Sub | nn.Mul | nn.Pow | nn.Maximum | nn.Minimum)
@converts(nn.Abs | nn.Exp | nn.Log | nn.Sqrt | nn.Tanh | nn.Erf | nn.Sigmoid)
def _same(graph: Graph, op: Op) -> Tensor:
    return graph(_NAMES.get(type(op), type(op).__name__), *op.operands)


@converts(nn.Div | nn.Rem)
def _divide(graph: Graph, op: nn.Div | nn.Rem) -> Tensor:
    a, b, is_quotient = op.a, op.b, isinstance(op, nn.Div)
    if isinstance(a.element, FloatType):
        return graph("Div", a, b) if is_quotient else graph("Mod", a, b, fmod=1)
    # Dividing by 0, or the least number by -1, may trap. For both, the quotient is `a * b` and the remainder 0.
    is_special = graph("Equal", b, 0)
    if not _is_unsigned(op):
        is_special = graph("Or", is_special, graph("Equal", b, -1))
    divisor = graph("Where", is_special, 1, b)
    quotient = graph("Div", a, divisor)
    if is_quotient:
        return graph("Where", is_special, graph("Mul", a, b), quotient)
    return graph("Sub", a, graph("Mul", quotient, divisor))


@converts(nn.And | nn.Or | nn.Xor)
def _bitwise(graph: Graph, op: Op) -> Tensor:
    return graph(("" if op.result.element == I1 else "Bitwise") + type(op).__name__, *op.operands)


@converts(nn.ShiftLeft | nn.ShiftRight)
def _shift(graph: Graph, op: nn.ShiftLeft | nn.ShiftRight) -> Tensor:
    """ONNX shifts only unsigned numbers, and by less than their width."""
    width = 8 * op.a.element.byte_size
    bits, is_left = IntegerType(width, "u"), isinstance(op, nn.ShiftLeft)
    a, b = graph.cast(op.a, bits), graph.cast(op.b, bits)

    def shifted(x: Tensor) -> Tensor:
        moved = graph("BitShift", x, graph("Min", b, width - 1), direction="LEFT" if is_left else "RIGHT")
        return graph("Mul", moved, graph.cast(graph("Less", b, width), bits))

    if is_left or _is_unsigned(op):
        return graph.cast(shifted(a), op.y.element)
    signs = graph("Mul", graph.cast(graph("Less", op.a, 0), bits), bits.bounds[1])
    return graph.cast(graph("BitwiseXor", shifted(graph("BitwiseXor", a, signs)), signs), op.y.element)


@converts(nn.Compare)
def _compare(graph: Graph, op: nn.Compare) -> Tensor:
    if op.predicate == "ne":
        is_nan_test = op.a is op.b and isinstance(op.a.element, FloatType)
        return graph("IsNaN", op.a) if is_nan_test else graph("Not", graph("Equal", op.a, op.b))
    a, b = (graph.cast(x, I32) if x.element == I1 else x for x in op.operands)
    return graph(_PREDICATES[op.predicate], *((b, a) if op.predicate in ("gt", "ge") else (a, b)))


@converts(nn.Select)
def _select(graph: Graph, op: nn.Select) -> Tensor:
    return graph("Where", *op.operands)


@converts(nn.Cast)
def _cast(graph: Graph, op: nn.Cast) -> Tensor:
    if not isinstance(op.x.element, FloatType) or not isinstance(op.to, IntegerType):
        return graph.cast(op.x, op.to)
    if op.to == I1:  # NaN is true, which not every compiler's `Cast` makes it.
        return graph("Not", graph("Equal", op.x, 0))
    whole = I32 if op.to.bounds[1] <= I32.bounds[1] else I64
    x, least = graph.cast(op.x, F64 if op.x.element == F64 else F32), float(whole.bounds[0])
    if op.to == UI64:
        x = graph("Where", graph("Less", x, -least), x, graph("Add", x, 2 * least))
    fitting = graph("Where", graph("Less", graph("Abs", x), -least), x, least)
    return graph.cast(graph.cast(fitting, whole), op.to)


@converts(nn.Math)
def _math(graph: Graph, op: nn.Math) -> Tensor:
    """ONNX has no `expm1` or `log1p`, and their plain formulas would lose all accuracy near zero."""
    x = op.x
    if op.function == "expm1":
        return graph("Mul", graph("Tanh", graph("Mul", x, 0.5)), graph("Add", graph("Exp", x), 1))
    if op.function == "log1p":
        near = graph("Mul", graph("Atanh", graph("Div", x, graph("Add", x, 2))), 2)
        return graph("Where", graph("Less", graph("Abs", x), 0.5), near, graph("Log", graph("Add", x, 1)))
    return graph(op.function.capitalize(), x)


@converts(nn.Neg)
def _negate(graph: Graph, op: nn.Neg) -> Tensor:
    return graph("Sub", 0, op.x) if _is_unsigned(op) else graph("Neg", op.x)


@converts(nn.Relu)
def _relu(graph: Graph, op: nn.Relu) -> Tensor:
    return graph.tensor(op.x) if _is_unsigned(op) else graph("Relu", op.x)


@converts(nn.Clamp)
def _clamp(graph: Graph, op: nn.Clamp) -> Tensor:
    return graph("Clip", op.x, min(op.low, op.high), op.high)


@converts(nn.Gelu)
def _gelu(graph: Graph, op: nn.Gelu) -> Tensor:
    return graph("Gelu", op.x, approximate="tanh" if op.approximate else "none")


@converts(nn.RandomBits)
def _random_bits(graph: Graph, op: nn.RandomBits) -> Tensor:
    def mixed(bits: Tensor, places: int) -> Tensor:
        return graph("BitwiseXor", bits, graph("BitShift", bits, places, direction="RIGHT"))

    steps = graph("Mul", graph("Add", graph.cast(op.counter, UI64), 1), random.INCREMENT)
    bits = graph("Add", graph.cast(op.key, UI64), steps)
    for places, factor in random.ROUNDS:
        bits = graph("Mul", mixed(bits, places), factor)
    return graph.cast(mixed(bits, random.LAST_SHIFT), I64)


@converts(nn.Rotary)
def _rotary(graph: Graph, op: nn.Rotary) -> Tensor:
    *outer, width = op.x.shape
    pairs, axis = ((width // 2, 2), -1) if op.interleaved else ((2, width // 2), -2)
    x = graph.reshape(op.x, (*outer, *pairs))
    turned = graph("Concat", graph("Neg", graph.slice(x, axis, 1, 2)), graph.slice(x, axis, 0, 1), axis=axis)
    return graph("Add", graph("Mul", op.x, op.cos), graph("Mul", graph.reshape(turned, op.x.shape), op.sin))

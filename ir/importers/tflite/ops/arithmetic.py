"""Functions of two or more tensors, element by element."""

from __future__ import annotations

from ir.core.types import F64, I16, I32
from ir.dialects import nn
from ir.importers.tflite import fixed_point
from ir.importers.tflite.fixed_point import scaled, single
from ir.importers.tflite.node import BOOL, BYTES, FLOAT, INTEGERS, NUMBERS, REAL, Converters, Node
from ir.importers.vocabulary.tensor import Tensor

converts = Converters()

BYTE_HEADROOM = 20
"""Bytes are shifted left by this much before they are summed, to keep their precision on a common scale."""
_PLAIN = {"MAXIMUM": nn.Maximum, "MINIMUM": nn.Minimum, "POW": nn.Pow, "LOGICAL_AND": nn.And, "LOGICAL_OR": nn.Or}
_PREDICATES = {
    "EQUAL": "eq", "NOT_EQUAL": "ne", "LESS": "lt", "LESS_EQUAL": "le", "GREATER": "gt", "GREATER_EQUAL": "ge",
}  # fmt: skip


def _on_common_scale(node: Node, headroom: int) -> tuple[Tensor, Tensor, float]:
    """The two inputs, and the scale that they then share."""
    scales = node.quantization(0).scale, node.quantization(1).scale
    common = 2 * max(scales)
    a, b = (scaled(node.centred(position) << headroom, scale / common) for position, scale in enumerate(scales))
    return a, b, common / (1 << headroom)


@converts("ADD", "SUB", types=NUMBERS)
def add(node: Node) -> Tensor:
    a, b, kind = node.input(0), node.input(1), nn.Sub if node.kind == "SUB" else nn.Add
    if not node.is_quantized:
        if (node.kind, a.element) == ("ADD", I32) and node.limits() != node.limits("NONE"):
            node.warn_of_difference("ignores the fused activation")
        return node.activate(a.apply(kind, b))
    left, right, result = node.quantization(0), node.quantization(1), node.result()
    if a.element == I16:
        a, b, scale = _on_common_scale(node, 15)
        return result.requantize(a.apply(kind, b), scale / result.scale)
    operands = {"a_scale": left.scale, "a_zero_point": left.zero_point}
    operands |= {"b_scale": right.scale, "b_zero_point": right.zero_point}
    return a.apply(nn.QuantizedAdd, b, scale=result.scale, subtract=kind is nn.Sub, **operands, **result.saturation)


def summands(node: Node, x: Tensor) -> tuple[Tensor, Tensor, float]:
    """Bytes on the first input's scale, ready to be summed; what their sum starts from; and its ratio to the output.

    TFLite Micro starts from the byte 0, not from the zero point.
    """
    given = node.quantization()
    terms, start = (given.centred(each) << BYTE_HEADROOM - 1 for each in (x, x.like(0)))
    return terms, start, 2 * given.scale / ((1 << BYTE_HEADROOM) * node.result().scale)


@converts("ADD_N", types=(*FLOAT, "int8", *INTEGERS))
def add_n(node: Node) -> Tensor:
    """As in TFLite Micro, `int8` inputs all count in the first one's scale, and the byte 0 is one more term."""
    if not node.is_quantized:
        return sum(node.inputs[1:], node.input())
    _, start, ratio = summands(node, node.input())
    return node.result().requantize(sum((summands(node, x)[0] for x in node.inputs), start), ratio)


@converts("MUL", types=NUMBERS)
def mul(node: Node) -> Tensor:
    if not node.is_quantized:
        return node.activate(node.input(0) * node.input(1))
    scale, result = node.quantization(0).scale * node.quantization(1).scale, node.result()
    return result.requantize(node.centred(0) * node.centred(1), scale / result.scale)


@converts("DIV", types=NUMBERS)
def div(node: Node) -> Tensor:
    """Integers that are divided by zero give zero."""
    if not node.is_quantized:
        return node.activate(node.input(0) / node.input(1))
    a, b, result = node.centred(0), node.centred(1), node.result()
    ratio = single(node.quantization(0).scale) / (single(node.quantization(1).scale) * single(result.scale))
    multiplier, shift = fixed_point.split_scales(ratio)
    a = (-a).where(b < 0, a).where(b.differs(0), 0)
    (inverse, length), headroom = fixed_point.inverse(abs(b)), 31 - fixed_point.bit_length((~a).where(a < 0, a))
    quotient = fixed_point.multiply(fixed_point.multiply(a << headroom, inverse), int(multiplier))
    return result.saturated(fixed_point.shift_right(quotient, (length + headroom - (1 + int(shift))).maximum(1)))


@converts("SQUARED_DIFFERENCE", types=(*REAL, "int32"))
def squared_difference(node: Node) -> Tensor:
    if not node.is_quantized:
        difference = node.input(0) - node.input(1)
        return difference * difference
    (a, b, scale), result = _on_common_scale(node, 0 if node.input().element == I16 else 7), node.result()
    difference = a - b
    return result.requantize(difference * difference, scale * scale / result.scale)


@converts("FLOOR_DIV", types=NUMBERS)
def floor_div(node: Node) -> Tensor:
    """Integers that are divided by zero give zero."""
    a, b = node.input(0), node.input(1)
    if a.is_float:
        # A quotient in single precision may round up to the next whole number.
        return (a.cast(F64) / b.cast(F64)).math("floor").cast(a.element)
    return a / b - a.modulo(b).differs(a.apply(nn.Rem, b)).cast(a.element)


@converts("FLOOR_MOD", types=NUMBERS)
def floor_mod(node: Node) -> Tensor:
    return node.input(0).modulo(node.input(1))


@converts("MAXIMUM", "MINIMUM", types=NUMBERS)
@converts("POW", types=FLOAT)
@converts("LOGICAL_AND", "LOGICAL_OR", types=BOOL)
def plain(node: Node) -> Tensor:
    return node.input(0).apply(_PLAIN[node.kind], node.input(1))


@converts(*_PREDICATES, types=NUMBERS + BOOL)
def compare(node: Node) -> Tensor:
    """Only bytes may differ in scale."""
    a, b = node.input(0), node.input(1)
    if node.stored(0).type_name in BYTES and node.stored(0).scales.size:
        a, b = (scaled(node.centred(position) << 8, node.quantization(position).scale) for position in (0, 1))
    return a.apply(nn.Compare, b, predicate=_PREDICATES[node.kind])


@converts("SELECT", "SELECT_V2")
def select(node: Node) -> Tensor:
    condition, a = node.input(0), node.input(1)
    picks_rows = node.kind == "SELECT" and condition.rank == 1
    return a.where(condition.along(0, a.rank) if picks_rows else condition, node.input(2))


@converts("PRELU", types=REAL)
def prelu(node: Node) -> Tensor:
    if not node.is_quantized:
        x = node.input()
        return x.where(x >= 0, x * node.input(1))
    x, result = node.centred(), node.result()
    ratio = node.quantization().scale / result.scale
    below = result.requantize(x * node.centred(1), ratio * node.quantization(1).scale)
    return result.requantize(x, ratio).where(x >= 0, below)

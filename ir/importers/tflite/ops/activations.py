"""Functions of one tensor, element by element. On bytes, most are tables."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ir.core.operation import Block
from ir.core.types import F32, F64, I8, I16, I32, UI8
from ir.dialects import nn
from ir.importers.tflite import fixed_point, tables
from ir.importers.tflite.fixed_point import scaled, single
from ir.importers.tflite.node import BOOL, BYTES, FLOAT, INTEGERS, REAL, Converters, Node
from ir.importers.tflite.quantization import every_byte, tabulated
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import UnsupportedError
from ir.support.lazy import Array

converts = Converters()

Function = Callable[[Tensor], Tensor]

_FUNCTIONS: dict[str, Function] = {
    "CEIL": lambda x: x.math("ceil"),
    "COS": lambda x: x.math("cos"),
    "ELU": lambda x: x.math("expm1").where(x < 0, x),
    "EXP": lambda x: x.apply(nn.Exp),
    "FLOOR": lambda x: x.math("floor"),
    "LOG": lambda x: x.apply(nn.Log),
    "LOGISTIC": lambda x: x.apply(nn.Sigmoid),
    "ROUND": lambda x: x.math("round"),
    "SIN": lambda x: x.math("sin"),
    "SQRT": lambda x: x.apply(nn.Sqrt),
    "SQUARE": lambda x: x * x,
    "TANH": lambda x: x.apply(nn.Tanh),
}
_SQUASHES = {"LOGISTIC": (tables.logistic, 1 / 256, -128), "TANH": (tables.tanh, 1 / 128, 0)}
"""The table that TFLite makes in fixed point, and the output's scale and zero point that it is for."""


def interpolated(x: Tensor, knots: Array) -> Tensor:
    """The lines between 513 `knots`, at numbers in the range of `int16`. Both are `i32`."""
    table, place = x.emit.constant(knots), (x >> 7) + 256
    left, right = (table.apply(nn.Gather, each, clamps=True).cast(I32) for each in (place, place + 1))
    return left + (((right - left) * (x & 127) + 64) >> 7)


def _by_floats(node: Node, function: Function) -> Tensor:
    """`function`, which takes floats. For integers it is worked out now: on each byte, or at the knots of `int16`."""
    x = node.input()
    if x.is_float:
        return function(x)

    def evaluate(real: Array) -> Array:
        with x.emit.inside(Block()):
            return function(x.emit.constant(real, F64)).cast(F32).static()

    given, result = node.quantization(), node.result()
    if x.element == I16:
        if result.zero_point:
            raise UnsupportedError("int16 values whose zero point is not 0")
        return interpolated(x.cast(I32), tables.knots(evaluate, given.scale, given.zero_point, result.scale)).cast(I16)
    real = single(given.scale) * single(every_byte(x).astype(np.int32) - given.zero_point)
    return x.emit.constant(result.nearest(evaluate(real) * (1 / single(result.scale)))).take(x)


@converts("CEIL", "COS", "FLOOR", "ROUND", "SIN", "SQRT", "SQUARE", types=FLOAT)
@converts("ELU", "EXP", "LOG", types=REAL)
def function(node: Node) -> Tensor:
    return _by_floats(node, _FUNCTIONS[node.kind])


@converts("GELU", types=REAL)
def gelu(node: Node) -> Tensor:
    return _by_floats(node, lambda x: x.apply(nn.Gelu, approximate=node.option("Approximate", False)))


@converts("NEG", types=FLOAT + INTEGERS)
def neg(node: Node) -> Tensor:
    return -node.input()


@converts("LOGICAL_NOT", types=BOOL)
def logical_not(node: Node) -> Tensor:
    return ~node.input()


@converts("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", types=REAL)
def rectify(node: Node) -> Tensor:
    if not node.is_quantized or node.quantization() == node.result("NONE"):
        return node.activate(node.input(), node.kind)
    given, result = node.quantization(), node.result(node.kind)
    if node.kind == "RELU6" and given.element != UI8:
        node.warn_of_difference("ignores the output's scale and zero point")
    return result.requantize(node.input(), given.scale / result.scale, given.zero_point)


@converts("LEAKY_RELU", types=REAL)
def leaky_relu(node: Node) -> Tensor:
    x, alpha = node.input(), node.option("Alpha", 0.0)
    if x.is_float:
        return x.where(x > 0, x * alpha)
    given, result = node.quantization(), node.result()
    above, below = (given.scale * slope / result.scale for slope in (1, alpha))

    def leak(x: Tensor) -> Tensor:
        x = given.centred(x)
        return result.saturated(scaled(x, above).where(x >= 0, scaled(x, below)))

    return tabulated(x, leak)


@converts("ABS", types=(*REAL, "int32"))
def absolute(node: Node) -> Tensor:
    if not node.is_quantized or not node.stored().scales.size:
        return abs(node.input())
    given, result = node.quantization(), node.result()
    return tabulated(node.input(), lambda x: result.requantize(abs(given.centred(x)), given.scale / result.scale))


@converts("RSQRT", types=REAL)
def rsqrt(node: Node) -> Tensor:
    """A negative integer gives the greatest value, as zero does."""
    if not node.is_quantized:
        return 1 / node.input().apply(nn.Sqrt)
    given, result, headroom = node.quantization(), node.result(), 20
    multiplier, shift = fixed_point.split_scales(1 / (math.sqrt(given.scale) * result.scale))

    def inverse_root(x: Tensor) -> Tensor:
        x = given.centred(x)
        root, places = fixed_point.inverse_root(x)
        y = result.rescale(
            fixed_point.rescale(x.like(1), root, places + headroom), multiplier, np.maximum(shift - headroom, -31)
        )
        return y.where(x > 0, result.element.bounds[1])

    return tabulated(node.input(), inverse_root)


@converts("HARD_SWISH", types=FLOAT + BYTES)
def hard_swish(node: Node) -> Tensor:
    x = node.input()
    if x.is_float:
        return x * (x + 3).clip(0, 6) / 6
    given, result = node.quantization(), node.result()
    # TFLite works in 16 bits: on the input shifted left by 7, and on a gate for which 32768 stands for 3.
    ratios = single(given.scale / 128) / single([result.scale, 3 / 32768])
    multipliers, shifts = fixed_point.split_scales(ratios)
    (to_result, to_gate), (result_shift, gate_shift) = fixed_point.shortened(multipliers).tolist(), shifts.tolist()
    if result_shift > 0:
        raise UnsupportedError("an output whose scale is under 1/128 of the input's")

    def times(x: Tensor, multiplier: int) -> Tensor:
        return (x * multiplier + (1 << 14)) >> 15

    def raised(x: Tensor, places: int) -> Tensor:
        return fixed_point.shift_left(x, max(places, 0)).clip(*I16.bounds)

    def swish(x: Tensor) -> Tensor:
        x = given.centred(x) << 7
        gate = raised(times(raised(x, gate_shift - 1), to_gate), min(gate_shift, 1))
        gate = (fixed_point.shift_right(gate, max(-gate_shift, 0)) + (1 << 15)) >> 1
        return result.saturated(fixed_point.shift_right(gate * times(x, to_result) / (1 << 15), -result_shift))

    return tabulated(x, swish)


@converts(*_SQUASHES, types=REAL)
def squash(node: Node) -> Tensor:
    x, (table, scale, zero_point) = node.input(), _SQUASHES[node.kind]
    if x.element == I16:
        return squash_words(x, node.quantization().scale, node.kind == "TANH")
    if x.element == I8:
        # Some writers divide the range by 255, which is within a step.
        if node.result().zero_point == zero_point and math.isclose(node.result().scale, scale, rel_tol=1e-2):
            return x.emit.constant(table(*node.quantization()[:2])).take(x)
        node.warn_of_difference("ignores the output's scale and zero point")
    return _by_floats(node, _FUNCTIONS[node.kind])


def squash_words(x: Tensor, scale: float, is_tanh: bool) -> Tensor:
    """The logistic function or tanh of `int16`, with 15 fraction bits. Both are drawn from one table's knots."""
    # The argument goes to steps of 1/12288. Knots are 512 steps apart, or 256 for tanh, which is twice as steep.
    power = round(math.log2(scale))
    ratio = 12288 * (2.0**power if abs(math.log2(scale) - power) < 1e-3 and -12 <= power <= is_tanh - 12 else scale)
    shift = next((places for places in range(31) if ratio * 2**places > 32767 / 2), 31)
    x = (x.cast(I32) * min(int(ratio * 2**shift), 65535) + (1 << shift >> 1)) >> shift
    bits, magnitude, table = 8 if is_tanh else 9, abs(x), x.emit.constant(tables.sigmoid_knots())
    place = magnitude >> bits
    left, right = (table.apply(nn.Gather, each, clamps=True).cast(I32) for each in (place, place + 1))
    height = (left << bits) + (right - left) * (magnitude & (1 << bits) - 1)
    if is_tanh:
        above = (height - ((1 << 23) - (1 << 7))) >> 8
        return (-above).where(x < 0, above).cast(I16)
    above = ((height + (1 << 9)) >> 10).where(place < 255, 32767)
    return ((1 << 15) - above).where(x < 0, above).cast(I16)

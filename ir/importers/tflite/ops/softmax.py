"""Softmax and its logarithm, along the last axis."""

from __future__ import annotations

import math

import numpy as np

from ir.core.types import I16, I32, I64
from ir.dialects import nn
from ir.importers.tflite import fixed_point, tables
from ir.importers.tflite.fixed_point import SUM_BITS
from ir.importers.tflite.node import FLOAT, REAL, Converters, Node
from ir.importers.tflite.ops.activations import interpolated
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import UnsupportedError
from ir.support.lazy import Array

converts = Converters()

_WORD_RANGE = 10
"""For `int16`, an element that lies further below its row's greatest counts as lying this far."""


def _require_output(node: Node, steps: int, zero_point: int) -> None:
    result = node.result()
    if result.zero_point != zero_point or not math.isclose(result.scale, 1 / steps, rel_tol=1e-3):
        raise UnsupportedError(f"an output without scale 1/{steps} and zero point {zero_point}")


def _distances(x: Tensor) -> Tensor:
    """How far each integer lies below its row's greatest."""
    return x.reduce("max", [-1]).cast(I32) - x.cast(I32)


def _powers(x: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """The exponentials of bytes, relative to their row's greatest, and each row's sum."""
    powers = x.emit.constant(tables.softmax_powers(scale)).apply(nn.Gather, _distances(x), clamps=True)
    return powers, fixed_point.shift_right(powers, SUM_BITS).reduce("add", [-1])


@converts("SOFTMAX", types=REAL)
def softmax(node: Node) -> Tensor:
    """Also from `int8` to `int16`."""
    x, beta = node.input(), node.option("Beta")
    if not 0 < beta < math.inf:
        raise UnsupportedError(f"beta {beta}")
    if x.is_float:
        # The greatest comes off first, so that no product overflows.
        return (x if beta == 1 else (x - x.reduce("max", [-1])) * beta).apply(nn.Softmax, axis=x.axis(-1))
    scale, result = beta * node.quantization().scale, node.result()
    if x.element == I16:
        _require_output(node, 1 << 15, 0)
        return _softmax_of_words(x, scale)
    _require_output(node, 1 << result.element.width, result.element.bounds[0])
    if result.element != I16:
        return x.apply(nn.QuantizedSoftmax, x.emit.constant(tables.softmax_powers(scale)), scale=scale)
    powers, total = _powers(x, scale)
    inverse, length = fixed_point.inverse(total)
    return result.saturated(fixed_point.shift_right(fixed_point.multiply(powers, inverse), length + (SUM_BITS - 17)))


def _softmax_of_words(x: Tensor, scale: float) -> Tensor:
    def exponential(x: Array) -> Array:
        return tables.in_single(np.exp, x)

    step = _WORD_RANGE / 65535
    places = (fixed_point.scaled(-_distances(x), scale / step).maximum(-65535) + 32767).minimum(32767)
    powers = interpolated(places, tables.knots(exponential, step, 32767, 2 / 65535))
    total = powers.reduce("add", [-1])
    length = fixed_point.bit_length(total)
    excess = ((((total << (31 - length)).cast(I64) + (1 << 13)) >> 14).cast(I32) - (3 << 15)).clip(*I16.bounds)
    inverse = interpolated(excess, tables.knots(lambda x: 1 / (1 + x), 1 / 65535, -32768, 2 / 65535))
    return fixed_point.shift_right(powers * inverse, length - 1).clip(0, 32767).cast(I16)


@converts("LOG_SOFTMAX", types=(*FLOAT, "int8"))
def log_softmax(node: Node) -> Tensor:
    x = node.input()
    if x.is_float:
        x = x - x.reduce("max", [-1])
        return x - x.apply(nn.Exp).reduce("add", [-1]).apply(nn.Log)
    _require_output(node, 16, 127)
    scale, distances = node.quantization().scale, _distances(x)
    table, radius = tables.argument(-np.arange(256), scale, tables.SOFTMAX_BITS)
    exponents = x.emit.constant(table, I32).apply(nn.Gather, distances, clamps=True)
    logarithm = fixed_point.logarithm(_powers(x, scale)[1])
    y = fixed_point.shift_right(exponents.cast(I64) - logarithm.cast(I64), 31 - tables.SOFTMAX_BITS - 4)
    return node.result().saturated(y).where(distances <= min(radius, 255), -128)

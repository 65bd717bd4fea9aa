"""A product with weights, in each of TFLite's forms: floats, bytes, 16-bit activations, and dynamic range."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ir.core.types import F32, I8, I16, I32, I64, UI8
from ir.dialects import nn
from ir.importers.tflite.node import Node
from ir.importers.tflite.quantization import checked_scales, quantization_of
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import UnsupportedError
from ir.support.lazy import Array

Multiply = Callable[[Tensor, Tensor, Tensor | None, int], Tensor]
"""From the input, the weights, any bias and the input's zero point, to the sums."""
_LONGEST_SUM = 2**31 // (255 * 255)
"""Up to this many terms, a sum of products of bytes fits an `i32`."""


class Product(NamedTuple):
    multiply: Multiply
    channel_axis: int
    """Of the weights: the one that the result's channels come from."""
    trailing_axes: int
    """Of the result, after its channels."""

    def per_channel(self, values: Array) -> Array:
        return values.reshape(-1, *[1] * self.trailing_axes) if values.ndim else values

    def biased(self, sums: Tensor, bias: Tensor | None) -> Tensor:
        return sums + bias.along(0, self.trailing_axes + 1) if bias else sums


def _matrix_product(x: Tensor, weights: Tensor, bias: Tensor | None, zero_point: int) -> Tensor:
    sums = x.apply(nn.MatMul, weights, zero_point=zero_point)
    return sums + bias.reshape(weights.shape[-1]) if bias else sums


MATRIX = Product(_matrix_product, -1, 0)


class Weights(NamedTuple):
    values: Tensor
    """Less their zero point."""
    scales: Array
    """One, or one for each of the result's channels. They are `f64`, and 1 for floats."""


def weights_of(node: Node, position: int, order: Sequence[int], channel_axis: int, for_floats: bool) -> Weights:
    """An input with its axes in `order`, of which `channel_axis` gives the result's channels."""
    stored, values = node.stored(position), node.transposed(position, order)
    if values.is_float and for_floats:
        return Weights(values.cast(F32), np.ones(()))
    scales, axis = checked_scales(stored).astype(np.float64), order[channel_axis]
    if scales.size > 1:
        if (stored.quantized_axis, scales.size) != (axis, values.shape[channel_axis]):
            raise UnsupportedError("weights with several scales that are not one for each output channel")
        if stored.zero_points.any():
            raise UnsupportedError("weights with a scale for each channel, and zero points that are not 0")
        return Weights(values, scales)
    if for_floats:
        # Early converters call these bytes unsigned.
        return Weights(values.cast(I8) if values.element == UI8 else values, scales.reshape(()))
    return Weights(_centred(values, quantization_of(stored).zero_point), scales.reshape(()))


def _centred(weights: Tensor, zero_point: int) -> Tensor:
    """As `i8` where they fit, which has the fastest kernels."""
    if not zero_point and weights.element != UI8:
        return weights
    wide = weights.cast(I16) - zero_point
    if weights.value.constant is None:
        return wide
    known = wide.static()
    return weights.emit.constant(known, I8 if np.array_equal(known, known.astype(np.int8)) else I16)


def float_sums(product: Product, x: Tensor, weights: Weights, bias: Tensor | None, is_asymmetric: bool) -> Tensor:
    """With integer weights, each row or image of `x` is first quantised to bytes by its own range, as in LiteRT."""
    bias = bias and bias.cast(F32)
    if weights.values.is_float:
        return product.multiply(x, weights.values, bias, 0)
    depth = x.rank - 1 - product.trailing_axes

    def extreme(values: Tensor, kind: str) -> Tensor:
        """First for each channel, since those lie side by side in a vector."""
        return values.reduce(kind, range(depth + 1, x.rank)).reduce(kind, [depth])

    if is_asymmetric:
        low, high = extreme(x, "min").minimum(0), extreme(x, "max").maximum(0)
        step = ((high - low) / 255).where(high > low, 1)
        zero_point = _nearest_byte(-128 - low / step)
        levels = _nearest_byte(x * (1 / step) + zero_point.cast(F32)).cast(I16) - zero_point.cast(I16)
    else:
        peak = extreme(abs(x), "max")
        peak = peak.where(peak > 0, 1)
        step, levels = peak / 127, _nearest_byte(x * (127 / peak))
    sums = product.multiply(levels, weights.values, None, 0)
    return product.biased(sums.cast(F32) * (step * product.per_channel(weights.scales)), bias)


def _nearest_byte(x: Tensor) -> Tensor:
    return x.apply(nn.Quantize, 1, x.emit.constant(0, I8), rounding="half_away")


def integer_sums(product: Product, x: Tensor, zero_point: int, weights: Tensor, bias: Tensor | None) -> Tensor:
    """Those of `int16` have 64 bits, unless their bias has 32. That also decides how TFLite rounds them."""
    if x.element != I16 or (bias and bias.element == I32):
        return product.multiply(x, weights, bias, zero_point)
    if zero_point:
        raise UnsupportedError("int16 values whose zero point is not 0")
    return product.biased(_wide_sums(product, x, weights), bias and bias.cast(I64))


def _wide_sums(product: Product, x: Tensor, weights: Tensor) -> Tensor:
    """The kernels sum in 32 bits. Unless the weights prove that enough, operands are multiplied a byte at a time."""
    known, channel = weights.value.constant, weights.axis(product.channel_axis)
    summed = [weights.rank - 2] if product is MATRIX else [axis for axis in range(weights.rank) if axis != channel]
    if known is not None and abs(known.astype(np.int64)).sum(tuple(summed)).max(initial=0) < 1 << 16:
        return product.multiply(x, weights, None, 0).cast(I64)
    if (depth := math.prod(weights.shape[axis] for axis in summed)) > _LONGEST_SUM:
        raise UnsupportedError(f"a sum of {depth} products of int16 values")
    first, *others = (
        product.multiply(a, b, None, 0).cast(I64) * (a_unit * b_unit)
        for (a, a_unit), (b, b_unit) in itertools.product(_bytes_of(x), _bytes_of(weights))
    )
    return sum(others, first)


def _bytes_of(x: Tensor) -> list[tuple[Tensor, int]]:
    """Each with the number that it counts."""
    return [((x >> 8).cast(I8), 256), (x.cast(UI8), 1)] if x.element == I16 else [(x, 1)]

"""Convolutions, fully connected layers, pools and means."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ir.core.operation import Value
from ir.core.types import I32
from ir.dialects import nn
from ir.dialects.nn.fixed_point import split_scale
from ir.dialects.nn.quantized import QuantizedAveragePool
from ir.importers.tflite.node import OperatorNode, checked_scales, quantization_of
from ir.importers.tflite.reader import Damaged
from ir.importers.tflite.shapes import axis_of
from ir.support.errors import UnsupportedError
from ir.support.lazy import Array

CHANNELS_FIRST = (0, 3, 1, 2)
CHANNELS_LAST = (0, 2, 3, 1)
MAX_OVERHANG = 1024
"""How much wider than the input a side's padding may be."""


def _geometry(node: OperatorNode, x: Value, window: tuple[int, ...]) -> dict[str, Any]:
    strides = node.option("StrideH"), node.option("StrideW")
    dilations = node.option("DilationHFactor", 1), node.option("DilationWFactor", 1)
    padding = node.option("Padding")
    if min(*strides, *dilations, *window) < 1 or padding not in ("SAME", "VALID"):
        raise Damaged(f"it has window {list(window)}, strides {list(strides)}, dilations {list(dilations)}, {padding}")
    totals = [
        max((size - 1) // stride * stride + (taps - 1) * dilation + 1 - size, 0) if padding == "SAME" else 0
        for size, taps, stride, dilation in zip(x.shape[2:], window, strides, dilations, strict=True)
    ]
    if any(total // 2 > size + MAX_OVERHANG for total, size in zip(totals, x.shape[2:], strict=True)):
        raise Damaged(f"its window is absurdly large for an input of {list(x.shape[2:])}")
    pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    return {"strides": strides, "dilations": dilations, "pads": pads}


def _weight_scales(node: OperatorNode, axis: int) -> Array:
    """One scale, or one for each output channel."""
    weights = node.input(1)
    scales = checked_scales(weights).astype(np.float64)
    if weights.zero_points.any():
        raise UnsupportedError("weights whose zero point is not 0")
    if scales.size > 1 and (weights.quantized_axis, scales.size) != (axis, weights.shape[axis]):
        raise UnsupportedError("weights with several scales that are not one for each output channel")
    return scales if scales.size > 1 else scales.reshape(())


def _zero_point(node: OperatorNode) -> int:
    """Of the input of a layer that has weights."""
    return quantization_of(node.input(0)).zero_point if node.is_quantized(0, 1) else 0


def _layer_output(node: OperatorNode, sums: Value, weight_axis: int, trailing_axes: int = 0) -> Value:
    """The output channels lie on `weight_axis` of the weights, and before the `trailing_axes` of `sums`."""
    if not node.is_quantized(0, 1):
        return node.activate(sums)
    scales = quantization_of(node.input(0)).scale * _weight_scales(node, weight_axis)
    shape = (-1, *[1] * trailing_axes) if scales.ndim else ()
    return node.requantize(sums, scales.reshape(shape) / quantization_of(node.output).scale)


def conv(node: OperatorNode, weight_order: tuple[int, ...] = CHANNELS_FIRST) -> Value:
    zero_point, x, weights = _zero_point(node), node.value(0, CHANNELS_FIRST), node.value(1, weight_order)
    if 0 in weights.shape:
        raise Damaged("it has no weights")
    bias, groups = node.value(2) if node.has_input(2) else None, x.shape[1] // weights.shape[1]
    geometry = _geometry(node, x, weights.shape[2:])
    sums = node.build(nn.Conv, x, weights, bias, groups=groups, zero_point=zero_point, **geometry)
    return node.build(nn.Transpose, _layer_output(node, sums, weight_order[0], 2), permutation=CHANNELS_LAST)


def depthwise_conv(node: OperatorNode) -> Value:
    if node.input(1).shape[:1] != (1,):
        raise Damaged(f"its weights have shape {list(node.input(1).shape)}, which does not start with 1")
    return conv(node, (3, 0, 1, 2))


def fully_connected(node: OperatorNode) -> Value:
    zero_point = _zero_point(node)
    if node.option("WeightsFormat", "DEFAULT") != "DEFAULT":
        raise UnsupportedError("shuffled weights")
    x, weights = node.value(0), node.value(1, (1, 0))
    depth, outputs = weights.shape
    keeps_axes = node.option("KeepNumDims", False)
    if not depth or x.shaped.count % depth != 0 or (keeps_axes and x.shape[-1:] != (depth,)):
        raise Damaged(f"it cannot apply weights [{outputs}, {depth}] to shape {list(x.shape)}")
    rows = _reshaped(node, x, (x.shaped.count // depth, depth))
    y = node.build(nn.MatMul, rows, weights, zero_point=zero_point)
    if node.has_input(2):
        y = node.build(nn.Add, y, _reshaped(node, node.value(2), (outputs,)))
    y = _layer_output(node, y, 0)
    return _reshaped(node, y, (*x.shape[:-1], outputs)) if keeps_axes else y


def _reshaped(node: OperatorNode, x: Value, shape: tuple[int, ...]) -> Value:
    return x if x.shape == shape else node.build(nn.Reshape, x, shape=shape)


def pool(node: OperatorNode, kind: str) -> Value:
    """The "max", the "mean" or the "root mean square" of each window."""
    is_quantized, is_squared = node.is_quantized(0), kind == "root mean square"
    if is_quantized and is_squared:
        raise UnsupportedError("int8 to int8")
    x = node.value(0, CHANNELS_FIRST)
    node.keep_quantization(0)
    op = nn.MaxPool if kind == "max" else QuantizedAveragePool if is_quantized else nn.AveragePool
    window = node.option("FilterHeight"), node.option("FilterWidth")
    y = node.build(op, node.build(nn.Mul, x, x) if is_squared else x, kernel_shape=window, **_geometry(node, x, window))
    y = node.activate(node.build(nn.Sqrt, y) if is_squared else y)
    return node.build(nn.Transpose, y, permutation=CHANNELS_LAST)


def reduce(node: OperatorNode, kind: str) -> Value:
    """A mean or a maximum, which is what global pools become."""
    is_quantized, x = node.is_quantized(0), node.value(0)
    axes = sorted({axis_of(axis, len(x.shape)) for axis in node.integers(1)})
    if is_quantized and kind == "mean":
        y = _quantized_mean(node, x, axes)
    else:
        node.keep_quantization(0)
        y = node.build(nn.Reduce, x, kind=kind, axes=axes)
    kept = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    return y if node.option("KeepDims", False) else _reshaped(node, y, kept)


def _quantized_mean(node: OperatorNode, x: Value, axes: list[int]) -> Value:
    given, count = quantization_of(node.input(0)), math.prod(x.shape[axis] for axis in axes)
    if not 0 < count < 1 << 23:
        raise UnsupportedError(f"the mean of {count} integers")
    # The division by the count goes into the multiplier, which is first shifted left to keep its bits.
    multiplier, shift = split_scale(given.scale / quantization_of(node.output).scale)
    extra = min(count.bit_length() - 1, 31 + shift)
    total = node.build(nn.Reduce, node.build(nn.Cast, x, to=I32), kind="add", axes=axes)
    factors = np.asarray((multiplier << extra) // count), np.asarray(shift - extra)
    return node.rescale(total, *factors, input_zero_point=given.zero_point * count)

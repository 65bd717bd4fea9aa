"""Arithmetic, activations, and conversions between floats and integers."""

from __future__ import annotations

import math

import numpy as np

from ir.core.dtypes import from_dtype
from ir.core.operation import Value
from ir.core.types import F32, I32
from ir.dialects import nn
from ir.dialects.nn.quantized import Dequantize, Quantize, QuantizedAdd, QuantizedSoftmax
from ir.importers.tflite import tables
from ir.importers.tflite.node import OperatorNode, Quantization, checked_scales, quantization_of
from ir.importers.tflite.reader import Damaged
from ir.support.errors import UnsupportedError

QUANTIZED_TYPES = ("INT8", "UINT8", "INT16")
_SQUASHES = {
    "LOGISTIC": (nn.Sigmoid, tables.logistic, Quantization(1 / 256, -128)),
    "TANH": (nn.Tanh, tables.tanh, Quantization(1 / 128, 0)),
}


def add(node: OperatorNode, subtract: bool = False) -> Value:
    is_quantized, a, b = node.is_quantized(0, 1), node.value(0), node.value(1)
    if not is_quantized:
        return node.activate(node.build(nn.Sub if subtract else nn.Add, a, b))
    left, right = quantization_of(node.input(0)), quantization_of(node.input(1))
    return node.build(
        QuantizedAdd,
        a,
        b,
        a_scale=left.scale,
        a_zero_point=left.zero_point,
        b_scale=right.scale,
        b_zero_point=right.zero_point,
        scale=quantization_of(node.output).scale,
        subtract=subtract,
        **node.saturation(),
    )


def mul(node: OperatorNode) -> Value:
    if not node.is_quantized(0, 1):
        return node.activate(node.build(nn.Mul, node.value(0), node.value(1)))
    factors, scale = [], 1.0
    for position in (0, 1):
        given, wide = quantization_of(node.input(position)), node.build(nn.Cast, node.value(position), to=I32)
        factors.append(node.build(nn.Sub, wide, nn.constant(node.build, given.zero_point, I32)))
        scale *= given.scale
    return node.requantize(node.build(nn.Mul, *factors), scale / quantization_of(node.output).scale)


def rectify(node: OperatorNode) -> Value:
    """RELU and its bounded kinds, which are named like the fused activations."""
    if not node.is_quantized(0) or quantization_of(node.input(0)) == quantization_of(node.output):
        return node.activate(node.value(0), node.operator.kind)
    given, wanted = quantization_of(node.input(0)), quantization_of(node.output)
    # TFLite divides these scales in single precision.
    scale = float(np.float32(min(given.scale / wanted.scale, 1e38)))
    return node.requantize(node.value(0), scale, given.zero_point, node.operator.kind)


def _require_output(node: OperatorNode, wanted: Quantization) -> None:
    scale, zero_point = quantization_of(node.output)
    if zero_point != wanted.zero_point or not math.isclose(scale, wanted.scale, rel_tol=1e-3):
        raise UnsupportedError(f"an output without scale 1/{1 / wanted.scale:g} and zero point {wanted.zero_point}")


def squash(node: OperatorNode) -> Value:
    """LOGISTIC and TANH. On bytes, each is a look-up in a table."""
    kind, make_table, output = _SQUASHES[node.operator.kind]
    if not node.is_quantized(0):
        return node.build(kind, node.value(0))
    _require_output(node, output)
    table = make_table(*quantization_of(node.input(0)))
    return node.build(nn.Gather, nn.constant(node.build, table), node.value(0))


def softmax(node: OperatorNode) -> Value:
    is_quantized, x, beta = node.is_quantized(0), node.value(0), node.option("Beta")
    if not 0 < beta < math.inf:
        raise UnsupportedError(f"beta {beta}")
    if not is_quantized:
        last = len(x.shape) - 1
        if beta != 1:
            # The greatest comes off first, so that no product overflows.
            x = node.build(nn.Sub, x, node.build(nn.Reduce, x, kind="max", axes=[last]))
            x = node.build(nn.Mul, x, nn.constant(node.build, beta, F32))
        return node.build(nn.Softmax, x, axis=last)
    _require_output(node, Quantization(1 / 256, -128))
    scale = beta * quantization_of(node.input(0)).scale
    return node.build(QuantizedSoftmax, x, nn.constant(node.build, tables.softmax_powers(scale)), scale=scale)


def quantize(node: OperatorNode) -> Value:
    source, target = node.input(0).type_name, node.output.type_name
    if source not in ("FLOAT32", *QUANTIZED_TYPES) or target not in QUANTIZED_TYPES:
        raise UnsupportedError(f"{source} to {target}".lower())
    wanted = quantization_of(node.output)
    if source != "FLOAT32":
        given = quantization_of(node.input(0))
        return node.requantize(node.value(0), given.scale / wanted.scale, given.zero_point)
    scale = nn.constant(node.build, wanted.scale, F32)
    zero_point = nn.constant(node.build, wanted.zero_point, from_dtype(node.output.dtype))
    return node.build(Quantize, node.value(0), scale, zero_point, rounding="half_away")


def dequantize(node: OperatorNode) -> Value:
    x = node.input(0)
    if x.type_name not in ("FLOAT16", *QUANTIZED_TYPES) or node.output.type_name != "FLOAT32":
        raise UnsupportedError(f"{x.type_name} to {node.output.type_name}".lower())
    if x.type_name == "FLOAT16":
        return node.build(nn.Cast, node.value(0), to=F32)
    if checked_scales(x).size == 1:
        scales, zero_points = x.scales.reshape(()), np.asarray(quantization_of(x).zero_point, x.dtype)
    else:
        axis, count = x.quantized_axis, x.scales.size
        # Converters store one zero point where all are equal.
        if axis < 0 or x.shape[axis : axis + 1] != (count,) or x.zero_points.size not in (0, 1, count):
            raise Damaged(f"{x} lacks a scale and a zero point for each place on axis {axis}")
        shape = (-1,) + (1,) * (len(x.shape) - 1 - axis)
        scales, zero_points = x.scales.reshape(shape), np.resize(x.zero_points, count).astype(x.dtype).reshape(shape)
    return node.build(Dequantize, node.value(0), nn.constant(node.build, scales), nn.constant(node.build, zero_points))

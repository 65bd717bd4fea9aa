"""Folds scales, biases and padding into convolutions and matrix products."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.operation import Value, is_constant
from ir.core.types import F16
from ir.dialects import nn
from ir.dialects.nn.base import widened
from ir.passes.canonicalize.matching import (
    is_float,
    per_axis,
    rebuilt,
    reshaped,
    sole_producer,
    transposed,
)
from ir.rewrite.rules import Miss, Rewrite, rule
from ir.support.lazy import Array, np

_OUT_OF_RANGE = Miss("the scaled weights would be out of range")


def _scaled(build: Builder, op: nn.Mul | nn.Div, weights: Value, factors: Array) -> Value | None:
    """The constant `weights` times, or over, `factors`; unless that makes an infinity or loses them to underflow."""
    array = weights.constant
    assert array is not None
    with np.errstate(all="ignore"):
        exact = widened(array) * widened(factors) if isinstance(op, nn.Mul) else widened(array) / widened(factors)
        scaled = exact.astype(array.dtype, copy=False)
        if weights.element == F16 and 0 < abs(exact).max(initial=0) < 2**-10:
            return None
        is_finite = np.isfinite(widened(scaled).max(initial=0)) and np.isfinite(widened(scaled).min(initial=0))
    return nn.constant(build, scaled) if is_finite else None


@rule
def scale_into_conv(op: nn.Mul | nn.Div, build: Builder) -> Rewrite:
    conv = sole_producer(op.a)
    if not isinstance(conv, nn.Conv) or not is_float(op.a) or not all(map(is_constant, conv.operands[1:])):
        return None
    factors = per_axis(op.b, op.a.shape, 1)
    if factors is None:
        return None
    scaled = [_scaled(build, op, each, factors.reshape(-1, *[1] * (len(each.shape) - 1))) for each in conv.operands[1:]]
    return _OUT_OF_RANGE if None in scaled else rebuilt(build, conv, conv.x, *scaled)


@rule
def bias_into_conv(op: nn.Add, build: Builder) -> Rewrite:
    conv = sole_producer(op.a)
    if not isinstance(conv, nn.Conv) or (offsets := per_axis(op.b, op.a.shape, 1)) is None:
        return None
    bias = nn.constant(build, offsets)
    return rebuilt(build, conv, conv.x, conv.weights, build(nn.Add, conv.bias, bias) if conv.bias else bias)


@rule
def pad_into_conv(op: nn.Conv, build: Builder) -> Rewrite:
    """A channels-last model pads before it transposes."""
    move = op.x.producer if isinstance(op.x.producer, nn.Transpose) else None
    pad, order = (move.x.producer, move.permutation) if move else (op.x.producer, range(len(op.x.shape)))
    if not isinstance(pad, nn.Pad) or pad.value != op.zero_point:
        return None
    low, high = ([amounts[axis] for axis in order] for amounts in (pad.low, pad.high))
    if any(low[:2] + high[:2]):
        return None
    pads = [own + added for own, added in zip(op.pads, low[2:] + high[2:], strict=True)]
    return rebuilt(build, op, transposed(build, pad.x, order), op.weights, op.bias, pads=pads)


def _dense_layer(value: Value) -> tuple[nn.MatMul, Value | None] | None:
    """The product by a constant matrix that `value` is, and the constant row that is added to it."""
    op, bias = sole_producer(value), None
    if isinstance(op, nn.Add) and per_axis(op.b, op.a.shape, len(op.a.shape) - 1) is not None:
        bias, op = op.b, sole_producer(op.a)
    return (op, bias) if isinstance(op, nn.MatMul) and is_constant(op.b) and len(op.b.shape) == 2 else None


@rule
def affine_into_matmul(op: nn.Mul | nn.Div | nn.Add, build: Builder) -> Rewrite:
    layer = _dense_layer(op.a) if is_constant(op.b) and len(op.a.shape) > 1 else None
    if layer is None or (row := per_axis(op.b, op.a.shape, len(op.a.shape) - 1)) is None:
        return None
    product, bias = layer
    if isinstance(op, nn.Add):
        return build(nn.Add, product.y, build(nn.Add, bias, op.b)) if bias else None
    if not is_float(op.a):
        return None
    scaled = [_scaled(build, op, each, row) for each in (product.b, bias) if each]
    if None in scaled:
        return _OUT_OF_RANGE
    y = rebuilt(build, product, product.a, scaled[0])
    return build(nn.Add, y, scaled[1]) if bias else y


@rule
def plain_weight_matrix(op: nn.MatMul, build: Builder) -> Rewrite:
    leading = op.b.shape[:-2]
    if set(leading) != {1} or not is_constant(op.b):
        return None
    return reshaped(build, rebuilt(build, op, op.a, reshaped(build, op.b, op.b.shape[-2:])), op.y.shape)


RULES = (scale_into_conv, bias_into_conv, pad_into_conv, affine_into_matmul, plain_weight_matrix)

"""Folds scales, biases and padding into convolutions and matrix products."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.operation import Value, is_constant
from ir.core.sizes import names_in
from ir.core.types import BF16, F16
from ir.dialects import nn
from ir.passes.canonicalize.matching import is_float, per_axis, rebuilt, reshaped, sole_producer, transposed
from ir.rewrite.rules import Miss, Rewrite, rule
from ir.support.lazy import Array, np

_INEXACT = Miss("the merged constants would be out of range, or be rounded to half precision")


def _scaled(build: Builder, op: nn.Mul | nn.Div, weights: Value, factors: Array) -> Value | None:
    """The constant `weights` times, or over, `factors`; unless one of them overflows or underflows.

    A product of half-precision values is summed in `f32`, and would lose far more than that to rounded weights.
    """
    if weights.element in (F16, BF16):
        return None
    array = np.asarray(weights.constant)
    with np.errstate(all="ignore"):
        scaled = op.evaluate(array, factors)
    sizes = abs(scaled)
    is_tiny = sizes < np.finfo(array.dtype).smallest_normal
    if not np.isfinite(sizes.max(initial=0)) or (is_tiny.any() and (is_tiny & (array != 0) & (factors != 0)).any()):
        return None
    return nn.constant(build, scaled)


def _summed(build: Builder, op: nn.Add, bias: Value, offsets: Array) -> Value | None:
    """`bias` plus `offsets`, unless that is rounded to half precision or overflows."""
    if bias.element in (F16, BF16):
        return None
    with np.errstate(all="ignore"):
        if (known := bias.constant) is not None and not np.isfinite(op.evaluate(known, offsets)).all():
            return None
    return build(nn.Add, bias, nn.constant(build, offsets))


@rule
def scale_into_conv(op: nn.Mul | nn.Div, build: Builder) -> Rewrite:
    conv = sole_producer(op.a)
    if not isinstance(conv, nn.Conv) or not is_float(op.a) or not all(map(is_constant, conv.operands[1:])):
        return None
    factors = per_axis(op.b, op.a.shape, 1)
    if factors is None:
        return None
    scaled = [_scaled(build, op, each, factors.reshape(-1, *[1] * (len(each.shape) - 1))) for each in conv.operands[1:]]
    return _INEXACT if None in scaled else rebuilt(build, conv, conv.x, *scaled)


@rule
def bias_into_conv(op: nn.Add, build: Builder) -> Rewrite:
    conv = sole_producer(op.a)
    if not isinstance(conv, nn.Conv) or (offsets := per_axis(op.b, op.a.shape, 1)) is None:
        return None
    bias = _summed(build, op, conv.bias, offsets) if conv.bias else nn.constant(build, offsets)
    return rebuilt(build, conv, conv.x, conv.weights, bias) if bias else _INEXACT


@rule
def pad_into_conv(op: nn.Conv, build: Builder) -> Rewrite:
    """A channels-last model pads before it transposes."""
    move = op.x.producer if isinstance(op.x.producer, nn.Transpose) else None
    pad, order = (move.x.producer, move.permutation) if move else (op.x.producer, range(len(op.x.shape)))
    if not isinstance(pad, nn.Pad) or pad.value != op.zero_point:
        return None
    low, high = ([amounts[axis] for axis in order] for amounts in (pad.low, pad.high))
    if names_in(*low, *high) or any(low[:2] + high[:2]):
        return None
    pads = [own + added for own, added in zip(op.pads, low[2:] + high[2:], strict=True)]
    return rebuilt(build, op, transposed(build, pad.x, order), op.weights, op.bias, pads=pads)


def _dense_layer(value: Value) -> tuple[nn.MatMul, Value | None] | None:
    """The product by a constant matrix that `value` is, and the constant row that is added to it."""
    op, bias = sole_producer(value), None
    if isinstance(op, nn.Add) and op.a.shape and per_axis(op.b, op.a.shape, len(op.a.shape) - 1) is not None:
        bias, op = op.b, sole_producer(op.a)
    return (op, bias) if isinstance(op, nn.MatMul) and is_constant(op.b) and len(op.b.shape) == 2 else None


@rule
def affine_into_matmul(op: nn.Mul | nn.Div | nn.Add, build: Builder) -> Rewrite:
    layer = _dense_layer(op.a) if is_constant(op.b) and len(op.a.shape) > 1 else None
    if layer is None or (row := per_axis(op.b, op.a.shape, len(op.a.shape) - 1)) is None:
        return None
    product, bias = layer
    if isinstance(op, nn.Add):
        total = bias and _summed(build, op, bias, np.asarray(op.b.constant))
        return build(nn.Add, product.y, total) if total else None
    if not is_float(op.a):
        return None
    scaled = [_scaled(build, op, each, row) for each in (product.b, bias) if each]
    if None in scaled:
        return _INEXACT
    y = rebuilt(build, product, product.a, scaled[0])
    return build(nn.Add, y, scaled[1]) if bias else y


@rule
def plain_weight_matrix(op: nn.MatMul, build: Builder) -> Rewrite:
    leading = op.b.shape[:-2]
    if set(leading) != {1} or not is_constant(op.b):
        return None
    return reshaped(build, rebuilt(build, op, op.a, reshaped(build, op.b, op.b.shape[-2:])), op.y.shape)

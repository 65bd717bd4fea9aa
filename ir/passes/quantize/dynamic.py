"""int8 products whose inputs get their scales at run time."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.operation import Value, is_constant
from ir.core.types import F32, I32, UI8
from ir.dialects import nn
from ir.passes.canonicalize.matching import rebuilt
from ir.passes.quantize.products import plus_bias
from ir.passes.quantize.roles import channel_shape, is_float_product
from ir.passes.quantize.scales import rounded_weights, summed_axes
from ir.rewrite.rules import Rewrite, rule
from ir.support.lazy import np
from ir.target.quantization import Quantization

_LEAST_SCALE = 2.0**-126


def _scale_and_zero_point(build: Builder, x: Value, axes: list[int]) -> tuple[Value, Value]:
    """For bytes that span what `x` holds along `axes`. With a NaN or an infinity there, the scale is one too."""
    zero, per_step = nn.constant(build, 0, F32), nn.constant(build, 1 / 255, F32)
    low = build(nn.Minimum, build(nn.Reduce, x, kind="min", axes=axes), zero)
    high = build(nn.Maximum, build(nn.Reduce, x, kind="max", axes=axes), zero)
    step = build(nn.Sub, build(nn.Mul, high, per_step), build(nn.Mul, low, per_step))
    scale = build(nn.Maximum, step, nn.constant(build, _LEAST_SCALE, F32))
    return scale, build(nn.Quantize, build(nn.Neg, low), scale, nn.constant(build, 0, UI8))


@rule
def dynamic_product(op: nn.Conv | nn.MatMul, build: Builder) -> Rewrite:
    """Each row, or each image, has a scale of its own, so that no result depends on the rest of its batch."""
    x, given = op.operands[:2]
    is_conv, rank = isinstance(op, nn.Conv), len(x.shape)
    # A depthwise convolution has too little work to repay the search for a range.
    if not is_float_product(op) or not is_constant(given) or (is_conv and given.shape[1] == 1 < x.shape[1]):
        return None
    weights = np.asarray(given.constant)
    summed = summed_axes(weights, is_conv)
    integers, scales = rounded_weights(weights, summed, Quantization())
    scale, zero_point = _scale_and_zero_point(build, x, list(range(1, rank)) if is_conv else [rank - 1])
    unpadded = {}
    if isinstance(op, nn.Conv) and any(op.pads):
        # The padding must be the zero point, which is not known yet.
        x = build(nn.Pad, x, low=(0, 0, *op.pads[: rank - 2]), high=(0, 0, *op.pads[rank - 2 :]))
        unpadded["pads"] = (0,) * len(op.pads)
    sums = rebuilt(build, op, build(nn.Quantize, x, scale, zero_point), nn.constant(build, integers), **unpadded)
    totals = nn.constant(build, integers.sum(summed, np.int32).reshape(channel_shape(op)))
    centred = build(nn.Sub, sums, build(nn.Mul, build(nn.Cast, zero_point, to=I32), totals))
    y = build(nn.Mul, build(nn.Cast, centred, to=F32), nn.constant(build, scales.reshape(channel_shape(op))))
    return plus_bias(build, op, build(nn.Mul, y, scale))

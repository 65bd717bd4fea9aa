"""Keeps quantised values as integers between a dequantisation and the next quantisation."""

from __future__ import annotations

import math

from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.kernel import Movement
from ir.core.operation import is_constant
from ir.core.types import F32, I32
from ir.dialects import nn
from ir.dialects.nn.quantized import bounds_of
from ir.passes.canonicalize.matching import rebuilt, scalar, sole_producer
from ir.rewrite.rules import Miss, Rewrite, rule
from ir.support.lazy import np


def _parameters(op: nn.Quantize | nn.Dequantize) -> tuple[float, float] | None:
    """The scale and the zero point, where one ordinary pair serves the whole tensor."""
    scale, zero_point = scalar(op.scale), scalar(op.zero_point)
    if scale is None or zero_point is None or op.scale.element != F32 or op.x.shape != op.y.shape:
        return None
    return (scale, zero_point) if 1e-30 < scale < 1e30 else None


@rule
def round_trip(op: nn.Quantize, build: Builder) -> Rewrite:
    """Quantising what was dequantised alike gives the same integers, also after picking some of them."""
    between = op.x.producer
    picks = isinstance(between, Movement | nn.MaxPool)
    source = between.operands[0].producer if between and picks else between
    if not isinstance(source, nn.Dequantize) or source.x.element != op.y.element or op.y.element == I32:
        return None
    if _parameters(op) is None or _parameters(op) != _parameters(source):
        return None
    return rebuilt(build, between, source.x) if between and picks else source.x


@rule
def requantize_sum(op: nn.Quantize, build: Builder) -> Rewrite:
    """The `i32` result of a product goes to the next integers in one step, with its activation as their bounds."""
    source, limits = sole_producer(op.x), (-math.inf, math.inf)
    if isinstance(source, nn.Relu | nn.Clamp):
        limits = (source.low, source.high) if isinstance(source, nn.Clamp) else (0, math.inf)
        source = sole_producer(source.x)
    if not isinstance(source, nn.Dequantize) or source.x.element != I32 or scalar(source.zero_point) != 0:
        return None
    parameters = _parameters(op)
    if parameters is None or op.rounding != "half_even" or not is_constant(source.scale) or op.y.element == I32:
        return None
    if source.x.shape != op.y.shape or not limits[0] <= limits[1]:
        return None
    scale, zero_point = np.asarray(parameters[0], np.float32), np.asarray(parameters[1], to_dtype(op.y.element))
    with np.errstate(all="ignore"):
        bounds = op.evaluate(np.array(limits, np.float32), scale, zero_point).tolist()
        factor = np.asarray(source.scale.constant) / scale
    if not np.isfinite(factor).all():
        return Miss("the ratio of its scales is out of range")
    pairs = zip(bounds, bounds_of(op.y.element), strict=True)
    low, high = (None if bound == extreme else bound for bound, extreme in pairs)
    ratio = nn.constant(build, factor)
    return build(nn.Requantize, source.x, ratio, to=op.y.element, zero_point=int(zero_point), low=low, high=high)

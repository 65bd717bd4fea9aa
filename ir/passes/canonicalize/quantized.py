"""Keeps quantised values as integers between a dequantisation and the next quantisation."""

from __future__ import annotations

import math

from ir.core.builder import Builder
from ir.core.kernel import Movement
from ir.core.operation import Op, Value, is_constant
from ir.core.sizes import names_in
from ir.core.types import F32, I8, I32
from ir.dialects import nn
from ir.passes.canonicalize.grids import (
    NO_LIMITS,
    Grid,
    bytes_behind,
    grid_of,
    quantized_numbers,
    requantized,
    saturation,
    unclamped,
)
from ir.passes.canonicalize.matching import rebuilt, scalar, sole_producer
from ir.rewrite.rules import Rewrite, rule
from ir.support.lazy import np

Picking = Movement | nn.MaxPool | nn.Gather | nn.Pad | nn.Concat
"""Ops whose every element is one of their operands', or a given number."""

_MOST_TERMS = 1 << 23
"""So many bytes sum within an `i32`."""
_WIDEST_RATIO = 1 << 16
"""Of an operand's scale to that of a sum."""


def picked_from(op: Op) -> tuple[Value, ...]:
    return op.operands if isinstance(op, nn.Concat) else op.operands[:1]


def _is_dequantized(value: Value) -> bool:
    """Whether all its elements are, perhaps picked and limited since. None of them is NaN, then."""
    pending, seen = [value.producer], set()
    while pending:
        if (op := pending.pop()) in seen:
            continue
        seen.add(op)
        if isinstance(op, Picking | nn.Relu | nn.Clamp) and not (isinstance(op, nn.Pad) and math.isnan(op.value)):
            pending += [each.producer for each in picked_from(op)]
        elif not isinstance(op, nn.Dequantize) or op.scale.constant is None or not np.isfinite(op.scale.constant).all():
            return False
    return True


def _onnx_grid(op: nn.Quantize) -> Grid | None:
    return grid_of(op) if op.rounding == "half_even" else None


@rule
def round_trip(op: nn.Quantize, build: Builder) -> Rewrite:
    """Quantising what was dequantised alike gives the same integers."""
    source = op.x.producer
    return source.x if isinstance(source, nn.Dequantize) and grid_of(op) and grid_of(op) == grid_of(source) else None


@rule
def quantize_before_picking(op: nn.Quantize, build: Builder) -> Rewrite:
    """Quantising keeps the order of numbers, so it can move up to the `dequantize` that it then merges with."""
    grid, (inner, limits) = grid_of(op), unclamped(op.x)
    between = inner.producer
    if grid is None or not isinstance(between, Picking) or not any(map(_is_dequantized, picked_from(between))):
        return None
    parts = [build(nn.Quantize, x, *grid.constants(build), rounding=op.rounding) for x in picked_from(between)]
    if isinstance(between, nn.Concat):
        y = rebuilt(build, between, parts)
    elif isinstance(between, nn.Pad):
        y = rebuilt(build, between, *parts, value=quantized_numbers(op, grid, between.value)[0])
    else:
        y = rebuilt(build, between, *parts, *between.operands[1:])
    if limits == NO_LIMITS:
        return y
    if not _is_dequantized(inner):
        return None  # A NaN would become the least integer, and not the lower limit.
    low, high = quantized_numbers(op, grid, *limits)
    return build(nn.Clamp, y, low=low, high=high)


@rule
def requantize_sum(op: nn.Quantize, build: Builder) -> Rewrite:
    """The `i32` result of a product goes to the next integers in one step, with its activation as their bounds."""
    grid, (inner, limits) = _onnx_grid(op), unclamped(op.x)
    source = sole_producer(inner) if sole_producer(op.x) else None
    if grid is None or not isinstance(source, nn.Dequantize) or source.x.element != I32 or source.y.element != F32:
        return None
    if scalar(source.zero_point) != 0 or not is_constant(source.scale) or source.x.shape != op.y.shape:
        return None
    return requantized(build, op, grid, source.x, np.asarray(source.scale.constant), limits)


def _centred(build: Builder, x: Value, grid: Grid) -> Value:
    wide = build(nn.Cast, x, to=I32)
    return build(nn.Sub, wide, nn.constant(build, grid.zero_point, I32)) if grid.zero_point else wide


@rule
def integer_arithmetic(op: nn.Quantize, build: Builder) -> Rewrite:
    """The sum, difference or product of two tensors of bytes."""
    grid, (inner, limits) = _onnx_grid(op), unclamped(op.x)
    binary = inner.producer
    if grid is None or not isinstance(binary, nn.Add | nn.Sub | nn.Mul):
        return None
    if not (left := bytes_behind(binary.a)) or not (right := bytes_behind(binary.b)):
        return None
    (a, a_grid), (b, b_grid) = left, right
    if isinstance(binary, nn.Mul):
        if not 1e-30 < (scale := a_grid.scale * b_grid.scale) < 1e30:
            return None
        return requantized(
            build, op, grid, build(nn.Mul, _centred(build, *left), _centred(build, *right)), scale, limits
        )
    if not a.element == b.element == grid.element or max(a_grid.scale, b_grid.scale) > _WIDEST_RATIO * grid.scale:
        return None
    return build(
        nn.QuantizedAdd,
        a,
        b,
        a_scale=a_grid.scale,
        a_zero_point=a_grid.zero_point,
        b_scale=b_grid.scale,
        b_zero_point=b_grid.zero_point,
        scale=grid.scale,
        subtract=isinstance(binary, nn.Sub),
        half_even=True,
        **saturation(op, grid, limits),
    )


@rule
def integer_reduction(op: nn.Quantize, build: Builder) -> Rewrite:
    """A global average, or another sum of bytes."""
    grid, (inner, limits) = _onnx_grid(op), unclamped(op.x)
    reduce = inner.producer
    if grid is None or not isinstance(reduce, nn.Reduce) or not (behind := bytes_behind(reduce.x)):
        return None
    if reduce.kind not in ("add", "mean") or names_in(*reduce.extents):
        return None
    if not 0 < (count := math.prod(reduce.extents)) <= _MOST_TERMS:
        return None
    x, given = behind
    total = build(nn.Reduce, build(nn.Cast, x, to=I32), kind="add", axes=reduce.axes)
    scale = given.scale / count if reduce.kind == "mean" else given.scale
    return requantized(build, op, grid, total, scale, limits, count * given.zero_point)


@rule
def integer_average_pool(op: nn.Quantize, build: Builder) -> Rewrite:
    """A depthwise convolution with ones sums the windows."""
    grid, (inner, limits) = _onnx_grid(op), unclamped(op.x)
    pool = inner.producer
    if grid is None or not isinstance(pool, nn.AveragePool) or not (behind := bytes_behind(pool.x)):
        return None
    (x, given), channels = behind, pool.x.shape[1]
    counts = np.array(math.prod(pool.window))
    is_ragged = any(pool.pads) and not pool.count_include_pad
    if names_in(channels, *(x.shape[2:] if is_ragged else ())) or channels == 0:
        return None
    if is_ragged:
        counts = np.sum([inside for _, inside in pool.taps(np.ones((1, 1, *x.shape[2:]), np.int64), 0)], axis=0)
    if not 0 < (common := math.lcm(*np.unique(counts).tolist())) <= _MOST_TERMS:
        return None
    ones = nn.constant(build, np.ones((channels, 1, *pool.window)), I8)
    window = {"strides": pool.strides, "dilations": pool.dilations, "pads": pool.pads}
    total = build(nn.Conv, x, ones, groups=channels, zero_point=given.zero_point, **window)
    if (counts != common).any():
        total = build(nn.Mul, total, nn.constant(build, common // counts, I32))
    return requantized(build, op, grid, total, given.scale / common, limits)

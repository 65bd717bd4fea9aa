"""A float convolution or matmul as an integer one, with its bias."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.operation import Op, Value
from ir.core.types import F32, I32
from ir.dialects import nn
from ir.passes.canonicalize.grids import Grid
from ir.passes.canonicalize.matching import rebuilt, reshaped
from ir.passes.quantize.roles import channel_shape
from ir.passes.quantize.scales import rounded_weights, summed_axes
from ir.support.lazy import Array, np
from ir.target.quantization import Quantization

_GREATEST_BIAS = 2**29


def _drift(op: Op, errors: Array, mean: Array) -> Array | float:
    """What the weights' rounding `errors` add to each output channel on average, for inputs with that `mean`."""
    x = op.operands[0]
    mean = mean.reshape((1,) * (len(x.shape) - mean.ndim) + mean.shape).astype(np.float64)
    if isinstance(op, nn.Conv):
        by_channel = mean.mean((0, *range(2, mean.ndim)))
        by_group = np.broadcast_to(by_channel, x.shape[1]).reshape(op.groups, -1, 1)
        by_input = errors.sum(tuple(range(2, errors.ndim))).reshape(op.groups, -1, errors.shape[1])
        return np.asarray(by_input @ by_group).reshape(channel_shape(op))
    rows = mean.mean(-2, keepdims=True)
    drift = np.broadcast_to(rows, (*rows.shape[:-1], x.shape[-1])) @ errors
    channels = (1,) * (drift.ndim - len(channel_shape(op))) + channel_shape(op)
    return np.asarray(drift.mean(tuple(at for at, size in enumerate(channels) if size == 1))).reshape(channel_shape(op))


def _dequantized_sums(build: Builder, sums: Value, scales: Array | float) -> Value:
    scales = np.asarray(scales)
    scales = scales.flat[0] if scales.min() == scales.max() else scales
    return build(nn.Dequantize, sums, nn.constant(build, scales, F32), nn.constant(build, 0, I32))


def weighted_product(
    op: Op, adder: Op | None, x: Value, grid: Grid, mean: Array | None, constraints: Quantization
) -> Value:
    """What `op` gives, and then `adder`, from the bytes `x`. The bias makes up for the rounding of the weights."""
    build, shape, is_conv = Builder.before(op), channel_shape(op), isinstance(op, nn.Conv)
    weights, given = np.asarray(op.operands[1].constant), adder.operands[1].constant if adder else None
    if isinstance(op, nn.Conv) and op.bias and op.bias.constant is not None:
        given = op.bias.constant.reshape(shape)
    bias = np.zeros(shape) if given is None else (given + np.zeros(shape)).reshape(shape)
    # Where weights are tiny beside their bias, a coarser scale keeps the bias within an `i32`.
    least = abs(bias) / (grid.scale * _GREATEST_BIAS)
    least = least.reshape(-1, *[1] * (weights.ndim - 1)) if is_conv else least
    integers, scales = rounded_weights(weights, summed_axes(weights, is_conv), constraints, least)
    if mean is not None:
        bias = bias - _drift(op, integers * scales - weights, mean)
    scales = scales.reshape(shape) * np.float32(grid.scale)
    whole_bias = np.rint(bias / scales).clip(-2 * _GREATEST_BIAS, 2 * _GREATEST_BIAS)
    operands = [x, nn.constant(build, integers), *([nn.constant(build, whole_bias.ravel(), I32)] if is_conv else [])]
    sums = rebuilt(build, op, *operands, zero_point=grid.zero_point)
    if adder:
        build = Builder.before(adder)
        sums = build(nn.Add, sums, nn.constant(build, whole_bias, I32))
    y = _dequantized_sums(build, sums, scales)
    return y if given is not None else plus_bias(build, op, y)


def plain_product(op: Op, x: Value, grid: Grid, other: Value, other_grid: Grid) -> Value:
    """For a second operand that is no constant. It must have no zero point."""
    build = Builder.before(op)
    sums = rebuilt(build, op, x, other, zero_point=grid.zero_point)
    return plus_bias(build, op, _dequantized_sums(build, sums, grid.scale * other_grid.scale))


def plus_bias(build: Builder, op: Op, y: Value) -> Value:
    """Adds a convolution's bias in floats."""
    if not isinstance(op, nn.Conv) or op.bias is None:
        return y
    return build(nn.Add, y, reshaped(build, op.bias, channel_shape(op)))

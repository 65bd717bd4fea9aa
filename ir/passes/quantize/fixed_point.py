"""Gives integer ops TFLite's arithmetic in place of ONNX's."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.operation import Op
from ir.core.types import I32
from ir.dialects import nn
from ir.dialects.nn.fixed_point import MAX_SHIFT, split_scale
from ir.passes.canonicalize.grids import NO_LIMITS, bytes_behind, grid_of, quantized_numbers, unclamped
from ir.passes.canonicalize.matching import rebuilt
from ir.rewrite.rules import Rewrite, rule
from ir.support.lazy import np


def pool_attributes(op: Op | None) -> dict[str, tuple[int, ...]] | None:
    """Those of the `nn.quantized_average_pool` that averages as `op` does, if there is one."""
    if isinstance(op, nn.AveragePool) and not (op.count_include_pad and any(op.pads)):
        return {name: getattr(op, name) for name in ("kernel_shape", "strides", "dilations", "pads")}
    if isinstance(op, nn.Reduce) and op.kind == "mean" and op.axes and op.axes == tuple(range(2, len(op.x.shape))):
        return {"kernel_shape": op.x.shape[2:]}
    return None


@rule
def average_on_one_scale(op: nn.Quantize, build: Builder) -> Rewrite:
    grid, (inner, limits) = grid_of(op), unclamped(op.x)
    pool = inner.producer
    if pool is None or not (attributes := pool_attributes(pool)) or not (behind := bytes_behind(pool.operands[0])):
        return None
    if grid is None or grid != behind[1]:
        return None
    y, (low, high) = build(nn.QuantizedAveragePool, behind[0], **attributes), quantized_numbers(op, grid, *limits)
    return y if limits == NO_LIMITS else build(nn.Clamp, y, low=low, high=high)


@rule
def multiplier_and_shift(op: nn.Requantize, build: Builder) -> Rewrite:
    if op.shift is not None or (scales := op.scale.constant) is None:
        return None
    factors = np.array([split_scale(min(scale, 2.0 ** (MAX_SHIFT - 1))) for scale in scales.ravel().tolist()])
    multipliers, shifts = (nn.constant(build, column.reshape(scales.shape), I32) for column in factors.T)
    return rebuilt(build, op, op.x, multipliers, shifts, rounding="double")


@rule
def sum_as_tflite(op: nn.QuantizedAdd, build: Builder) -> Rewrite:
    return rebuilt(build, op, op.a, op.b, half_even=False) if op.half_even else None

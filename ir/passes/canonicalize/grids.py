"""The numbers that a quantised tensor can stand for, as the rules on such tensors read them from ops."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.operation import Value
from ir.core.types import F32, I8, I32, UI8, Type
from ir.dialects import nn
from ir.dialects.nn.quantized import bounds_of
from ir.passes.canonicalize.matching import scalar
from ir.support.lazy import Array, np

BYTES = (I8, UI8)
Limits = tuple[float, float]
NO_LIMITS = (-math.inf, math.inf)


class Grid(NamedTuple):
    """One scale and one zero point for a whole tensor."""

    scale: float
    zero_point: int
    element: Type

    def quantize(self, build: Builder, x: Value) -> Value:
        return build(nn.Quantize, x, *self.constants(build))

    def dequantize(self, build: Builder, x: Value) -> Value:
        return build(nn.Dequantize, x, *self.constants(build))

    def constants(self, build: Builder) -> tuple[Value, Value]:
        return nn.constant(build, self.scale, F32), nn.constant(build, self.zero_point, self.element)


def grid_of(op: object) -> Grid | None:
    """If `op` converts between `f32` and narrow integers, with an ordinary scale."""
    if not isinstance(op, nn.Quantize | nn.Dequantize) or op.scale.element != F32 or op.x.shape != op.y.shape:
        return None
    scale, zero_point = scalar(op.scale), scalar(op.zero_point)
    if scale is None or zero_point is None or op.zero_point.element == I32 or not 1e-30 < scale < 1e30:
        return None
    return Grid(scale, int(zero_point), op.zero_point.element)


def bytes_behind(value: Value) -> tuple[Value, Grid] | None:
    """The bytes that `value` was dequantised from."""
    op = value.producer
    grid = grid_of(op) if isinstance(op, nn.Dequantize) else None
    return (op.operands[0], grid) if op and grid and grid.element in BYTES else None


def unclamped(value: Value) -> tuple[Value, Limits]:
    """What `value` is without its last op, if that only limits it."""
    op = value.producer
    if isinstance(op, nn.Relu):
        return op.x, (0, math.inf)
    return (op.x, (op.low, op.high)) if isinstance(op, nn.Clamp) and op.low <= op.high else (value, NO_LIMITS)


def quantized_numbers(op: nn.Quantize, grid: Grid, *numbers: float) -> list[int]:
    scale, zero_point = np.asarray(grid.scale, np.float32), np.asarray(grid.zero_point, to_dtype(grid.element))
    with np.errstate(all="ignore"):
        return list(map(int, op.evaluate(np.array(numbers, np.float32), scale, zero_point)))


def saturation(op: nn.Quantize, grid: Grid, limits: Limits) -> dict[str, Any]:
    """The attributes of an integer op that ends as `op` does on values within `limits`."""
    pairs = zip(quantized_numbers(op, grid, *limits), bounds_of(grid.element), strict=True)
    low, high = (None if bound == extreme else bound for bound, extreme in pairs)
    return {"zero_point": grid.zero_point, "low": low, "high": high}


def requantized(
    build: Builder, op: nn.Quantize, grid: Grid, x: Value, scale: Array | float, limits: Limits, zero_point: int = 0
) -> Value | None:
    """What `op` makes of `(x - zero_point) * scale` within `limits`; unless the ratio of the scales is out of range."""
    with np.errstate(all="ignore"):
        ratio = np.asarray(np.asarray(scale, np.float32) / np.float32(grid.scale))
    if not np.isfinite(ratio).all():
        return None
    ending = saturation(op, grid, limits)
    return build(nn.Requantize, x, nn.constant(build, ratio), to=grid.element, input_zero_point=zero_point, **ending)

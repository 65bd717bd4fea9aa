"""Scales and zero points for ranges, within a back end's constraints."""

from __future__ import annotations

from ir.core.types import I8, UI8
from ir.dialects.nn.quantized import bounds_of
from ir.passes.canonicalize.grids import Grid
from ir.passes.quantize.calibration import Range
from ir.support.lazy import Array, np
from ir.target.quantization import Quantization

_SCALES = (2.0**-60, 2.0**60)
"""The product of two such scales is an ordinary `f32`."""
_CLIPPED_BITS = 0.05
"""A scale this little above a power of two is rounded down: clipping so little costs less than half the steps."""


def _allowed(scale: Array | float, constraints: Quantization, slack: float = 0) -> Array:
    scale = np.clip(scale, *_SCALES)
    return np.asarray(2 ** np.ceil(np.log2(scale) - slack) if constraints.powers_of_two else scale, np.float32)


def grid_for(span: Range, constraints: Quantization) -> Grid:
    """Zero is always on it, since padding and ReLU need that."""
    element, low, high = UI8 if constraints.unsigned else I8, min(span[0], 0), max(span[1], 0)
    step = max(-low, high) / 127 if constraints.symmetric else (high - low) / 255
    scale = float(_allowed(step or 1, constraints, _CLIPPED_BITS))
    steps_below = 128 if constraints.symmetric else min(round(-low / scale), 255)
    return Grid(scale, bounds_of(element)[0] + steps_below, element)


def rounded_weights(
    weights: Array, summed: tuple[int, ...], constraints: Quantization, least: Array | float = 0
) -> tuple[Array, Array]:
    """`i8` weights, and scales of at least `least` that broadcast to them and don't vary along the `summed` axes."""
    most = 64 if constraints.reduce_range else 127
    scales = np.maximum(abs(weights).max(summed, keepdims=True) / most, least)
    scales = _allowed(np.full_like(scales, scales.max()) if constraints.per_tensor else scales, constraints)
    return np.rint(weights / scales).clip(-most, most).astype(np.int8), scales


def summed_axes(weights: Array, is_conv: bool) -> tuple[int, ...]:
    return tuple(range(1, weights.ndim)) if is_conv else (weights.ndim - 2,)

"""Tables of int8 functions. They follow TFLite's fixed-point steps, whose errors a bit-exact result must share."""

from __future__ import annotations

import math

import numpy as np

from ir.dialects.nn.fixed_point import multiply, reciprocal, shift_right, split_scale
from ir.support.lazy import Array

ONE = (1 << 31) - 1
"""The greatest fraction stands in for 1."""
SQUASH_BITS = 4
SOFTMAX_BITS = 5
"""Integer bits of the argument of the logistic function and tanh, and of softmax's exponential."""


def _fraction(value: float) -> int:
    return round(value * (1 << 31))


def _exp(x: Array, integer_bits: int) -> Array:
    """Of numbers that are not positive: a Taylor series around -1/8, times a factor for each bit from 1/4 up."""
    quarter = 1 << 29 - integer_bits
    small = (x & quarter - 1) - quarter
    t = (small << integer_bits) + (1 << 28)
    square = multiply(t, t)
    cubic = shift_right(multiply(square, square), 2) + multiply(square, t)
    series = t + shift_right(multiply(cubic, _fraction(1 / 3)) + square, 1)
    power = _fraction(math.exp(-1 / 8)) + multiply(series, _fraction(math.exp(-1 / 8)))
    for bit in range(integer_bits + 2):
        power = np.where((small - x) & quarter << bit, multiply(power, _fraction(math.exp(-(2**bit) / 4))), power)
    return np.where(x == 0, ONE, power)


def _argument(steps: Array, scale: float, integer_bits: int) -> tuple[Array, int]:
    """`steps * scale` in fixed point, and the greatest number of steps for which that is sure to fit."""
    multiplier, shift = split_scale(min(scale * (1 << 31 - integer_bits), ONE))
    radius = math.floor(((1 << integer_bits) - 1) * 2.0 ** (31 - integer_bits - shift))
    raised = np.clip(steps, -min(radius, 256), min(radius, 256)) << max(shift, 0)
    return shift_right(multiply(raised, multiplier), max(-shift, 0)), radius


def softmax_powers(scale: float) -> Array:
    """`exp(-distance * scale)` for each distance from a row's greatest element."""
    distances = np.arange(256)
    x, radius = _argument(-distances, scale, SOFTMAX_BITS)
    return np.where(distances <= radius, _exp(x, SOFTMAX_BITS), 0).astype(np.int32)


def _steps(zero_point: int) -> Array:
    """In the order in which `nn.gather` finds them: negative indices count from the end."""
    return np.arange(256).astype(np.int8).astype(np.int64) - zero_point


def _saturated(values: Array, steps: Array, radius: int) -> Array:
    return np.select([steps <= -radius, steps >= radius], [-128, 127], values.clip(-128, 127)).astype(np.int8)


def logistic(scale: float, zero_point: int) -> Array:
    steps = _steps(zero_point)
    x, radius = _argument(steps, scale, SQUASH_BITS)
    upper = np.minimum(reciprocal(_exp(-abs(x), SQUASH_BITS)) << 1, ONE)
    values = np.select([x > 0, x < 0], [upper, ONE - upper], 1 << 30)
    return _saturated(shift_right(values, 23) - 128, steps, radius)


def tanh(scale: float, zero_point: int) -> Array:
    steps = _steps(zero_point)
    x, radius = _argument(steps, scale, SQUASH_BITS)
    # One more integer bit doubles the argument.
    magnitude = np.minimum((reciprocal(_exp(-abs(x), SQUASH_BITS + 1)) - (1 << 29)) << 2, ONE)
    return _saturated(shift_right(np.sign(x) * magnitude, 24), steps, radius)

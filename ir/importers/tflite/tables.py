"""Tables of functions of integers. They follow TFLite's steps, whose errors a bit-exact result must share."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ir.dialects.nn.fixed_point import multiply, reciprocal, shift_right, split_scale
from ir.importers.tflite.fixed_point import ONE, fraction, rounded, single
from ir.support.lazy import Array

SQUASH_BITS = 4
SOFTMAX_BITS = 5
"""Integer bits of the argument of the logistic function and tanh, and of softmax's exponential."""


def _exp(x: Array, integer_bits: int) -> Array:
    """Of numbers that are not positive: a Taylor series around -1/8, times a factor for each bit from 1/4 up."""
    quarter = 1 << 29 - integer_bits
    small = (x & quarter - 1) - quarter
    t = (small << integer_bits) + (1 << 28)
    square = multiply(t, t)
    cubic = shift_right(multiply(square, square), 2) + multiply(square, t)
    series = t + shift_right(multiply(cubic, fraction(1 / 3)) + square, 1)
    power = fraction(math.exp(-1 / 8)) + multiply(series, fraction(math.exp(-1 / 8)))
    for bit in range(integer_bits + 2):
        power = np.where((small - x) & quarter << bit, multiply(power, fraction(math.exp(-(2**bit) / 4))), power)
    return np.where(x == 0, ONE, power)


def argument(steps: Array, scale: float, integer_bits: int) -> tuple[Array, int]:
    """`steps * scale` in fixed point, and the greatest number of steps for which that is sure to fit."""
    multiplier, shift = split_scale(min(scale * (1 << 31 - integer_bits), ONE))
    radius = math.floor(((1 << integer_bits) - 1) * 2.0 ** (31 - integer_bits - shift))
    raised = np.clip(steps, -min(radius, 256), min(radius, 256)) << max(shift, 0)
    return shift_right(multiply(raised, multiplier), max(-shift, 0)), radius


def softmax_powers(scale: float) -> Array:
    """`exp(-distance * scale)` for each distance from a row's greatest element."""
    distances = np.arange(256)
    x, radius = argument(-distances, scale, SOFTMAX_BITS)
    return np.where(distances <= radius, _exp(x, SOFTMAX_BITS), 0).astype(np.int32)


def _steps(zero_point: int) -> Array:
    """In the order in which `nn.gather` finds them: negative indices count from the end."""
    return np.arange(256).astype(np.int8).astype(np.int64) - zero_point


def _saturated(values: Array, steps: Array, radius: int) -> Array:
    return np.select([steps <= -radius, steps >= radius], [-128, 127], values.clip(-128, 127)).astype(np.int8)


def logistic(scale: float, zero_point: int) -> Array:
    steps = _steps(zero_point)
    x, radius = argument(steps, scale, SQUASH_BITS)
    upper = np.minimum(reciprocal(_exp(-abs(x), SQUASH_BITS)) << 1, ONE)
    values = np.select([x > 0, x < 0], [upper, ONE - upper], 1 << 30)
    return _saturated(shift_right(values, 23) - 128, steps, radius)


def tanh(scale: float, zero_point: int) -> Array:
    steps = _steps(zero_point)
    x, radius = argument(steps, scale, SQUASH_BITS)
    # One more integer bit doubles the argument.
    magnitude = np.minimum((reciprocal(_exp(-abs(x), SQUASH_BITS + 1)) - (1 << 29)) << 2, ONE)
    return _saturated(shift_right(np.sign(x) * magnitude, 24), steps, radius)


def sigmoid_knots() -> Array:
    """The logistic function of 0, 1/24, 2/24... with 16 fraction bits, for lines to be drawn between.

    Each knot is raised by half of what its line sags, so that the errors lie on both sides.
    """
    start, middle, end = (65536 / (1 + np.exp(-(np.arange(255) + offset) / 24)) for offset in (0, 0.5, 1))
    return np.append(rounded(start + (middle - (start + end) / 2) / 2), 65535).astype(np.uint16)


def in_single(function: Callable[[Array], Array], x: Array) -> Array:
    """What C's functions on `float` give, which are nearly always rounded correctly."""
    return np.asarray(single(function(x.astype(np.float64))))


def knots(function: Callable[[Array], Array], scale: float, zero_point: int, result_scale: float) -> Array:
    """`function` at every 128th `int16` and at the end, with each knot moved to halve the error of its line."""
    first, last = single(scale) * single([-32768 - zero_point, 32767 - zero_point])
    step, factor = (last - first) / 512, 65536 / (single(result_scale) * 32767 + single(result_scale) * 32768)
    places = first + single(np.arange(513)) * step
    least = single(result_scale) * -32768
    start, middle, end, final = (
        np.nan_to_num(function(x), nan=least, neginf=least) * factor
        for x in (places[:-1], places[:-1] + step / 2, places[1:], last)
    )
    error = rounded((end + single(rounded(start))) / 2) - rounded(middle)
    values = np.append(rounded(start) - rounded(error / 2), rounded(final))
    return np.asarray(np.nan_to_num(values, nan=32767).clip(-32768, 32767).astype(np.int16))

"""TFLite's fixed-point arithmetic, once on arrays and once on a kernel's lanes.

A real scale is a multiplier with 31 fraction bits, times two to the power of a shift.
"""

from __future__ import annotations

import math

from ir.core.kernel import KernelBuilder, Lanes
from ir.core.types import I32
from ir.support.lazy import Array, np

MAX_SHIFT = 30
MIN_SHIFT = -31
NEWTON_START = (1515870810, -1010580540)
"""48/17 and -32/17 with 29 fraction bits: the line from which Newton's method starts on a reciprocal."""
NEWTON_STEPS = 3


def split_scale(scale: float) -> tuple[int, int]:
    """The multiplier and the shift of a scale that is not negative. One that is too small for a shift becomes 0."""
    fraction, shift = math.frexp(scale)
    multiplier = math.floor(fraction * (1 << 31) + 0.5)
    if multiplier == 1 << 31:
        multiplier, shift = multiplier // 2, shift + 1
    return (0, MIN_SHIFT) if shift < MIN_SHIFT or not multiplier else (multiplier, shift)


def multiply(a: Array, b: Array | int) -> Array:
    """`a * b / 2**31`, with halves rounded up. Arrays are `int64`, and hold 32-bit values."""
    return np.asarray((np.multiply(a, b) + (1 << 30)) >> 31)


def shift_right(x: Array, places: Array | int) -> Array:
    """`x / 2**places`, with halves rounded away from zero."""
    return np.asarray(np.sign(x) * ((abs(x) + (np.left_shift(1, places) >> 1)) >> places))


def rescale(x: Array, multiplier: Array | int, shift: Array | int) -> Array:
    """`x` times a real scale, rounded twice."""
    raised = (x << np.maximum(shift, 0)).astype(np.int32).astype(np.int64)
    return shift_right(multiply(raised, multiplier), np.maximum(np.negative(shift), 0))


def reciprocal(fraction: Array) -> Array:
    """`1 / (1 + fraction)`, with 30 fraction bits."""
    half = (fraction + (1 << 31)) >> 1
    estimate = NEWTON_START[0] + multiply(half, NEWTON_START[1])
    for _ in range(NEWTON_STEPS):
        estimate = estimate + (multiply(estimate, (1 << 29) - multiply(half, estimate)) << 2)
    return estimate


def shift_right_lanes(k: KernelBuilder, x: Lanes, places: Lanes) -> Lanes:
    mask = k.binary("shl", 1, places) - 1
    return (x >> places) + k.cast((x & mask) + (x >> 31) > mask >> 1, I32)


def reciprocal_lanes(k: KernelBuilder, fraction: Lanes) -> Lanes:
    half = (fraction >> 1) + (1 << 30)
    estimate = k.multiply_high(k.constant(NEWTON_START[1], I32), half) + NEWTON_START[0]
    for _ in range(NEWTON_STEPS):
        estimate = estimate + (k.multiply_high((1 << 29) - k.multiply_high(half, estimate), estimate) << 2)
    return estimate

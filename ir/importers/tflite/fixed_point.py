"""TFLite's fixed-point arithmetic on tensors of `i32`. A fraction has 31 bits after the point, unless it says so."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ir.core.types import I32, I64
from ir.dialects import nn
from ir.dialects.nn.fixed_point import MAX_SHIFT, NEWTON_START, NEWTON_STEPS, split_scale
from ir.importers.tflite.stored import Damaged
from ir.importers.vocabulary.tensor import Operand, Tensor
from ir.support.lazy import Array

ONE = (1 << 31) - 1
"""The greatest fraction stands in for 1."""
SUM_BITS = nn.QuantizedSoftmax.SUM_BITS
_WIDE_BITS = 15
"""The bits that a multiplier keeps where it meets a sum of 64 bits."""


def fraction(value: float) -> int:
    return round(value * (1 << 31))


def rounded(x: Any) -> Array:
    """Halves go away from zero."""
    return np.asarray(np.trunc(np.asarray(x, np.float64) + np.copysign(0.5, x)))


def single(x: Any) -> Any:
    """A scale as `f32`. Where TFLite works a ratio out in single precision, its last bits must be the same here."""
    return np.asarray(x, np.float32)


def split_scales(scales: Array | float) -> tuple[Array, Array]:
    """The multipliers and the shifts, each in the shape of `scales`."""
    if not np.all(np.abs(scales) < 2.0**MAX_SHIFT):
        raise Damaged("its output's scale is absurdly small")
    factors = np.array([split_scale(float(scale)) for scale in np.ravel(scales)], np.int64)
    return factors[:, 0].reshape(np.shape(scales)), factors[:, 1].reshape(np.shape(scales))


def rescale(x: Tensor, multipliers: Operand, shifts: Operand, **attributes: Any) -> Tensor:
    """`x` times a multiplier that is not negative and a power of two. `attributes` are those of `nn.requantize`."""
    factors = (each if isinstance(each, Tensor) else x.emit.constant(each, I32) for each in (multipliers, shifts))
    return x.apply(nn.Requantize, *factors, **{"to": I32, "rounding": "double", **attributes})


def scaled(x: Tensor, scale: float) -> Tensor:
    return rescale(-x if scale < 0 else x, *split_scales(abs(scale)))


def rescale_wide(x: Tensor, multipliers: Array, shifts: Array) -> Tensor:
    """Of `i64`: with shorter multipliers, and rounded once."""
    if shifts.max() >= _WIDE_BITS:
        raise Damaged("its output's scale is absurdly small")
    return rounded_once(x, shortened(multipliers), _WIDE_BITS - shifts)


def rounded_once(x: Tensor, multipliers: Array, places: Array) -> Tensor:
    """`x * multipliers / 2**places` as `i64`, with halves rounded up."""
    half: Array = 1 << places - 1
    return (x.cast(I64) * multipliers + half) >> places


def shortened(multipliers: Array) -> Array:
    """With 15 bits after the point."""
    return np.asarray(np.minimum((multipliers + (1 << 15)) >> 16, (1 << _WIDE_BITS) - 1))


def multiply(a: Tensor, b: Tensor | int) -> Tensor:
    """`a * b / 2**31`, with halves rounded up."""
    return ((a.cast(I64) * a.like(b).cast(I64) + (1 << 30)) >> 31).cast(I32)


def shift_right(x: Tensor, places: Tensor | int) -> Tensor:
    """`x / 2**places`, with halves rounded away from zero."""
    if isinstance(places, int) and not places:
        return x
    magnitude = ((abs(x) >> (places - 1)) + 1) >> 1
    return (-magnitude).where(x < 0, magnitude)


def shift_left(x: Tensor, places: int) -> Tensor:
    """It saturates."""
    return (x.cast(I64) << places).clip(*I32.bounds).cast(I32)


def bit_length(x: Tensor) -> Tensor:
    """Of numbers that are not negative."""
    length = x.like(0)
    for step in (16, 8, 4, 2, 1):
        length = (length + step).where((x >> (length + (step - 1))) > 0, length)
    return length


def reciprocal(excess: Tensor) -> Tensor:
    """`1 / (1 + excess)`, for a fraction that is not negative."""
    half = (excess >> 1) + (1 << 30)
    estimate = multiply(half, NEWTON_START[1]) + NEWTON_START[0]
    for _ in range(NEWTON_STEPS):
        estimate = estimate + (multiply(estimate, (1 << 29) - multiply(half, estimate)) << 2)
    return shift_left(estimate, 1)


def inverse(x: Tensor) -> tuple[Tensor, Tensor]:
    """A fraction that is `2**(length - 1) / x`, and that `length`, the number of bits in `x`."""
    length = bit_length(x)
    return reciprocal((x << (32 - length)) & ONE), length


def inverse_root(x: Tensor) -> tuple[Tensor, Tensor]:
    """`1 / sqrt(x)` as a multiplier and a shift, by Newton's method. Numbers below 1 count as 1."""
    pairs = (29 - bit_length(x)) >> 1
    start = (x << (2 * pairs)).where(pairs >= 0, x >> 2) >> 1
    half, root = shift_right(start, 1), x.like(1 << 28)
    for _ in range(5):
        cube = shift_left(multiply(multiply(root, root), root), 6)
        root = shift_left(multiply(root, 3 << 27) - multiply(half, cube), 3)
    multiplier, shift = multiply(root, fraction(math.sqrt(0.5))) << (pairs - 11).maximum(0), (pairs - 11).minimum(0)
    return multiplier.where(x > 1, ONE), shift.where(x > 1, 0)


def logarithm(total: Tensor) -> Tensor:
    """Of a number from 1 up with `SUM_BITS` integer bits. The result has 5.

    The number is split into a power of the root of 2 and a rest near the fourth root of 1/2, whose logarithm is a ratio
    of two polynomials.
    """
    root, centre = fraction(0.5**0.5), fraction(0.5**0.25)
    lengths = bit_length(total), bit_length(multiply(total, root))
    below = shift_left(multiply(total << (31 - lengths[0]), root), 1)
    above = (total.cast(I64) << (31 - lengths[1]).cast(I64)).minimum(ONE).cast(I32)
    # The exponent has 25 fraction bits, and is a quarter above the power below, or a quarter under the one above.
    low, high = ((length + (SUM_BITS - 32)) << 25 for length in lengths)
    power = (low + (1 << 23)).maximum(high + (3 << 23))
    rest = below.minimum(above)
    mean, q = ((rest.cast(I64) + (centre + 1)) >> 1).cast(I32), (rest - centre) << 1
    square, unit = multiply(q, q), 2**0.25
    numerator = multiply(q, rest) + multiply(multiply(q, square), fraction(11 / 240 * unit))
    series = q + multiply(square, fraction(unit / 20)) + fraction(2 / unit - unit)
    excess = multiply(mean, series) + multiply(q, fraction(unit / 4))
    return shift_left(
        multiply(power, fraction(math.log(2))) + multiply(shift_right(numerator, 6), reciprocal(excess)), 1
    )

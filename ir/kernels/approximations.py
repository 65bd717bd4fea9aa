"""Elementary functions in `f32` arithmetic alone: they vectorise on any target, and need no math library.

The coefficients of `exp`, `erf` and `tanh` are minimax fits of the relative error, which stays under 4e-7. NaN and the
infinities behave.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ir.core.kernel import KernelBuilder, Lanes
from ir.core.types import F32, I32

_EXP = (1.0, 0.999999707, 0.499991495, 0.166676362, 0.0418979311, 0.00829031477)
_ERF_ABOVE = (1.12837915, 0.189667936, 0.052668232, 0.00373839459, 0.000285063435, 2.06646652e-06)
_ERF_BELOW = (1.0, 0.501421613, 0.11381942, 0.0149143737, 0.00115738822, 3.82700159e-05)
_TANH_ABOVE = (0.999999979, 0.133810244, 0.00349558675, 2.06090615e-05, 1.33546359e-08)
_TANH_BELOW = (1.0, 0.4671434, 0.0258769768, 0.000328563265, 7.77654717e-07)

_LN2_HIGH, _LOG_LN2_HIGH = 0.693359375, 0.693145751953125
"""Each has few enough bits that its product with an exponent is exact."""
_ROUNDER = 1.5 * 2**23
"""Adding this leaves the nearest integer in the low bits of an `f32`."""
_UNDERFLOW = -86.0
"""Below this `exp` gives 0, since arithmetic on subnormal numbers is very slow on some CPUs."""


def polynomial(k: KernelBuilder, x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = k.multiply_add(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = k.multiply_add(total, x, coefficient)
    return total


def exp(k: KernelBuilder, x: Lanes, may_overflow: bool = True, halvings: int = 0) -> Lanes:
    """`exp(x) / 2**halvings`. Without `may_overflow`, `x` must be at most 88."""
    least = _UNDERFLOW + halvings * math.log(2)
    bounded = k.maximum(k.minimum(x, 89.0) if may_overflow else x, least)
    # 2**128 has no f32, so the scale is made one step too small and the polynomial twice as large.
    bias = _ROUNDER + 126 - halvings
    rounded = k.multiply_add(bounded, 1 / math.log(2), bias)
    power = rounded - bias
    rest = k.multiply_add(power, _LN2_HIGH - math.log(2), k.multiply_add(power, -_LN2_HIGH, bounded))
    scale = k.bitcast(k.bitcast(rounded, I32) << 23, F32)
    return k.select(x < least, 0.0, polynomial(k, rest, [2 * term for term in _EXP]) * scale)


def _odd_rational(k: KernelBuilder, x: Lanes, limit: float, above: Sequence[float], below: Sequence[float]) -> Lanes:
    """A function that rises from -1 to 1, and is within rounding of them past `limit`."""
    square = x * x
    ratio = x * polynomial(k, square, above) / polynomial(k, square, below)
    return k.select(x > limit, 1.0, k.select(x < -limit, -1.0, ratio))


def erf(k: KernelBuilder, x: Lanes) -> Lanes:
    return _odd_rational(k, x, 3.9, _ERF_ABOVE, _ERF_BELOW)


def tanh(k: KernelBuilder, x: Lanes) -> Lanes:
    return k.minimum(k.maximum(_odd_rational(k, x, 9.0, _TANH_ABOVE, _TANH_BELOW), -1.0), 1.0)


def _log_parts(k: KernelBuilder, x: Lanes) -> tuple[Lanes, Lanes]:
    """Two floats whose sum is the logarithm of a positive, finite `x`, with some bits to spare."""
    is_tiny = x < 2.0**-126
    bits = k.bitcast(k.select(is_tiny, x * 2.0**24, x), I32)
    exponent = (bits - 0x3F3504F3) >> 23  # Counted from the square root of a half.
    excess = k.bitcast(bits - (exponent << 23), F32) - 1
    twos = k.cast(k.select(is_tiny, exponent - 24, exponent), F32)
    # log(1 + excess) is 2 atanh(ratio / 2).
    inverse = 1 / k.multiply_add(excess, 0.5, 1)
    ratio = excess * inverse
    ratio_error = k.multiply_add(ratio * -0.5, excess, excess - ratio) * inverse
    series = k.constant(0, F32)
    for n in range(5, 0, -1):
        series = k.multiply_add(series, ratio * ratio, 1 / (2 * n + 1) / 4**n)
    whole, small = twos * _LOG_LN2_HIGH, k.multiply_add(ratio * ratio * ratio, series, ratio_error)
    high = whole + ratio
    low = k.multiply_add(twos, math.log(2) - _LOG_LN2_HIGH, (whole - high) + ratio + small)
    return high + low, low - ((high + low) - high)


def log(k: KernelBuilder, x: Lanes) -> Lanes:
    special = k.select(k.compare("eq", x, 0), -math.inf, k.select(x < 0, math.nan, x))
    return k.select((x > 0) & (x < math.inf), _log_parts(k, x)[0], special)


def log1p(k: KernelBuilder, x: Lanes) -> Lanes:
    rounded = x + 1
    is_itself = k.compare("eq", rounded, 1) | k.compare("eq", x, math.inf)
    return k.select(is_itself, x, log(k, rounded) * (x / (rounded - 1)))


def expm1(k: KernelBuilder, x: Lanes) -> Lanes:
    # Near 0, the subtraction would cancel.
    half = tanh(k, x * 0.5)
    return k.select(k.function("abs", x) < 1, half * 2 / (1 - half), exp(k, x) - 1)


def power(k: KernelBuilder, base: Lanes, exponent: Lanes) -> Lanes:
    """With C's special cases."""
    size = k.function("abs", base)
    high, low = _log_parts(k, size)
    product = exponent * log(k, size)
    error = k.multiply_add(exponent, low, k.multiply_add(exponent, high, -product))
    result = exp(k, product) * k.select(k.function("abs", product) < 100, error + 1, 1)
    is_whole = k.compare("eq", k.function("floor", exponent), exponent)
    is_odd = is_whole & k.compare("ne", k.function("floor", exponent * 0.5), exponent * 0.5)
    result = k.select(is_odd & (k.bitcast(base, I32) < 0), -result, result)
    result = k.select((base < 0) & (size < math.inf) & k.compare("eq", is_whole, 0), math.nan, result)
    is_endless = k.compare("eq", k.function("abs", exponent), math.inf)
    is_one = k.compare("eq", exponent, 0) | k.compare("eq", base, 1) | (k.compare("eq", size, 1) & is_endless)
    return k.select(is_one, 1, result)

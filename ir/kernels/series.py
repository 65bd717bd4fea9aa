"""Elementary functions by Taylor series on a reduced argument, in `f32` or `f64`. They need a fused multiply-add.

Each is within a few units in the last place, and keeps the signs of zeros, the infinities and NaN.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from fractions import Fraction

from ir.core.floats import bits_to_float, float_to_bits
from ir.core.kernel import KernelBuilder, Lanes
from ir.core.types import F32, F64, I32, I64, IntegerType
from ir.kernels import approximations
from ir.kernels.approximations import polynomial

LARGEST_ANGLE = 1e5
"""Beyond it, three floats don't hold enough of pi for `sin`, `cos` and `tan`."""

_HALF_PI = Fraction("1.5707963267948966192313216916397514420985846996875529104874722962")
_LN2 = Fraction("0.6931471805599453094172321214581765680755001343602552541206800094")


def _fraction_bits(x: Lanes) -> int:
    return 52 if x.type == F64 else 23


def _bits(k: KernelBuilder, x: Lanes) -> Lanes:
    return k.bitcast(x, I64 if x.type == F64 else I32)


def with_sign_of(k: KernelBuilder, y: Lanes, x: Lanes) -> Lanes:
    """`y`, negated where the sign of `x` is set."""
    bits = _bits(k, x)
    assert isinstance(bits.type, IntegerType)
    return k.bitcast(_bits(k, y) ^ (bits & bits.type.bounds[0]), y.type)


def _series(k: KernelBuilder, x: Lanes, greatest: float, coefficient: Callable[[int], float]) -> Lanes:
    """The sum of `coefficient(n) * x**n`, with as many terms as matter where `x` is at most `greatest`."""
    least = 2.0 ** -(_fraction_bits(x) + 2)
    count = next(n for n in itertools.count() if abs(coefficient(n)) * greatest**n < least)
    return polynomial(k, x, [coefficient(n) for n in range(count)])


def _divided(k: KernelBuilder, x: Lanes, period: Fraction) -> tuple[Lanes, Lanes]:
    """The nearest whole number of periods, as an integer, and what is left of `x`."""
    rounder = k.constant(1.5 * 2 ** _fraction_bits(x), x.type)
    rounded = k.multiply_add(x, float(1 / period), rounder)
    for _ in range(3):
        part = float(period) if x.type == F64 else bits_to_float(float_to_bits(float(period), F32), F32)
        x, period = k.multiply_add(rounded - rounder, -part, x), period - Fraction(part)
    return _bits(k, rounded) - _bits(k, rounder), x


def _quadrant(k: KernelBuilder, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The quarter turns in the magnitude of `x`, and the sine and cosine of the rest."""
    turns, rest = _divided(k, k.function("abs", x), _HALF_PI)
    square, greatest = rest * rest, (math.pi / 4) ** 2
    sine = rest * _series(k, square, greatest, lambda n: (-1) ** n / math.factorial(2 * n + 1))
    return turns, sine, _series(k, square, greatest, lambda n: (-1) ** n / math.factorial(2 * n))


def _turned(k: KernelBuilder, turns: Lanes, sine: Lanes, cosine: Lanes) -> Lanes:
    y = k.select(k.compare("eq", turns & 1, 0), sine, cosine)
    return k.select(k.compare("eq", turns & 2, 0), y, -y)


def sin(k: KernelBuilder, x: Lanes) -> Lanes:
    return with_sign_of(k, _turned(k, *_quadrant(k, x)), x)


def cos(k: KernelBuilder, x: Lanes) -> Lanes:
    turns, sine, cosine = _quadrant(k, x)
    return _turned(k, turns + 1, sine, cosine)


def tan(k: KernelBuilder, x: Lanes) -> Lanes:
    turns, sine, cosine = _quadrant(k, x)
    return with_sign_of(k, _turned(k, turns, sine, cosine) / _turned(k, turns + 1, sine, cosine), x)


def _angle(k: KernelBuilder, rise: Lanes, run: Lanes) -> Lanes:
    """From 0 to a quarter turn, for sides that aren't negative. It is measured from the nearest eighth of a turn."""
    slope = math.tan(math.pi / 8)
    is_low, is_high = rise <= run * slope, run < rise * slope
    above = k.select(is_low, rise, k.select(is_high, -run, rise - run))
    ratio = above / k.select(is_low, run, k.select(is_high, rise, rise + run))
    start = k.select(is_low, 0, k.select(is_high, math.pi / 2, k.constant(math.pi / 4, rise.type)))
    return k.multiply_add(ratio, _series(k, ratio * ratio, slope**2, lambda n: (-1) ** n / (2 * n + 1)), start)


def atan(k: KernelBuilder, x: Lanes) -> Lanes:
    return with_sign_of(k, _angle(k, k.function("abs", x), k.constant(1, x.type)), x)


def _other_side(k: KernelBuilder, x: Lanes) -> Lanes:
    return k.function("sqrt", k.multiply_add(x, -x, 1))


def asin(k: KernelBuilder, x: Lanes) -> Lanes:
    return with_sign_of(k, _angle(k, k.function("abs", x), _other_side(k, x)), x)


def acos(k: KernelBuilder, x: Lanes) -> Lanes:
    angle = _angle(k, _other_side(k, x), k.function("abs", x))
    return k.select(x < 0, math.pi - angle, angle)


def _exponential(k: KernelBuilder, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """`a`, `b` and `c`, where `exp(x)` is `(1 + a) * b * c`. The product of the two powers of 2 might not fit."""
    bias = 1023 if x.type == F64 else 127
    twos, rest = _divided(k, k.minimum(k.maximum(x, -bias), bias), _LN2)
    first, second = (k.bitcast((part + bias) << _fraction_bits(x), x.type) for part in (twos >> 1, twos - (twos >> 1)))
    return rest * _series(k, rest, math.log(2) / 2, lambda n: 1 / math.factorial(n + 1)), first, second


def exp(k: KernelBuilder, x: Lanes) -> Lanes:
    excess, first, second = _exponential(k, x)
    return k.multiply_add(excess, first, first) * second


def expm1(k: KernelBuilder, x: Lanes) -> Lanes:
    excess, first, second = _exponential(k, k.maximum(x, -40))
    power = first * second
    y = k.select(x > 40, k.multiply_add(excess, first, first) * second, k.multiply_add(excess, power, power - 1))
    return k.select(k.compare("eq", x, 0), x, y)


def tanh(k: KernelBuilder, x: Lanes) -> Lanes:
    excess = expm1(k, k.minimum(k.function("abs", x), 20) * 2)
    return with_sign_of(k, excess / (excess + 2), x)


def _half_exp(k: KernelBuilder, x: Lanes) -> Lanes:
    """It fits for a little longer than `exp(x)` does."""
    excess, first, second = _exponential(k, x)
    return k.multiply_add(excess, first, first) * (second * 0.5)


def sinh(k: KernelBuilder, x: Lanes) -> Lanes:
    size = k.function("abs", x)
    excess = expm1(k, size)
    return with_sign_of(k, k.select(size > 20, _half_exp(k, size), (excess + excess / (excess + 1)) * 0.5), x)


def cosh(k: KernelBuilder, x: Lanes) -> Lanes:
    half = _half_exp(k, k.function("abs", x))
    return half + 0.25 / half


# These three take `f32` only, as the logarithm does.


def _log_of_sum(k: KernelBuilder, x: Lanes, excess: Lanes) -> Lanes:
    """`log(1 + excess)`, where that tends to `log(2 * x)`, and `excess` may have overflowed."""
    is_huge = x > 2.0**20
    return approximations.log1p(k, k.select(is_huge, x - 1, excess)) + k.select(is_huge, math.log(2), 0.0)


def asinh(k: KernelBuilder, x: Lanes) -> Lanes:
    size = k.function("abs", x)
    excess = size + size * (size / (1 + k.function("sqrt", k.multiply_add(x, x, 1))))
    return with_sign_of(k, _log_of_sum(k, size, excess), x)


def acosh(k: KernelBuilder, x: Lanes) -> Lanes:
    return _log_of_sum(k, x, (x - 1) + k.function("sqrt", (x - 1) * k.function("abs", x + 1) - k.cast(x < 1, x.type)))


def atanh(k: KernelBuilder, x: Lanes) -> Lanes:
    size = k.function("abs", x)
    return with_sign_of(k, approximations.log1p(k, (size + size) / (1 - size)) * 0.5, x)

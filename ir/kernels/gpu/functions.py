"""The elementary functions of `f32`, from arithmetic alone: PTX has no math library, and every device should agree."""

from __future__ import annotations

import math
from collections.abc import Callable

from ir.core.kernel import KernelBuilder, Lanes
from ir.core.types import F32, I32
from ir.kernels.approximations import erf, exp, tanh

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = math.log(2) - _LN2_HIGH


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
    whole, small = twos * _LN2_HIGH, k.multiply_add(ratio * ratio * ratio, series, ratio_error)
    high = whole + ratio
    low = k.multiply_add(twos, _LN2_LOW, (whole - high) + ratio + small)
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


FUNCTIONS: dict[str, Callable[[KernelBuilder, Lanes], Lanes]] = {
    "exp": exp, "expm1": expm1, "log": log, "log1p": log1p, "tanh": tanh, "erf": erf
}  # fmt: skip

"""The fast Fourier transform of any length, as a few products with small constant matrices.

A list of complex numbers is `[rows, parts, length]`: the real parts, and then perhaps the imaginary ones.
"""

from __future__ import annotations

import math

import numpy as np

from ir.importers.vocabulary.tensor import Tensor, concat, table_size
from ir.support.lazy import Array
from ir.support.rounding import divide_up

_RADIX = 48
"""A greater one costs more in products than it saves in passes."""
_GREATEST_RADIX = 256
_MOST_DIRECT = 1 << 16
"""A matrix with no more entries than this does the whole transform."""


def _roots(steps: Array, length: int) -> Array:
    """Of unity, clockwise. Those on the axes are exact."""
    steps = steps % length
    roots = np.exp(-2j * np.pi * steps / length)
    return np.where(4 * steps % length, roots, roots.round())


def _scaled(x: Tensor, factors: Array) -> Tensor:
    """Element by element. The parts are on the axis before the last."""
    if x.shape[-2] == 1:
        return x * np.stack([factors.real, factors.imag], -2)
    return x * factors.real[..., None, :] + x.flip(x.rank - 2) * np.stack([-factors.imag, factors.imag], -2)


def conjugate(x: Tensor) -> Tensor:
    return x if x.shape[1] == 1 else x * np.array([[1], [-1]])


def _radix(length: int) -> int | None:
    """The factor that makes the passes most alike, if there is one that isn't too great."""
    ideal = length ** (1 / max(2, math.ceil(math.log(length, _RADIX))))
    factors = (factor for factor in range(2, _GREATEST_RADIX + 1) if length % factor == 0)
    return min(factors, key=lambda factor: abs(math.log(factor / ideal)), default=None)


def transformed(x: Tensor, bins: int) -> Tensor:
    """The first `bins` of the spectrum."""
    _, parts, length = x.shape
    if 2 * parts * table_size(length) * bins <= _MOST_DIRECT and length <= _GREATEST_RADIX:
        return _by_matrix(x, bins)
    radix = _radix(length)
    if radix is None:
        return _by_convolution(x, bins)
    return _by_matrix(x, bins) if radix == length else _by_factors(x, bins, radix)


def _by_matrix(x: Tensor, bins: int) -> Tensor:
    rows, parts, length = x.shape
    roots = _roots(np.outer(np.arange(length), np.arange(bins)), length)
    matrix = np.block([[roots.real, roots.imag], [-roots.imag, roots.real]][:parts])
    return (x.reshape(rows, parts * length) @ matrix).reshape(rows, 2, bins)


def _by_factors(x: Tensor, bins: int, radix: int) -> Tensor:
    """Cooley and Tukey's step: short transforms of evenly spaced elements, a rotation, and transforms across them."""
    rows, parts, length = x.shape
    rest, kept = length // radix, divide_up(bins, radix)
    spaced = x.reshape(rows, parts, radix, rest).transpose(0, 3, 1, 2).reshape(rows * rest, parts, radix)
    short = _by_matrix(spaced, radix).reshape(rows, rest, 2, radix)
    rotated = _scaled(short, _roots(np.outer(np.arange(rest), np.arange(radix)), length))
    y = transformed(rotated.transpose(0, 3, 2, 1).reshape(rows * radix, 2, rest), kept)
    return y.reshape(rows, radix, 2, kept).transpose(0, 2, 3, 1).reshape(rows, 2, kept * radix).slice(2, 0, bins)


def _by_convolution(x: Tensor, bins: int) -> Tensor:
    """Bluestein's method: a convolution with a chirp, which transforms of any greater length can do."""
    length = x.shape[2]
    chirp = _roots(np.arange(length) ** 2, 2 * length)
    unit = 1 << (length + bins).bit_length() - 3
    size = unit * divide_up(length + bins, unit)
    taps = np.concatenate([chirp[:bins], np.zeros(size - length - bins + 1), chirp[:0:-1]]).conj()
    spectrum = _scaled(transformed(_scaled(x, chirp).pad([0], [size - length]), size), np.fft.fft(taps) / size)
    return _scaled(conjugate(transformed(conjugate(spectrum), bins)), chirp[:bins])


def mirrored(half: Tensor, length: int) -> Tensor:
    """The whole spectrum of a real signal, from its first `length // 2 + 1` bins."""
    count = length - half.shape[2]
    return concat([half, conjugate(half.slice(2, count, count, -1))], 2) if count else half

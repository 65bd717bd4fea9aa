"""The spread of the numbers in many tensors, in fixed memory, and the range that bytes should span for it."""

from __future__ import annotations

import math

from ir.support.lazy import Array, np

_DROPPED_BITS = 17
"""A bin is the leading bits of an `f32`: a 64th of an octave. So no range need be known in advance."""
_STEPS = 255
_TRIALS = 96
_OCTAVES = 4
"""An end of the range may be drawn in by so many."""


class Histogram:
    def __init__(self) -> None:
        self._counts = np.zeros(1 << 32 - _DROPPED_BITS, np.int64)
        self._low, self._high = 0.0, 0.0

    def add(self, x: Array) -> None:
        """`x` is of `f32`."""
        self._counts += np.bincount(x.reshape(-1).view(np.uint32) >> _DROPPED_BITS, minlength=len(self._counts))
        self._low, self._high = float(x.min(initial=self._low)), float(x.max(initial=self._high))

    def best_range(self) -> tuple[float, float] | None:
        """The one with the least squared error of rounding and clipping; None if a number was not finite."""
        if not math.isfinite(self._high - self._low):
            return None
        (bins,) = np.nonzero(self._counts)
        middles = (bins.astype(np.uint32) << _DROPPED_BITS | 1 << _DROPPED_BITS - 1).view(np.float32)
        numbers, counts = middles.astype(np.float64).clip(self._low, self._high), self._counts[bins]

        def errors(low: Array | float, high: Array | float) -> Array:
            # A number within half a step of zero loses only itself.
            rounding = np.minimum(numbers**2, (np.subtract(high, low) / _STEPS) ** 2 / 12)
            return np.asarray((rounding + (numbers - numbers.clip(low, high)) ** 2) @ counts)

        shares, low, high = np.geomspace(1, 2.0**-_OCTAVES, _TRIALS)[:, None], self._low, self._high
        for _ in range(2):
            high = self._high * shares[errors(low, self._high * shares).argmin()].item()
            low = self._low * shares[errors(self._low * shares, high).argmin()].item()
        return low, high

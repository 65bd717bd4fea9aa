"""The sum of two quantised bytes as TFLite or ONNX rounds it, and a shorter way to the same results."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ir.core.kernel import KernelBuilder, Lanes
from ir.core.types import F32, I32
from ir.dialects.nn import fixed_point
from ir.support.lazy import Array, np

_HEADROOM = 20
"""The operands are shifted left by this much, to keep their precision on a common scale."""


class Plane(NamedTuple):
    """`(a * slopes[0] + b * slopes[1] + offset) >> places`."""

    slopes: tuple[int, int]
    offset: int
    places: int


@dataclass(frozen=True)
class ScaledSum:
    """The triples are for `a`, for `b` and for the result."""

    scales: tuple[float, float, float]
    zero_points: tuple[int, int, int]
    subtract: bool
    operand_bounds: tuple[int, int]
    bounds: tuple[int, int]
    half_even: bool = False
    """ONNX's way: the operands are dequantised, and their `f32` sum is quantised."""

    @property
    def factors(self) -> list[tuple[int, int]]:
        """Each is a multiplier and a shift to the right."""
        a, b, result = self.scales
        common = 2 * max(a, b)
        scales = (a / common, b / common, common / ((1 << _HEADROOM) * result))
        return [(multiplier, -shift) for multiplier, shift in map(fixed_point.split_scale, scales)]

    def evaluate(self, a: Array, b: Array) -> Array:
        if self.half_even:
            return self._evaluate_as_floats(a, b)

        def scaled(x: Array, factor: tuple[int, int]) -> Array:
            return fixed_point.shift_right(fixed_point.multiply(x, factor[0]), factor[1])

        for_a, for_b, for_sum = self.factors
        a = scaled((a.astype(np.int64) - self.zero_points[0]) << _HEADROOM, for_a)
        b = scaled((b.astype(np.int64) - self.zero_points[1]) << _HEADROOM, for_b)
        return np.asarray(
            np.clip(scaled(a - b if self.subtract else a + b, for_sum) + self.zero_points[2], *self.bounds)
        )

    def _evaluate_as_floats(self, a: Array, b: Array) -> Array:
        (a_scale, b_scale, scale), (low, high) = np.array(self.scales, np.float32), self.bounds
        a = (a.astype(np.float32) - self.zero_points[0]) * a_scale
        b = (b.astype(np.float32) - self.zero_points[1]) * b_scale
        whole = np.rint((a - b if self.subtract else a + b) / scale) + self.zero_points[2]
        return np.asarray(np.fmin(np.fmax(whole, low), high), np.int64)

    def _lanes_as_floats(self, k: KernelBuilder, a: Lanes, b: Lanes) -> Lanes:
        (a_scale, b_scale, scale), (low, high) = self.scales, self.bounds
        a, b = k.cast(a - self.zero_points[0], F32) * a_scale, k.cast(b - self.zero_points[1], F32) * b_scale
        whole = k.function("round", (a - b if self.subtract else a + b) / scale) + self.zero_points[2]
        return k.cast(k.minimum(k.select(whole > low, whole, low), high), I32)

    def lanes(self, k: KernelBuilder, a: Lanes, b: Lanes) -> Lanes:
        """From `i32` operands to a result that is still to be clamped."""
        if plane := fit_plane(self):
            return (a * plane.slopes[0] + b * plane.slopes[1] + plane.offset) >> plane.places
        if self.half_even:
            return self._lanes_as_floats(k, a, b)

        def scaled(x: Lanes, multiplier: int, places: int) -> Lanes:
            x = k.multiply_high(x, multiplier)
            # The headroom leaves space to round by adding.
            return (x + (x >> 31) + (1 << places - 1)) >> places if places else x

        def on_common_scale(centred: Lanes, factor: tuple[int, int]) -> Lanes:
            is_half = factor == fixed_point.split_scale(0.5)
            return centred << _HEADROOM - 1 if is_half else scaled(centred << _HEADROOM, *factor)

        for_a, for_b, for_sum = self.factors
        a, b = on_common_scale(a - self.zero_points[0], for_a), on_common_scale(b - self.zero_points[1], for_b)
        return scaled(a - b if self.subtract else a + b, *for_sum) + self.zero_points[2]


@lru_cache(maxsize=1024)
def fit_plane(exact: ScaledSum) -> Plane | None:
    """A plane that gives the exact result for each of the 65,536 pairs of operands. Most scales have one."""
    a_scale, b_scale, scale = exact.scales
    slopes = (a_scale / scale, (-b_scale if exact.subtract else b_scale) / scale)
    (least, greatest), (low, high) = exact.operand_bounds, exact.bounds
    offset = exact.zero_points[2] - slopes[0] * exact.zero_points[0] - slopes[1] * exact.zero_points[1]
    places = 30 - math.floor(math.log2((abs(slopes[0]) + abs(slopes[1])) * max(-least, greatest) + abs(offset) + 2))
    if places < 1 or low == high:
        return None
    a = np.arange(least, greatest + 1)[:, None]
    wanted = exact.evaluate(a, a.T)
    # Where the result is clamped, the plane is free on one side.
    floors = np.where(wanted > low, wanted << places, -(1 << 40))
    ceilings = np.where(wanted < high, (wanted + 1 << places) - 1, 1 << 40)
    whole = [round(slope * (1 << places)) for slope in slopes]
    for up, down in itertools.product((0, -1, 1), repeat=2):
        heights = a * (whole[0] + up) + a.T * (whole[1] + down)
        first, last = int((floors - heights).max()), int((ceilings - heights).min())
        if first <= last and abs(first) + (sum(map(abs, whole)) + 2) * max(-least, greatest) < 1 << 31:
            return Plane((whole[0] + up, whole[1] + down), first, places)
    return None

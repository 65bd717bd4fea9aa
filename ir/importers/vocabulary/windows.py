"""Sliding windows, and the transposed convolution."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ir.core.sizes import maximum, names_in
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, stack, table_size
from ir.support.errors import UnsupportedError

_MOST_PHASES = 4096


@dataclass(frozen=True)
class AxisWindow:
    """How a window slides along one axis."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def steps(self, extent: int) -> int:
        return (extent + self.before + self.after - self.reach) // self.stride + 1

    def positions(self, emit: TensorBuilder, extent: int) -> Tensor:
        """For each step and each tap, the position that it covers, which may lie in the padding."""
        steps = self.steps(extent)
        emit.require(steps >= 0, "the window is larger than its padded input")
        return (emit.iota(steps, 0, 2) * self.stride - self.before + emit.iota(self.size) * self.dilation).settled()


def padded_by(window: AxisWindow, total: int, extra_at_end: bool) -> AxisWindow:
    before = total // 2 if extra_at_end else total - total // 2
    return replace(window, before=before, after=total - before)


def same_padding(window: AxisWindow, extent: int, extra_at_end: bool) -> AxisWindow:
    """With the padding that gives a step for each `stride` elements. It depends on how many are left over."""

    def padded(extent: int) -> AxisWindow:
        return padded_by(window, maximum(window.reach - 1 - (extent - 1) % window.stride, 0), extra_at_end)

    exact = padded(extent)
    if names_in(exact.before, exact.after) and len({padded(n).before for n in range(table_size(window.stride))}) == 1:
        # No window reaches the further padding at the end, and so one amount does for every extent.
        return replace(window, before=padded(0).before, after=window.reach - 1 - padded(0).before)
    return exact


def geometry(windows: Sequence[AxisWindow]) -> dict[str, Any]:
    """The attributes of an `nn.Windowed` op."""
    return {
        "strides": [window.stride for window in windows],
        "dilations": [window.dilation for window in windows],
        "pads": [window.before for window in windows] + [window.after for window in windows],
    }


def transposed_convolution(
    extents: Sequence[int],
    weights: Tensor,
    windows: Sequence[AxisWindow],
    convolve: Callable[[Tensor, dict[str, Any]], Tensor],
) -> Tensor:
    """One plain convolution for each phase of the strides, so that no product is spent on an inserted zero.

    `convolve` applies weights, with the attributes of an `nn.conv`, to the input, whose spatial axes are `extents`.
    The result is not cropped: the windows' padding is left to the caller.
    """
    steps = [extent + (window.reach - 1) // window.stride for window, extent in zip(windows, extents, strict=True)]
    strides, rank = [window.stride for window in windows], len(windows)
    if math.prod(strides) > _MOST_PHASES:
        raise UnsupportedError(f"strides {strides} are not supported")
    phases = [convolve(*_phase(weights, windows, at)) for at in itertools.product(*map(range, strides))]
    order = (each for axis in range(rank) for each in (2 + axis, 2 + rank + axis))
    y = stack(phases, -1).reshape(*phases[0].shape, *strides).transpose(0, 1, *order)
    return y.reshape(*y.shape[:2], *(count * stride for count, stride in zip(steps, strides, strict=True)))


def _phase(weights: Tensor, windows: Sequence[AxisWindow], phase: Sequence[int]) -> tuple[Tensor, dict[str, Any]]:
    """The convolution for the outputs whose positions leave the remainders `phase` when divided by the strides."""
    plain = []
    for axis, (window, remainder) in enumerate(zip(windows, phase, strict=True), start=2):
        taps = [tap for tap in range(window.size) if tap * window.dilation % window.stride == remainder]
        common = math.gcd(window.stride, window.dilation)
        weights = weights.slice(axis, max(taps, default=0), len(taps), -window.stride // common)
        first, last = (tap * window.dilation // window.stride for tap in (min(taps, default=0), max(taps, default=0)))
        after = (window.reach - 1) // window.stride - first
        plain.append(AxisWindow(len(taps), 1, window.dilation // common, last, after))
    return weights, geometry(plain)

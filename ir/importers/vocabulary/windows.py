"""Sliding windows, and the transposed convolution."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ir.core.sizes import maximum, names_in
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, concat, table_size
from ir.support.errors import UnsupportedError

_MOST_PHASES = 1 << 16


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


class _Phases(NamedTuple):
    """Neighbouring remainders of an output's position by the stride, whose taps all read the same inputs."""

    window: AxisWindow
    """Of the plain convolution that computes them."""
    taps: list[list[int]]
    """For each phase, those of the weights."""


def transposed_convolution(
    x: Tensor,
    weights: Tensor,
    windows: Sequence[AxisWindow],
    wanted: Sequence[int],
    convolve: Callable[[Tensor, dict[str, Any]], Tensor],
    groups: int = 1,
) -> Tensor:
    """Plain convolutions, which spend no product on an inserted zero. Phases that are alike are channels of one.

    `convolve` applies weights, with the attributes of an `nn.conv`, to `x`. They have each group's outputs once for
    each phase. The result starts at each window's `before`, and has the `wanted` extents.
    """
    (batch, _, *extents), outputs, rank = x.shape, weights.shape[0], len(windows)
    # After one input, no stride is ever taken. With this one, no tap is padding.
    windows = [
        replace(window, stride=max(window.stride, window.size)) if extent == window.dilation == 1 else window
        for window, extent in zip(windows, extents, strict=True)
    ]
    if math.prod(strides := [window.stride for window in windows]) > _MOST_PHASES:
        raise UnsupportedError(f"strides {strides} are not supported")
    phases, starts, steps = zip(*map(_needed_steps, windows, extents, wanted), strict=True)

    def convolved(chosen: Sequence[_Phases]) -> Tensor:
        """By image, then step and phase for each axis, then channel."""
        counts, sizes = [len(each.taps) for each in chosen], [each.window.size for each in chosen]
        shape = (batch, *itertools.chain(*zip(steps, counts, strict=True)), outputs)
        if 0 in sizes:
            return x.emit.full(shape, 0, x.element)
        taps = weights.reshape(groups, outputs // groups, *weights.shape[1:])
        for axis in reversed(range(rank)):
            taps = taps.take(np.array(chosen[axis].taps), 3 + axis)
        taps = taps.transpose(0, *range(3, taps.rank, 2), 1, 2, *range(4, taps.rank, 2))
        taps = taps.reshape(math.prod(counts) * outputs, weights.shape[1], *sizes)
        y = convolve(taps, geometry([each.window for each in chosen])).move_axis(1, -1)
        y = y.reshape(batch, *steps, groups, *counts, outputs // groups)
        order = (each for axis in range(rank) for each in (1 + axis, 2 + rank + axis))
        return y.transpose(0, *order, 1 + rank, y.rank - 1).reshape(*shape)

    def joined(*chosen: _Phases) -> Tensor:
        if (axis := len(chosen)) == rank:
            return convolved(chosen)
        return concat([joined(*chosen, each) for each in phases[axis]], 2 + 2 * axis)

    sizes = [count * stride for count, stride in zip(steps, strides, strict=True)]
    ends = [start + size - full for start, size, full in zip(starts, wanted, sizes, strict=True)]
    # With the transpose last, the ops that follow keep the channels innermost.
    y = joined().reshape(batch, *sizes, outputs).pad([*(-start for start in starts), 0], [*ends, 0])
    return y.move_axis(-1, 1)


def _needed_steps(window: AxisWindow, extent: int, wanted: int) -> tuple[list[_Phases], int, int]:
    """With less padding where its steps would be cropped away; where the result then starts; and the steps."""
    phases, steps = list(_phases(window)), extent + (window.reach - 1) // window.stride
    spare = (window.before // window.stride, (steps * window.stride - window.before - wanted) // window.stride)
    used = [each.window for each in phases if each.window.size]
    most = (min(each.before for each in used), min(each.after for each in used))
    first, last = (0 if names_in(n) else max(0, min(n, limit)) for n, limit in zip(spare, most, strict=True))
    phases = [_Phases(replace(own, before=own.before - first, after=own.after - last), taps) for own, taps in phases]
    return phases, window.before - first * window.stride, steps - first - last


def _phases(window: AxisWindow) -> Iterator[_Phases]:
    stride, dilation = window.stride, window.dilation
    taps: list[list[int]] = [[] for _ in range(stride)]
    for tap in reversed(range(window.size)):
        taps[tap * dilation % stride].append(tap)

    def plain(own: list[int]) -> AxisWindow:
        last, first = (tap * dilation // stride for tap in (own[0], own[-1])) if own else (0, 0)
        after = (window.reach - 1) // stride - first
        return AxisWindow(len(own), 1, dilation // math.gcd(stride, dilation), last, after)

    return (_Phases(shared, list(alike)) for shared, alike in itertools.groupby(taps, plain))


def overlap_added(x: Tensor, windows: Sequence[AxisWindow], wanted: Sequence[int]) -> Tensor:
    """The sum of the windows in `x`, `[leading..., taps..., steps...]`, each in its place.

    The result starts at each window's `before`, and has the `wanted` extents.
    """
    first = x.rank - 2 * len(windows)
    for number, window in enumerate(windows):
        layers = (window.reach - 1) // window.stride + 1
        x = _padded(x.unsqueeze(first + 1), first + 1, 0, window.dilation - 1).flattened(first, first + 2)
        x = _padded(x, first, 0, layers * window.stride - x.shape[first])
        x = x.reshape(*x.shape[:first], layers, window.stride, *x.shape[first + 1 :])
        steps = x.rank - 1 - len(windows) + number
        x = reduce(add, (_padded(x.at(first, at), steps, at, layers - 1 - at) for at in range(table_size(layers))))
        x = x.move_axis(first, steps).flattened(steps - 1, steps + 1)
    starts = [window.before for window in windows]
    ends = [start + size - full for start, size, full in zip(starts, wanted, x.shape[first:], strict=True)]
    return x.pad([-start for start in starts], ends)


def _padded(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    later = [0] * (x.rank - 1 - axis)
    return x.pad([before, *later], [after, *later])

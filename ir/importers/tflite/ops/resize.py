"""Resizing images. The places and the weights are constants, worked out with TFLite's own rounding."""

from __future__ import annotations

import itertools

import numpy as np

from ir.core.types import F32, I16, I32, I64, UI8
from ir.dialects import nn
from ir.importers.tflite import fixed_point
from ir.importers.tflite.fixed_point import single
from ir.importers.tflite.node import REAL, Converters, Node
from ir.importers.tflite.stored import Damaged
from ir.importers.vocabulary.tensor import Tensor, table_size
from ir.support.lazy import Array

converts = Converters()

_FRACTION_BITS = 10
"""Of a place in an image of integers."""


def _sizes(node: Node) -> dict[int, int]:
    """The output's, by axis."""
    x, sizes = node.input(0, 4), node.integers(1, 2)
    if min(*sizes, *x.shape[1:3]) < 1:
        raise Damaged(f"it cannot resize shape {list(x.shape)} to {sizes}")
    return {axis: table_size(size) for axis, size in enumerate(sizes, 1)}


def _spans(node: Node, old: int, new: int) -> tuple[int, int]:
    """Lengths in the input and the output that show the same."""
    return (old - 1, new - 1) if node.option("AlignCorners", False) and new > 1 else (old, new)


def _places(node: Node, old: int, new: int) -> Array:
    """For each output, measured from the input's edge if pixels have centres."""
    spans = single(_spans(node, old, new))
    return np.asarray(single(np.arange(new) + node.option("HalfPixelCenters", False) / 2) * (spans[0] / spans[1]))


def _picked(x: Tensor, axis: int, picks: Array) -> Tensor:
    picks = picks.astype(np.int32).clip(0, x.shape[axis] - 1)
    times = len(picks) // x.shape[axis]
    if not np.array_equal(picks, np.arange(x.shape[axis]).repeat(times)):
        return x.apply(nn.Gather, x.emit.constant(picks), axis=axis, clamps=True)
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    return x.unsqueeze(axis + 1).broadcast(*before, times, *after).flattened(axis, axis + 2)


@converts("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(node: Node) -> Tensor:
    x = node.input()
    for axis, size in _sizes(node).items():
        places = _places(node, x.shape[axis], size)
        x = _picked(x, axis, fixed_point.rounded(places) if node.option("AlignCorners", False) else np.floor(places))
    return x


def _taps(node: Node, axis: int, size: int, in_floats: bool) -> list[tuple[Array, Array]]:
    """The places before and after each output, with their weights."""
    old, has_centres = node.input().shape[axis], node.option("HalfPixelCenters", False)
    if in_floats:
        one, places = 1, _places(node, old, size) - single(has_centres / 2)
    else:
        one, spans = 1 << _FRACTION_BITS, _spans(node, old, size)
        step = (spans[0] * one + spans[1] // 2) // spans[1]
        places = np.arange(size) * step + (step // 2 - one // 2) * has_centres
    before, after = np.maximum(places // one, 0), -(-places // one)
    share = (places - before * one).reshape(size, *[1] * (3 - axis))
    return [(before, one - share), (after, share)]


@converts("RESIZE_BILINEAR", types=REAL)
def resize_bilinear(node: Node) -> Tensor:
    x = given = node.input()
    rows, columns = (_taps(node, axis, size, x.is_float or x.element == UI8) for axis, size in _sizes(node).items())
    if x.element == UI8:
        # In LiteRT's order, which decides the halves.
        first, *others = (
            _picked(_picked(x, 1, row), 2, column).cast(F32) * down * across
            for (column, across), (row, down) in itertools.product(columns, rows)
        )
        return (sum(others, first) + 0.5).cast(UI8)
    wide = F32 if x.is_float else I64 if x.element == I16 else I32
    for axis, taps in enumerate((rows, columns), 1):
        before, after = (_picked(x, axis, places).cast(wide) * weights for places, weights in taps)
        x = before + after
    return x if x.is_float else fixed_point.shift_right(x, 2 * _FRACTION_BITS).cast(given.element)

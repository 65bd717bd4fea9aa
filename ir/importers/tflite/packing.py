"""Weights that are stored in fewer bytes than their shape has elements: sparse ones, and those of a few bits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ir.support.lazy import Array


def unpacked(raw: Array, bits: int, count: int) -> Array:
    """`count` signed numbers as `int8`. The first is in the lowest bits of the first byte."""
    raised = raw[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    return np.asarray(raised.view(np.int8) >> 8 - bits).reshape(-1)[:count]


class Level(NamedTuple):
    """One axis of a sparse tensor, or of its blocks."""

    axis: int
    """Those from the tensor's rank on are the blocks'."""
    size: int
    segments: Array | None
    """For each place on the earlier levels, where its run of `indices` starts. None if all `size` places are there."""
    indices: Array


def densified(values: Array, shape: Sequence[int], levels: Sequence[Level], blocked_axes: Sequence[int]) -> Array:
    """Raises `ValueError` or `LookupError` where the parts don't fit together."""
    places: dict[int, Array] = {}
    count = 1
    for level in levels:
        runs: Array = np.full(count, level.size) if level.segments is None else np.diff(level.segments.astype(np.int64))
        if len(runs) != count or (count := int(runs.sum())) > math.prod(shape):
            raise ValueError(level)
        places = {axis: np.repeat(each, runs) for axis, each in places.items()}
        places[level.axis] = np.arange(count) % level.size if level.segments is None else level.indices.astype(np.int64)
    sizes = {level.axis: level.size for level in levels}
    for inner, axis in enumerate(blocked_axes, len(shape)):
        places[axis] = places[axis] * sizes[inner] + places[inner]
    if count != len(values):
        raise ValueError(count)
    dense = np.zeros(shape, values.dtype)
    dense.reshape(-1)[np.ravel_multi_index([places[axis] for axis in range(len(shape))], shape)] = values
    return dense

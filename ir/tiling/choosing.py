"""Chooses the extents of a tile, and the order of the loops, that move the least data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ir.rewrite.rules import Miss
from ir.support.rounding import round_up
from ir.tiling.nest import ROLES, Access, Axis, Nest

_MOST_CHOICES = 40_000
_RUN_BYTES, _TRANSFER_BYTES = 16, 256
"""What it costs to start a contiguous run, and a transfer. Without these, slivers would win by a few bytes."""


class Limits(NamedTuple):
    size: int
    alignment: int
    granules: tuple[int, ...]
    """For each loop."""
    largest: tuple[int | None, int | None, int | None]
    """A tile's rows, depth and columns."""


class Choice(NamedTuple):
    extents: tuple[int, ...]
    """For each loop. Its last tile may be smaller."""
    order: tuple[int, ...]
    """Of the loops, the outermost first. Depth loops are always the last."""


def span(axis: Axis, extent: Any) -> Any:
    """The elements that `extent` indices of the axis's loop touch."""
    return extent if (axis.stride, axis.reach) == (1, 1) else (extent - 1) * axis.stride + axis.reach


def room(access: Access, extents: Sequence[Any], alignment: int) -> Any:
    """The bytes of local memory that one tile takes."""
    count = math.prod(axis.length if axis.loop is None else span(axis, extents[axis.loop]) for axis in access.axes)
    return -(-count * access.element.byte_size // alignment) * alignment


def loads(access: Access, counts: Sequence[Any], order: Sequence[int]) -> Any:
    """How often the tile changes, where the loops have `counts` tiles. It stays while only others move, inside."""
    changes: Any = 1
    passed: Any = 1
    for loop in order:
        passed = passed * counts[loop]
        if loop in access.loops:
            changes = np.where(counts[loop] > 1, passed, changes)
    return changes


@lru_cache(256)
def choose(nest: Nest, limits: Limits) -> Choice | Miss:
    """Tries all extents at once, each loop's along an axis of its own."""
    extents = np.ix_(*_candidates(nest, limits))
    counts = [np.ceil(loop.length / extent) for loop, extent in zip(nest.loops, extents, strict=True)]
    needed: Any = np.zeros([extent.size for extent in extents])
    for role, most in zip(ROLES, limits.largest, strict=True):
        together = math.prod(extent for loop, extent in zip(nest.loops, extents, strict=True) if loop.role == role)
        needed = np.where(together <= (most or np.inf), needed, np.inf)
    if nest.sums:
        needed = needed + room(nest.sums, extents, limits.alignment)
    moved = (*nest.inputs, nest.result)
    for access in moved:
        is_cut = math.prod(counts[loop] for loop in access.loops) > 1
        needed = needed + room(access, extents, limits.alignment) * (1 + is_cut)
    if (least := int(needed.min())) > limits.size:
        return Miss(f"its smallest tiles need {least:,} bytes of local memory, and there are {limits.size:,}")
    orders = _orders(nest)
    costs = [sum(_cost(access, nest, counts, order) for access in moved) for order in orders]
    ranking = np.stack([np.where(needed <= limits.size, cost, np.inf) for cost in costs])
    order, *best = np.unravel_index(ranking.argmin(), ranking.shape)
    return Choice(tuple(int(each.flat[at]) for each, at in zip(extents, best, strict=True)), orders[order])


def _candidates(nest: Nest, limits: Limits) -> list[Any]:
    """For each loop, extents that cut it about evenly, the largest first."""
    largest: dict[str, int | None] = {"batch": 1}
    largest |= dict(zip(ROLES, limits.largest, strict=True))
    most = [
        min(round_up(loop.length, granule), largest[loop.role] or math.inf) // granule
        for loop, granule in zip(nest.loops, limits.granules, strict=True)
    ]
    samples = min(128, max(2, int(_MOST_CHOICES ** (1 / max(1, sum(each > 1 for each in most))))))
    found = []
    for loop, granule, limit in zip(nest.loops, limits.granules, most, strict=True):
        whole = math.ceil(loop.length / granule)
        tried = np.arange(1, limit + 1) if limit <= samples else np.geomspace(1, limit, samples).round()
        found.append(np.unique(np.ceil(whole / np.ceil(whole / tried)))[::-1] * granule)
    return found


def _orders(nest: Nest) -> list[tuple[int, ...]]:
    """With the columns inside the rows, a tile of the input can stay. With them outside, a tile of the weights."""
    given = tuple(range(len(nest.loops)))
    return [given, tuple(sorted(given, key=lambda loop: nest.loops[loop].role != "column"))]


def _cost(access: Access, nest: Nest, counts: Sequence[Any], order: Sequence[int]) -> Any:
    """The bytes that are moved for one tensor, and what the transfers cost beyond their bytes."""

    def average(axis: Axis) -> Any:
        if axis.loop is None:
            return axis.length
        extent = nest.loops[axis.loop].length / counts[axis.loop]
        return np.maximum(
            span(axis, extent), extent * axis.stride
        )  # It is not worth cutting to skip what a stride does.

    sizes = list(map(average, access.axes)) or [1]
    each = math.prod(sizes[:-1]) * (sizes[-1] * access.element.byte_size + _RUN_BYTES) + _TRANSFER_BYTES
    return each * loads(access, counts, order)

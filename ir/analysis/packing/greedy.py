"""A quick heuristic: items in a fixed order, each at the lowest offset where it fits."""

from __future__ import annotations

import numpy as np

from ir.analysis.packing.problem import Ints, Problem

LEFT_OUT = -1


def first_fit(problem: Problem, order: Ints, capacity: int | None = None, fixed: Ints | None = None) -> Ints:
    """The offsets, around those that are `fixed`. An item that would end above `capacity` is `LEFT_OUT`."""
    offsets = np.full(len(problem), LEFT_OUT, np.int64) if fixed is None else fixed.copy()
    # Kept sorted by bottom, so that no step sorts.
    placed = np.zeros((4, len(problem)), np.int64)
    given = np.flatnonzero(offsets != LEFT_OUT)
    given, count = given[offsets[given].argsort(kind="stable")], len(given)
    placed[:, :count] = problem.start[given], problem.stop[given], offsets[given], (offsets + problem.size)[given]
    columns = (problem.start, problem.stop, problem.size, problem.alignment)
    for item, start, stop, size, alignment in zip(order.tolist(), *(c[order].tolist() for c in columns), strict=True):
        starts, stops, bottoms, tops = placed[:, :count]
        neighbours = ((starts < stop) & (stops > start)).nonzero()[0]
        offset = 0
        if len(neighbours) and bottoms[neighbours[0]] < size:
            floors = -(-np.maximum.accumulate(tops[neighbours]) // alignment) * alignment
            gaps = (bottoms[neighbours[1:]] - floors[:-1] >= size).nonzero()[0]
            offset = int(floors[gaps[0] if len(gaps) else -1])
        if capacity is not None and offset + size > capacity:
            continue
        offsets[item] = offset
        at = int(bottoms.searchsorted(offset, "right"))
        placed[:, at + 1 : count + 1] = placed[:, at:count]
        placed[:, at] = start, stop, offset, offset + size
        count += 1
    return offsets

"""A quick heuristic that fills the pool from the bottom up, leaving few holes where lifetimes are long and varied."""

from __future__ import annotations

import heapq

import numpy as np

from ir.analysis.packing.problem import Ints, Problem

_WALL = 1 << 62


def lowest_first(problem: Problem, order: Ints) -> Ints:
    """Give the lowest flat stretch of the skyline the first item of `order` that lies within it.

    A stretch that holds none is given up, and rises to the lower of its neighbours.
    """
    count, sections = len(problem), len(problem.moments)
    by_start = np.argsort(problem.start, kind="stable")
    stops, ranks = problem.stop[by_start], np.argsort(order)[by_start]
    starting = np.searchsorted(problem.start[by_start], np.arange(sections + 1)).tolist()
    offsets, skyline = np.zeros(count, np.int64), _Skyline(sections)
    while count:
        level, left, right = skyline.pop_lowest()
        low, high = starting[left], starting[right]
        inside = (stops[low:high] <= right).nonzero()[0]
        if not len(inside):
            skyline.add(skyline.lower_neighbour(left, right), left, right)
            continue
        at = low + inside[ranks[low:high][inside].argmin()]
        item, stops[at] = by_start[at], _WALL
        start, stop, (_, _, size, alignment) = int(problem.start[item]), int(problem.stop[item]), problem.items[item]
        offsets[item] = offset = -(-level // alignment) * alignment
        skyline.add(level, left, start)
        skyline.add(offset + size, start, stop)
        skyline.add(level, stop, right)
        count -= 1
    return offsets


class _Skyline:
    """Flat stretches of sections. Neighbours differ in level."""

    def __init__(self, sections: int) -> None:
        self._by_left: dict[int, tuple[int, int, int]] = {}
        self._by_right: dict[int, tuple[int, int, int]] = {}
        self._heap: list[tuple[int, int, int]] = []
        self.add(0, 0, sections)

    def add(self, level: int, left: int, right: int) -> None:
        if left == right:
            return
        if (before := self._by_right.get(left)) and before[0] == level:
            left = self._remove(before)[1]
        if (after := self._by_left.get(right)) and after[0] == level:
            right = self._remove(after)[2]
        self._by_left[left] = self._by_right[right] = stretch = level, left, right
        heapq.heappush(self._heap, stretch)

    def pop_lowest(self) -> tuple[int, int, int]:
        while True:
            stretch = heapq.heappop(self._heap)
            if self._by_left.get(stretch[1]) is stretch:
                return self._remove(stretch)

    def lower_neighbour(self, left: int, right: int) -> int:
        return min(side[0] for side in (self._by_right.get(left), self._by_left.get(right)) if side)

    def _remove(self, stretch: tuple[int, int, int]) -> tuple[int, int, int]:
        del self._by_left[stretch[1]], self._by_right[stretch[2]]
        return stretch

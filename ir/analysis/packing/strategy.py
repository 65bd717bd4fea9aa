"""How hard to try: quick heuristics first, then search while above the lower bound. Effort is counted in steps."""

from __future__ import annotations

import random
from collections.abc import Iterator

import numpy as np

from ir.analysis.packing.greedy import first_fit
from ir.analysis.packing.problem import Ints, Problem
from ir.analysis.packing.search import Search, descent_steps
from ir.analysis.packing.skyline import lowest_first

_STEPS_PER_PERCENT = 1_200
"""What it is worth to close the gap between the quick heuristics and the lower bound."""
_MOST_STEPS = 30_000
_STEPS_TO_FIT = 220_000
"""What it is worth to avoid the error that a pool is too small."""
_MOST_DESCENTS = 150
"""Keeps the effort for a small problem small."""
_ITEMS_PER_STEP = 4
"""A heuristic places this many items for the cost of a step of the search."""
_MOST_RETRIES = 12


def pack(problem: Problem, capacity: int | None = None, effort: float = 1.0) -> Ints:
    """The lowest packing found, which may be above `capacity`."""
    packer = _Packer(problem)
    if not packer.is_optimal and effort:
        gap = 100 * (packer.height / packer.bound - 1)
        steps = effort * min(gap * _STEPS_PER_PERCENT, _MOST_STEPS, _MOST_DESCENTS * descent_steps(problem))
        packer.tighten(round(steps))
        if capacity is not None and packer.bound <= capacity < packer.height:
            steps = effort * _STEPS_TO_FIT
            packer.retry(round(steps / 10), capacity)
            if capacity < packer.height:
                packer.search(capacity, round(steps))
    return packer.offsets


class _Packer:
    """Holds the best packing so far, and the height that none can go under."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._search: Search | None = None
        self.bound = problem.lower_bound()
        self.offsets = first_fit(problem, np.lexsort((problem.start, -problem.size)))
        self.height = problem.height(self.offsets)
        self._heuristics = self._further_packings()
        if not self.is_optimal:
            self._offer(next(self._heuristics))

    @property
    def is_optimal(self) -> bool:
        return self.height <= self.bound

    def _further_packings(self) -> Iterator[Ints]:
        """Without end: after the plain priorities come noisy ones."""
        problem = self._problem
        size, start, length = problem.size, problem.start, problem.stop - problem.start
        area, generator = length * size.astype(float), random.Random(0)
        yield lowest_first(problem, np.argsort(-area, kind="stable"))
        load = problem.load(size)
        crowding = np.array([load[first:end].max() for first, end in zip(start, problem.stop, strict=True)])
        yield first_fit(problem, np.lexsort((-size, -crowding)))
        yield lowest_first(problem, np.lexsort((-size, -length)))
        yield first_fit(problem, np.lexsort((-size, start)))
        while True:
            noise = np.array([1 + generator.random() for _ in range(len(problem))])
            yield lowest_first(problem, np.argsort(-area * noise, kind="stable"))

    def _offer(self, offsets: Ints) -> None:
        if (height := self._problem.height(offsets)) < self.height:
            self.offsets, self.height = offsets, height

    def tighten(self, steps: int) -> None:
        """Aim at the lower bound first, since it is often in reach and prunes best. Then halve the gap."""
        steps -= self.retry(steps // 4, self.bound)
        floor, share = self.bound - 1, 2
        target = self.bound
        while steps > descent_steps(self._problem) and floor + 1 < self.height:
            steps -= self.search(target, max(steps // share, min(steps, 2 * descent_steps(self._problem))))
            if target < self.height:
                floor = target
            target, share = (floor + self.height) // 2, 3

    def retry(self, steps: int, target: int) -> int:
        """Run more heuristics, which is all that a very large problem can afford. Gives the steps that they took."""
        used, cost = 0, len(self._problem) // _ITEMS_PER_STEP + 1
        while target < self.height and used + cost <= min(steps, _MOST_RETRIES * cost):
            self._offer(next(self._heuristics))
            used += cost
        return used

    def search(self, target: int, steps: int) -> int:
        """Look for a packing no higher than `target`. Gives the steps that it took."""
        if steps < descent_steps(self._problem):
            return 0
        self._search = self._search or Search(self._problem)
        outcome = self._search.fit(target, steps)
        if outcome.offsets is not None:
            self._offer(outcome.offsets)
        elif outcome.is_proof:
            self.bound = target + 1
        return max(outcome.steps, 1)

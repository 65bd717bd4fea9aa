"""Fills a pool that is too small for all the items, so that what is left for later pools is small."""

from __future__ import annotations

import random

import numpy as np

from ir.analysis.packing.greedy import LEFT_OUT, first_fit
from ir.analysis.packing.problem import Ints, Problem
from ir.analysis.packing.strategy import pack

_PLACEMENTS = 60_000
"""How many times in all an item may be placed, in attempts to make the rest fit."""
_MOST_ATTEMPTS = 200


def spill(problem: Problem, capacity: int, fixed: Ints, room: int | None, effort: float) -> Ints:
    """Offsets under `capacity` around those that are `fixed`. It tries hard to fit what is `LEFT_OUT` in `room`."""
    size, length, free = problem.size, problem.stop - problem.start, fixed == LEFT_OUT

    def attempt(order: Ints) -> tuple[tuple[int, int], Ints]:
        offsets = first_fit(problem, order[free[order]], capacity, fixed)
        left_out = np.flatnonzero(offsets == LEFT_OUT)
        rest = Problem([problem.items[at] for at in left_out.tolist()])
        return (rest.height(pack(rest, effort=0)), int(size[left_out].sum())), offsets

    orders = np.lexsort((problem.start, -size)), np.lexsort((-size, length)), np.lexsort((-size, -length))
    cost, best = min(map(attempt, orders), key=lambda tried: tried[0])
    generator, offsets, priority = random.Random(0), best, size.astype(float)
    for _ in range(round(effort * min(_PLACEMENTS / len(problem), _MOST_ATTEMPTS))):
        if room is None or cost[0] <= room:
            break
        # What was left out where the later pools are fullest moves forward.
        load = problem.load(np.where(offsets == LEFT_OUT, size, 0))
        crowded = np.concatenate([[0], np.cumsum(load >= min(room + 1, load.max()))])
        for at in np.flatnonzero((offsets == LEFT_OUT) & (crowded[problem.stop] > crowded[problem.start])):
            priority[at] *= 1 + generator.random() ** 2
        priority /= priority.max()
        found, offsets = attempt(np.argsort(-priority, kind="stable"))
        if found < cost:
            cost, best = found, offsets
    return best

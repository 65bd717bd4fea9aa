"""A complete search for a packing under a given height.

Items are stacked from the bottom up, each resting on the floor or on another item, as in MiniMalloc (Moffitt,
ASPLOS 2023). Each node picks a section at the bottom of a valley of the skyline, and an item that could lie there:
either it does, or it rests on some item that is yet to be placed. A node fails when the items of some section that
cannot start below a level are more than fits above it.

The search restarts often, with other priorities and with the sections that failed most going first, because the
time to a solution is heavy-tailed. It counts steps, never time, and draws its noise from a seeded generator.
"""

from __future__ import annotations

import hashlib
import random
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from ir.analysis.packing.problem import Ints, Problem

_UNBOUNDED = 1 << 62
_ENTRIES_PER_STEP = 4000
"""A node costs one step, and one more for this many pairs of an item and one of its sections."""
_MEMORY = 0.7
"""How much of a section's record of failures outlasts a restart."""

_Goal = Generator[Ints, bool, bool]
"""Yields sets of items to be placed, and is told whether they were."""


class Outcome(NamedTuple):
    offsets: Ints | None
    is_proof: bool
    """With no offsets: whether there are none."""
    steps: int


class _Node(NamedTuple):
    """The unplaced items of one connected part, as pairs of an item and a section, in order of section."""

    items: Ints
    sections: Ints
    """Counted from the part's first."""
    bounds: Ints
    """Where the pairs of each section start."""


class _Style(NamedTuple):
    goes_level_by_level: bool
    """Whether to branch on the fullest of the lowest sections, or on the section with the fewest choices."""
    likes_walls: bool
    """Whether to prefer items that leave the skyline with fewer steps."""


# Each solves problems that stall the others. The count shares no factor with that of the measures of priority.
_STYLES = (_Style(False, True), _Style(True, True), _Style(False, False))


def descent_steps(problem: Problem) -> int:
    """About what it costs to place every item once."""
    return round(len(problem) * (1 + int((problem.stop - problem.start).sum()) / _ENTRIES_PER_STEP / 2))


class Search:
    """Sizes and offsets are in units of the least alignment. What it learns serves later calls too."""

    def __init__(self, problem: Problem) -> None:
        self._unit = int(problem.alignment.min())
        self._order = np.lexsort((problem.stop, problem.start))
        self._start, self._stop = problem.start[self._order], problem.stop[self._order]
        self._bytes = problem.size[self._order]
        self._size = -(-self._bytes // self._unit)
        self._alignment = problem.alignment[self._order] // self._unit
        self._leaves_no_gap = self._bytes % problem.alignment.max() == 0
        self._length = self._stop - self._start
        self._duration = np.array([item.last - item.first + 1 for item in problem.items])[self._order]
        items = np.repeat(np.arange(len(problem)), self._length)
        sections = np.arange(len(items)) - np.repeat(np.cumsum(self._length) - self._stop, self._length)
        by_section = np.argsort(sections, kind="stable")
        self._pair_items, self._pair_sections = items[by_section], sections[by_section]
        self._pair_bounds = np.searchsorted(self._pair_sections, np.arange(len(problem.moments) + 1))
        self._failures_by_style = np.ones((len(_STYLES), len(problem.moments)))
        self._random = random.Random(0)
        self._solved: dict[bytes, Ints] = {}
        """For states of connected parts, the offsets that were found."""
        self._dead_ends: dict[bytes, int] = {}
        """For states, the greatest capacity that is known to be too small."""
        self._restarts = 0
        self._descent = descent_steps(problem)

    def fit(self, capacity: int, budget: int) -> Outcome:
        self._capacity = -(-capacity // self._unit)
        self._highest = (capacity - self._bytes) // self._unit
        self._capacity_bytes = capacity
        self._steps = 0.0
        attempt = 0
        while self._steps < budget:
            attempt += 1
            self._restart()
            found = self._run(min(budget, self._steps + 2 * _luby(-(-attempt // len(_STYLES))) * self._descent))
            if found is not None:
                offsets = np.empty_like(self._lowest)
                offsets[self._order] = self._lowest * self._unit
                return Outcome(offsets if found else None, True, round(self._steps))
        return Outcome(None, False, round(self._steps))

    def _restart(self) -> None:
        count, restart = len(self._size), self._restarts
        self._restarts += 1
        self._lowest = np.zeros(count, np.int64)
        """The least offset that each item may still get; once it is placed, its offset."""
        self._rest = np.zeros(count, np.int64)
        """Where it would rest on the items that are placed."""
        self._unplaced = np.ones(count, bool)
        self._rank = np.zeros(count, np.int64)
        measure = (self._length, self._length * self._size.astype(float), self._size, self._duration)[restart % 4]
        noise = [1 + self._random.random() for _ in range(count)] if restart >= 4 else 1.0
        self._priority = measure * np.array(noise)
        self._style = _STYLES[restart % len(_STYLES)]
        self._failures = self._failures_by_style[restart % len(_STYLES)]
        self._failures[:] = 1 + (self._failures - 1) * _MEMORY

    def _run(self, limit: float) -> bool | None:
        """Runs the goals on a stack of its own, since they nest as deep as there are items."""
        stack, answer = [self._place_all(np.arange(len(self._size)))], None
        while stack:
            if self._steps > limit:
                return None
            try:
                items = next(stack[-1]) if answer is None else stack[-1].send(answer)
            except StopIteration as done:
                stack.pop()
                answer = done.value
            else:
                stack.append(self._place_all(items))
                answer = None
        return answer

    def _place_all(self, items: Ints) -> _Goal:
        """Parts that share no section are solved one by one, so that one's failure never retries another."""
        if not len(items):
            return True
        reach = np.maximum.accumulate(self._stop[items])
        cuts = np.flatnonzero(reach[:-1] <= self._start[items[1:]]) + 1
        if not len(cuts):
            return (yield from self._place_connected(items, int(self._start[items[0]]), int(reach[-1])))
        parts = np.split(items, cuts)
        parts.sort(key=lambda part: -self._failures[self._start[part[0]] : self._stop[part].max()].max())
        for part in parts:
            state = self._state(part)
            if not (yield part):
                return False
            self._solved[state] = self._lowest[part]
        return True

    def _state(self, items: Ints) -> bytes:
        facts = np.concatenate([items, self._lowest[items], self._rest[items]])
        return hashlib.blake2b(facts.tobytes(), digest_size=16).digest()

    def _place_connected(self, items: Ints, first: int, end: int) -> _Goal:
        """After a failure, it is the caller who restores the state of `items`."""
        lowest, rest, size = self._lowest, self._rest, self._size
        state = self._state(items)
        if self._dead_ends.get(state, -1) >= self._capacity_bytes:
            return False
        if state in self._solved and (self._solved[state] <= self._highest[items]).all():
            lowest[items], self._unplaced[items] = self._solved[state], False
            return True
        while (item := self._choose(items, first, end)) is not None:
            saved = lowest[items], rest[items]
            others = items[items != item]
            above = others[(self._start[others] < self._stop[item]) & (self._stop[others] > self._start[item])]
            top = -(-(lowest[item] + size[item]) // self._alignment[above]) * self._alignment[above]
            lowest[above], rest[above] = np.maximum(lowest[above], top), np.maximum(rest[above], top)
            self._unplaced[item] = False
            if (yield others):
                return True
            lowest[items], rest[items] = saved
            self._unplaced[items] = True
            if self._length[item] == end - first and self._leaves_no_gap[item]:
                # Under all the others is as good a place as any.
                break
            twins = (self._start[items] == self._start[item]) & (self._stop[items] == self._stop[item])
            twins &= (self._bytes[items] == self._bytes[item]) & (self._alignment[items] == self._alignment[item])
            lowest[items[twins & (saved[0] == lowest[item])]] += self._alignment[item]
        self._dead_ends[state] = self._capacity_bytes
        return False

    def _choose(self, items: Ints, first: int, end: int) -> int | None:
        """The item to branch on, or None where the node has no solution."""
        span = slice(self._pair_bounds[first], self._pair_bounds[end])
        live = self._unplaced[self._pair_items[span]]
        sections = self._pair_sections[span][live] - first
        node = _Node(self._pair_items[span][live], sections, sections.searchsorted(np.arange(end - first)))
        lowest = self._lowest
        while True:
            self._steps += 1 + len(sections) / _ENTRIES_PER_STEP
            if not self._lift_floating(items):
                return None
            levels = lowest[node.items]
            floor = np.minimum.reduceat(levels, node.bounds)
            slack = self._capacity - floor - np.add.reduceat(self._size[node.items], node.bounds)
            overfull = slack < 0
            if not overfull.any():
                overfull = self._needed_heights(items, node) > self._capacity
            if overfull.any():
                self._failures[first:end] += overfull / overfull.sum()
                return None
            on_floor = np.flatnonzero(levels == floor[sections])
            low_items, low_sections = node.items[on_floor], sections[on_floor]
            in_valley = np.bincount(low_items)[low_items] == self._length[low_items]
            if not (in_valley & (lowest[low_items] > self._rest[low_items])).any():
                break
        choices = np.bincount(low_sections)
        if self._style.goes_level_by_level:
            score = np.where(floor == floor.min(), slack + choices / 1000, np.inf)
        else:
            score = choices + (slack > 0)
        score = score / self._failures[first:end]
        score[low_sections[~in_valley]] = np.inf
        candidates = low_items[low_sections == score.argmin()]
        spanning = candidates[self._length[candidates] == end - first]
        if len(spanning):
            return int(spanning[0])
        priority = self._priority[candidates]
        if self._style.likes_walls and len(candidates) > 1:
            skyline, level = np.concatenate([[-1], floor, [-1]]), lowest[candidates]
            for side in (skyline[self._start[candidates] - first], skyline[self._stop[candidates] - first + 1]):
                priority = priority * (1 + (side != level)) * (1 + (side == level + self._size[candidates]))
        return int(candidates[priority.argmax()])

    def _lift_floating(self, items: Ints) -> bool:
        """An item that may not rest where it could must rest on an unplaced one. False if that cannot be."""
        lowest = self._lowest
        floating = items[lowest[items] > self._rest[items]]
        if len(floating):
            meets = (self._start[floating, None] < self._stop[items]) & (
                self._stop[floating, None] > self._start[items]
            )
            meets &= floating[:, None] != items
            alignment = self._alignment[floating]
            for _ in range(3):
                supports = np.where(meets, lowest[items] + self._size[items], _UNBOUNDED).min(1)
                if (supports > self._highest[floating]).any():
                    return False
                if (supports <= lowest[floating]).all():
                    break
                lowest[floating] = np.maximum(lowest[floating], -(-supports // alignment) * alignment)
            # If it fits in the hole that it would leave, the branch that put it there has covered this one.
            ceilings = np.where(meets, lowest[items], _UNBOUNDED).min(1)
            if (ceilings >= self._rest[floating] + self._size[floating]).any():
                return False
        return not (lowest[items] > self._highest[items]).any()

    def _needed_heights(self, items: Ints, node: _Node) -> Ints:
        """For each section, the most over all levels of the level plus the items that cannot start below it."""
        descending = items[np.argsort(-self._lowest[items], kind="stable")]
        self._rank[descending] = np.arange(len(items))
        base = node.sections * len(items)
        ranks = np.sort(base + self._rank[node.items]) - base
        sizes = self._size[descending][ranks]
        stacked = np.cumsum(sizes)
        heights: Ints = np.maximum.reduceat(stacked + self._lowest[descending][ranks], node.bounds)
        heights -= (stacked - sizes)[node.bounds]
        return heights


def _luby(index: int) -> int:
    """1, 1, 2, 1, 1, 2, 4, ...: within a logarithm of the best schedule of restarts, whatever the distribution."""
    while index + 1 != 1 << index.bit_length():
        index -= (1 << index.bit_length() - 1) - 1
    return (index + 1) // 2

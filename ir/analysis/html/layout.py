"""Lays out a graph from top to bottom, in ranks. Lengths are in pixels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

NODE_WIDTH, _NODE_GAP, _LANE_WIDTH = 168, 12, 14


class Slot(NamedTuple):
    """A node in its own rank; or in a later one, the lane in which its edges pass by."""

    node: int
    rank: int


class Layout:
    """Nodes are numbered from 0, and each edge goes to a higher number. Long edges from one node share a lane."""

    def __init__(self, count: int, edges: Sequence[tuple[int, int]]) -> None:
        self.ranks = _ranks(count, edges)
        self.above: dict[Slot, list[Slot]] = {Slot(node, rank): [] for node, rank in enumerate(self.ranks)}
        """What each slot is joined to, in the rank before."""
        for source, target in edges:
            lower = Slot(target, self.ranks[target])
            while lower.rank > self.ranks[source]:
                upper = Slot(source, lower.rank - 1)
                self.above[lower].append(upper)
                if upper in self.above:
                    break
                self.above[lower := upper] = []
        self.rows: list[list[Slot]] = [[] for _ in range(max(self.ranks, default=-1) + 1)]
        for slot in self.above:
            self.rows[slot.rank].append(slot)
        self.x: dict[Slot, float] = {}
        """Of each slot's middle."""
        for row in self.rows:
            self._place(row)

    def is_node(self, slot: Slot) -> bool:
        return self.ranks[slot.node] == slot.rank

    def width(self, slot: Slot) -> int:
        return NODE_WIDTH + _NODE_GAP if self.is_node(slot) else _LANE_WIDTH

    def _place(self, row: list[Slot]) -> None:
        """Each slot as near as it can be to those above it, by least squares, with nodes pulling far harder."""

        def wish(slot: Slot) -> float:
            upper = [each for each in self.above[slot] if self.is_node(each)] or self.above[slot]
            return sum(self.x[each] for each in upper) / len(upper) if upper else 0.0

        wishes = {slot: wish(slot) for slot in row}
        row.sort(key=lambda slot: (wishes[slot], not self.is_node(slot), slot.node))
        starts, start = [], 0.0
        runs: list[tuple[float, float, int]] = []
        """Of slots that touch: their weighted wishes for a shift, their weight, and their number."""
        for slot in row:
            starts.append(start + self.width(slot) / 2)
            start += self.width(slot)
            weight = 1.0 if self.is_node(slot) and self.above[slot] else 1e-4
            runs.append((weight * (wishes[slot] - starts[-1]), weight, 1))
            while len(runs) > 1 and runs[-2][0] / runs[-2][1] > runs[-1][0] / runs[-1][1]:
                (a, b, c), (d, e, f) = runs.pop(), runs.pop()
                runs.append((a + d, b + e, c + f))
        shifts = (total / weight for total, weight, number in runs for _ in range(number))
        self.x.update((slot, round(start + shift)) for slot, start, shift in zip(row, starts, shifts, strict=True))


def _ranks(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """By the longest path; but a branch that only feeds a later node, such as a mask's, moves down to it."""
    users: defaultdict[int, list[int]] = defaultdict(list)
    for source, target in edges:
        users[source].append(target)
    ranks = [0] * count
    for node in range(count):
        for user in users[node]:
            ranks[user] = max(ranks[user], ranks[node] + 1)
    for node in reversed(range(count)):
        ranks[node] = min((ranks[user] - 1 for user in users[node]), default=ranks[node])
    return ranks

"""Walks over directed graphs. None of them recurses, so a graph may be of any depth."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from graphlib import TopologicalSorter
from typing import TypeVar

__all__ = ["postorder", "reachable", "topological_order"]

Node = TypeVar("Node", bound=Hashable)


def reachable(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """`starts` and all that they lead to, each once, nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for successor in successors(node):
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found


def postorder(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """The same nodes depth first, each after its successors but for those on a cycle with it."""
    seen: set[Node] = set()
    path: list[Node] = []
    untried = [iter(starts)]
    while untried:
        if (node := next((node for node in untried[-1] if node not in seen), None)) is not None:
            seen.add(node)
            path.append(node)
            untried.append(iter(successors(node)))
        else:
            untried.pop()
            if path:
                yield path.pop()


def topological_order(predecessors: Mapping[int, Iterable[int]], late: Container[int] = ()) -> list[int]:
    """The lowest node that is ready goes first, but a `late` one only when no other is. Raises `CycleError`."""
    sorter = TopologicalSorter(predecessors)
    sorter.prepare()
    order: list[int] = []
    ready: list[tuple[bool, int]] = []
    while sorter.is_active():
        for node in sorter.get_ready():
            heapq.heappush(ready, (node in late, node))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order

"""Walks over graphs that are given as a function from a node to its successors. They may have cycles."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

__all__ = ["postorder", "reachable"]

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

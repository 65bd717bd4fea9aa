"""What lifting needs to know of a region's blocks: their loops, and the values that are live in each."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass

from ir.core.branches import successors_of
from ir.core.operation import Block, Op, Region, Value
from ir.support.graphs import postorder, reachable

_MOST_NESTED_LOOPS = 20
"""A loop this deep takes in those inside it: each of its rounds runs one block."""


@dataclass(eq=False)
class Loop:
    """Blocks that all lead to each other. An irreducible loop has several entries."""

    blocks: Collection[Block]
    entries: list[Block]


@dataclass(eq=False)
class Node:
    """A block, or a whole loop. Without the edges back to its entries, the nodes inside a loop have no cycle."""

    content: Block | Loop
    entries: list[Block]
    edges: int
    """How many lead to it from outside."""
    outer: Loop | None


class Graph:
    """Of a region whose blocks can all be reached, but perhaps for the last."""

    def __init__(self, region: Region) -> None:
        self._predecessors: dict[Block, list[Block]] = {block: [] for block in region.blocks}
        for block in region.blocks:
            for successor in successors_of(block):
                self._predecessors[successor].append(block)
        self.nodes: dict[Block, Node] = {}
        """What an edge to each block enters."""
        self._add_nodes(self._predecessors, None, 0)
        self.numbers = {block: number for number, block in enumerate(self.nodes)}
        """Those of a loop's entries are consecutive."""
        self.defined_in: dict[Value, Block] = {}
        self.live: dict[Block, list[Value]] = {block: [] for block in region.blocks}
        """What is read from the start of each block on: its arguments, and values from any block but the first."""
        for block in region.blocks[1:]:
            for value in (*block.arguments, *(result for op in block for result in op.results)):
                self._add_value(value, block)

    def _add_nodes(self, blocks: Collection[Block], outer: Loop | None, depth: int) -> None:
        for component in self._components(blocks, set(outer.entries if outer else ())):
            inward = [block for block in component for source in self._predecessors[block] if source not in component]
            first = next(iter(component))
            if len(component) == 1 and first not in successors_of(first):
                self.nodes[first] = Node(first, [first], len(inward), outer)
                continue
            loop = Loop(component, list(dict.fromkeys(inward) if depth < _MOST_NESTED_LOOPS else component))
            self.nodes |= dict.fromkeys(loop.entries, Node(loop, loop.entries, len(inward), outer))
            self._add_nodes(component, loop, depth + 1)

    def _components(self, blocks: Collection[Block], excluded: Container[Block]) -> Iterator[Collection[Block]]:
        """The strongly connected ones, by Kosaraju's algorithm."""
        left = dict.fromkeys(block for block in blocks if block not in excluded)
        for root in reversed(list(postorder(left, lambda block: filter(left.__contains__, successors_of(block))))):
            if root in left:
                component = reachable([root], lambda block: filter(left.__contains__, self._predecessors[block]))
                yield {block: left.pop(block) for block in component}

    def _add_value(self, value: Value, origin: Block) -> None:
        self.defined_in[value] = origin
        readers = map(self._block_of, value.users)
        for block in reachable(readers, lambda block: () if block is origin else self._predecessors[block]):
            if block is not origin or value.owner is origin:
                self.live[block].append(value)

    def _block_of(self, op: Op) -> Block:
        return next(each.parent for each in (op, *op.ancestors()) if each.parent and each.parent in self.live)

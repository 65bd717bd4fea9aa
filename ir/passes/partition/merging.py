"""Merges the claimed nodes of an acyclic graph into the largest connected groups that leave it acyclic."""

from __future__ import annotations

from collections.abc import Sequence


def merge(predecessors: Sequence[Sequence[int]], claimed: Sequence[bool]) -> list[list[int]]:
    """Groups of claimed nodes, which are numbered in a topological order. No two groups on an edge can be joined.

    One linear sweep does most of the work: count how often a path has left the claimed nodes on its way to each
    node, and join neighbours with equal counts. The few edges between groups are then tried one by one.
    """
    leaders = list(range(len(claimed)))

    def leader(node: int) -> int:
        while leaders[node] != node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    exits: list[int] = []
    for node, sources in enumerate(predecessors):
        exits.append(max((exits[source] + (claimed[source] > claimed[node]) for source in sources), default=0))
        for source in sources:
            if claimed[node] and claimed[source] and exits[source] == exits[node]:
                leaders[leader(source)] = node

    # Of the nodes with one count, the unclaimed ones come first: an edge into them would have raised it.
    graph = _OrderedDag(
        {node: (exits[node], claimed[node], node) for node in range(len(claimed)) if leader(node) == node}
    )
    for node, sources in enumerate(predecessors):
        for source in sources:
            graph.connect(leader(source), leader(node))
    edges = graph.promising_edges(claimed)
    while edges:
        failed = []
        for edge in edges:
            source, node = map(leader, edge)
            if source != node and graph.contract(source, node):
                leaders[source] = node
            elif source != node:
                failed.append(edge)
        edges = failed if len(failed) < len(edges) else []

    groups: dict[int, list[int]] = {}
    for node in range(len(claimed)):
        if claimed[node]:
            groups.setdefault(leader(node), []).append(node)
    return list(groups.values())


class _OrderedDag:
    """Keeps a topological order as its edges are contracted, so that a search for a cycle can stop early."""

    def __init__(self, ranks: dict[int, tuple[int, ...]]) -> None:
        self.ranks = ranks
        self.successors: dict[int, set[int]] = {node: set() for node in ranks}
        self.predecessors: dict[int, set[int]] = {node: set() for node in ranks}

    def connect(self, source: int, node: int) -> None:
        if source != node:
            self.successors[source].add(node)
            self.predecessors[node].add(source)

    def promising_edges(self, claimed: Sequence[bool]) -> list[tuple[int, int]]:
        """Edges between claimed nodes, less those that a path through an unclaimed node rules out for good."""
        edges, bits = [], 0
        own: dict[int, int] = {}
        above: dict[int, int] = {}
        barred: dict[int, int] = {}
        for node in sorted(self.ranks, key=self.ranks.__getitem__):
            sources = sorted(self.predecessors[node], key=self.ranks.__getitem__, reverse=True)
            above[node] = barred[node] = 0
            for source in sources:
                above[node] |= above[source]
                barred[node] |= barred[source]
            if not claimed[node]:
                barred[node] = above[node]
                continue
            edges += [(source, node) for source in sources if source in own and not own[source] & barred[node]]
            if any(claimed[user] for user in self.successors[node]):
                own[node], bits = 1 << bits, bits + 1
                above[node] |= own[node]
        return edges

    def contract(self, source: int, node: int) -> bool:
        """Move `source` into its successor `node`, unless another path leads from one to the other."""
        limit = self.ranks[node]
        between: set[int] = set()
        pending = [source]
        while pending:
            current = pending.pop()
            if current != source and node in self.successors[current]:
                return False
            found = {user for user in self.successors[current] if self.ranks[user] < limit} - between
            between |= found
            pending += found
        # What depends on `source` now goes straight after `node`, ahead of what earlier contractions put there.
        for position, moved in enumerate(sorted(between, key=self.ranks.__getitem__)):
            self.ranks[moved] = (*limit, len(self.ranks), position)
        for user in self.successors.pop(source):
            self.predecessors[user].discard(source)
            self.connect(node, user)
        for producer in self.predecessors.pop(source):
            self.successors[producer].discard(source)
            self.connect(producer, node)
        del self.ranks[source]
        return True

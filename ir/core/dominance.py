"""Which blocks of a region dominate which, by Cooper, Harvey and Kennedy's iterative algorithm."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ir.core.branches import successors_of
from ir.core.operation import Block, Region
from ir.support.graphs import postorder


def immediate_dominators(entry: Block) -> dict[Block, Block]:
    """For each block that can be reached from `entry`, but for `entry` itself."""
    order = list(postorder([entry], successors_of))
    number = {block: position for position, block in enumerate(order)}
    predecessors = defaultdict(list)
    for block in order:
        for successor in successors_of(block):
            predecessors[successor].append(block)
    parents = {entry: entry}

    def common(first: Block, second: Block) -> Block:
        while first is not second:
            if number[first] < number[second]:
                first = parents[first]
            else:
                second = parents[second]
        return first

    changed = True
    while changed:
        changed = False
        for block in reversed(order[:-1]):
            parent, *others = [other for other in predecessors[block] if other in parents]
            for other in others:
                parent = common(parent, other)
            changed |= parents.get(block) is not parent
            parents[block] = parent
    del parents[entry]
    return parents


def walk_dominator_tree(region: Region) -> Iterator[tuple[Block, bool]]:
    """Each reachable block with True, then the blocks that it dominates, then the block again with False."""
    children = defaultdict(list)
    if len(region.blocks) > 1:
        for block, parent in immediate_dominators(region.block).items():
            children[parent].append(block)
    pending = [(block, True) for block in region.blocks[:1]]
    while pending:
        block, is_entering = pending.pop()
        yield block, is_entering
        if is_entering:
            pending += [(block, False), *((child, True) for child in reversed(children[block]))]

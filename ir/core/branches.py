"""Terminators that lead to other blocks of their region."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ir.core.facts import Trait
from ir.core.operation import Block, Op, Region, Value
from ir.support.graphs import reachable


class Edge(NamedTuple):
    target: Block
    values: Sequence[Value]
    """For the target's arguments."""


class Branch(Op):
    """Goes on at one of its `successors`."""

    traits = frozenset([Trait.TERMINATOR])

    def forwarded(self) -> list[Sequence[Value]]:
        """The operands for each successor."""
        raise NotImplementedError

    def choose(self, first_operand: Any) -> int:
        """Which successor is taken, for an interpreter value. It is not asked where there is only one."""
        raise NotImplementedError

    def supply_segments(self) -> None:
        """Divide the operands as the successors take them, if no attribute does. Version 1 of the text needed none."""

    @property
    def edges(self) -> list[Edge]:
        return list(map(Edge, self.successors, self.forwarded()))

    def aliases(self) -> list[tuple[Value, Value]]:
        return [pair for target, values in self.edges for pair in zip(target.arguments, values, strict=True)]


def successors_of(block: Block) -> tuple[Block, ...]:
    return block.last.successors if block.last else ()


def erase_unreachable_blocks(region: Region) -> None:
    reached = set(reachable(region.blocks[:1], successors_of))
    ops = [op for block in region.blocks if block not in reached for op in block]
    # Nothing dominates there, so these may use each other in any order.
    for inner in (inner for op in ops for inner in op.walk()):
        inner.set_operands(())
    for op in ops:
        op.erase()
    region.blocks[:] = [block for block in region.blocks if block in reached]

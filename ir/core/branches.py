"""Terminators that lead to other blocks of their region."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ir.core.facts import Trait
from ir.core.operation import Block, Op, Value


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

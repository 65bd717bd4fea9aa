"""Removes the blocks that nothing leads to, and joins those that always follow each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ir.core.branches import erase_unreachable_blocks, successors_of
from ir.core.operation import Op, Region, UnregisteredOp
from ir.dialects import cf


def simplify_blocks(ops: Iterable[Op]) -> None:
    """Of the regions of `ops`, where parents come first."""
    for op in ops:
        for region in op.regions:
            if len(region.blocks) > 1 and not isinstance(op, UnregisteredOp):
                erase_unreachable_blocks(region)
                _join_blocks(region)


def _join_blocks(region: Region) -> None:
    edges = Counter(successor for block in region.blocks for successor in successors_of(block))
    for block in region.blocks:
        while isinstance(jump := block.last, cf.Br) and edges[following := jump.successors[0]] == 1:
            for argument, value in zip(following.arguments, jump.operands, strict=True):
                argument.replace_with(value)
            jump.erase()
            for op in following:
                block.append(op.detach())
    erase_unreachable_blocks(region)

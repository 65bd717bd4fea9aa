"""Keeps the meaning of `memref.alloca`. Between blocks its buffer lasts until the return; in a region it may not."""

from __future__ import annotations

from ir.analysis.aliases import Aliases, Facts
from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.dialects import func, memref
from ir.support.graphs import reachable


def extend_stack_buffers(function: func.Func) -> None:
    """For a function that has been lifted. A buffer with no fixed size already lasts as long as it is handed on."""
    allocations = [op for op in function.find_all(memref.Alloca) if op.parent is not function.block and not op.operands]
    flows = Aliases(function, Facts()).flows if allocations else {}
    for op in allocations:
        holders = {alias.owner for alias in reachable([op.output], lambda value: flows.get(value, ()))}
        around = list(op.ancestors())
        if any(Trait.REPEATS in outer.traits and outer.regions[0].block in holders for outer in around):
            op.replace_with(Builder.before(op)(memref.Alloc, result_types=[op.output.type], alignment=op.alignment))
        elif not holders.isdisjoint(around):
            function.block.insert(op.detach(), function.block.first)

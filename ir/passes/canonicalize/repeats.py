"""Merges equal pure ops."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from ir.core.facts import Trait
from ir.core.operation import Op


def eliminate_common(root: Op, is_sealed: Callable[[Op], bool] = lambda op: False) -> int:
    """Replace each pure op inside `root` with an equal one that dominates it. Gives the number replaced."""
    return _merge_inside(root, {}, is_sealed)


def _merge_inside(parent: Op, outer: dict[Hashable, Op], is_sealed: Callable[[Op], bool]) -> int:
    merged = 0
    known = {} if Trait.ISOLATED in parent.traits else outer
    for region in parent.regions:
        for block in region.blocks:
            added = []
            for op in block:
                if op.regions:
                    merged += 0 if is_sealed(op) else _merge_inside(op, known, is_sealed)
                elif Trait.PURE in op.traits and op.results:
                    operands = frozenset(op.operands) if Trait.COMMUTATIVE in op.traits else op.operands
                    types = tuple([result.type for result in op.results])
                    key = (type(op), operands, types, frozenset(op.attributes.items()))
                    earlier = known.setdefault(key, op)
                    if earlier is op:
                        added.append(key)
                    else:
                        op.replace_with(earlier.results)
                        merged += 1
            for key in added:
                del known[key]
    return merged

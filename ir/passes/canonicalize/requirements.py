"""Puts on record what ops need of named sizes, before any rule can merge or remove those ops."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.kernel import TensorOp
from ir.core.operation import Block, Op
from ir.core.sizes import Condition, certainly
from ir.core.sizing import names_used_by
from ir.dialects import size


def record_requirements(op: Op, known: frozenset[Condition | bool] = frozenset()) -> None:
    """Each is checked once in a block, as soon as its names have values: for most, that is on entry."""
    for region in op.regions:
        for block in region.blocks:
            _record_in_block(block, set(known))


def _record_in_block(block: Block, known: set[Condition | bool]) -> None:
    # The op after which a name's next check goes, with its place in the block.
    ends: dict[str | None, tuple[int, Op | None]] = {None: (-1, None)}

    def place(check: size.Require) -> None:
        latest = max([None, *(names_used_by(check) & ends.keys())], key=lambda name: ends[name][0])
        number, previous = ends[latest]
        if check.previous is not previous:
            check.detach()
            block.insert(check, previous.next if previous else block.first)
        ends[latest] = number, check
        known.add(check.condition)

    for number, op in enumerate(list(block)):
        if isinstance(op, size.Define):
            ends[op.dimension] = number, op
        elif isinstance(op, size.Require):
            if certainly(op.condition) or op.condition in known:
                op.erase()
            else:
                place(op)
        elif isinstance(op, TensorOp) and not all(value.shaped.is_static for value in op.operands + op.results):
            for condition, fault in op.requirements() if _is_sized(op) else ():
                if not certainly(condition) and condition not in known:
                    place(Builder.before(op).op(size.Require, condition=condition, message=fault))
        else:
            record_requirements(op, frozenset(known))
            if op.regions:
                ends |= {define.dimension: (number, op) for define in op.find_all(size.Define)}


def _is_sized(op: Op) -> bool:
    return all(value.shaped.is_sized for value in op.operands + op.results)

"""Puts on record what ops need of named sizes, before any rule can merge or remove those ops."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.kernel import TensorOp
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op
from ir.core.sizes import Condition, SizeFacts, certainly, named
from ir.core.sizing import names_used_by, recorded_dimensions
from ir.dialects import size


def record_requirements(op: Op) -> None:
    """Each is checked as soon as its names have values, which for most is on entry; unless others imply it."""
    module = next((each for each in (op, *op.ancestors()) if isinstance(each, ModuleOp)), None)
    _record_inside(op, SizeFacts(recorded_dimensions(module) if module else ()))


def _record_inside(op: Op, facts: SizeFacts) -> None:
    for region in op.regions:
        for block in region.blocks:
            _record_in_block(block, facts)


def _record_in_block(block: Block, facts: SizeFacts) -> None:
    # For each name that the block defines, and None for its start: the op after which the next check goes.
    ends: dict[str | None, Op | None] = {None: None}
    known: dict[str | None, SizeFacts] = {None: facts}

    def place(check: size.Require) -> None:
        stages = list(ends)
        latest = max([None, *(names_used_by(check) & ends.keys())], key=stages.index)
        if known[latest].proves(check.condition):
            check.erase()
            return
        check.attribute_fields["condition"].store(check.attributes, known[latest].restated(check.condition))
        if check.previous is not (previous := ends[latest]):
            check.detach()
            block.insert(check, previous.next if previous else block.first)
        ends[latest] = check
        if weaker := _outdone(check, facts):
            # An assumption stays ahead of the checks that were made under it.
            if check.assumed:
                ends[latest] = check.previous if check.previous is not weaker else check
                block.insert(check.detach(), weaker)
            weaker.erase()
        for stage in stages[stages.index(latest) :]:
            known[stage] = known[stage].given(check.condition)

    for op in list(block):
        current = known[next(reversed(known))]
        if isinstance(op, size.Define):
            ends[op.dimension], known[op.dimension] = op, current.given(named(op.dimension) <= op.most)
        elif isinstance(op, size.Require):
            place(op)
        elif isinstance(op, TensorOp) and names_used_by(op):
            for condition, fault in op.requirements() if _is_sized(op) else ():
                if not certainly(condition):
                    place(Builder.before(op).op(size.Require, condition=condition, message=fault))
        else:
            _record_inside(op, current)
            for define in op.find_all(size.Define) if op.regions else ():
                ends[define.dimension], known[define.dimension] = op, current


def _outdone(check: size.Require, facts: SizeFacts) -> size.Require | None:
    """A check of the same kind just ahead of this bound, which adds nothing to it."""
    if isinstance(check.condition, Condition) and check.condition.is_equality:
        return None  # The first that fails names the node at fault.
    earlier, names, facts = check.previous, names_used_by(check), facts.given(check.condition)
    while isinstance(earlier, size.Require):
        if earlier.assumed == check.assumed and names_used_by(earlier) == names and facts.proves(earlier.condition):
            return earlier
        earlier = earlier.previous
    return None


def _is_sized(op: Op) -> bool:
    return all(value.shaped.is_sized for value in op.operands + op.results)

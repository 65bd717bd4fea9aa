"""A model that ends in a choice, such as between a decoder's first step and a later one, stores in each branch."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ir.core.operation import Block, Op, Value
from ir.core.sizes import names_in
from ir.core.sizing import names_used_by
from ir.dialects import func, nn, scf, size
from ir.importers.carrying.pairs import Pair, Step, without_checks


def follow_into_branches(function: func.Func, pairs: Sequence[Pair], given: frozenset[str]) -> None:
    """Give each pair a step for each branch, if the last op makes all the new values and alone uses the old.

    Nothing can fail after such an op, so its branches may store. The function must no longer return the new values.
    """
    choice, results = function.block.terminator.previous, [pair.steps[0].new for pair in pairs]
    if not isinstance(choice, scf.If) or any(each.producer is not choice for each in results):
        return
    if any(choice not in user.ancestors() for pair in pairs for user in pair.argument.users):
        return
    blocks = [region.block for region in choice.regions]
    for pair, result in zip(pairs, results, strict=True):
        pair.steps = []
        for block in blocks:
            new, old = without_checks(block.terminator.operands[result.index]), pair.argument
            pair.steps.append(Step(block, old, old if _is_placeholder(new, old, given) else new))
    for number, block in enumerate(blocks):
        _set_apart(block, [pair.steps[number] for pair in pairs])
    _drop_results(choice, {each for each in results if not each.users})


def _is_placeholder(new: Value, old: Value, given: frozenset[str]) -> bool:
    """Optimum's exports give an empty constant for a value that the caller is to keep.

    It is empty along an axis that a run doesn't choose, such as the batch, so it cannot be meant as the next input.
    """
    return isinstance(new.producer, nn.Constant) and any(
        after == 0 != before and names_in(before) <= given for before, after in zip(old.shape, new.shape, strict=True)
    )


def _set_apart(block: Block, steps: Sequence[Step]) -> None:
    """Give `block` old values of its own. They belong to no op until their reads replace them."""
    own = {step.old: Block([step.old.type]).arguments[0] for step in steps}
    for op in (nested for outer in block for nested in outer.walk()):
        op.set_operands([own.get(each, each) for each in op.operands])
    for step in steps:
        step.old, step.new = own[step.old], own.get(step.new, step.new)


def _drop_results(choice: scf.If, unused: Collection[Value]) -> None:
    kept = [each for each in choice.results if each not in unused]
    names = names_in(*(n for each in unused for n in each.shape)) - names_in(*(n for each in kept for n in each.shape))
    for region in choice.regions:
        end = region.block.terminator
        checks = [each.producer for each in end.operands if isinstance(each.producer, nn.EnsureShape)]
        end.set_operands([end.operands[each.index] for each in kept])
        for check in checks:
            if check.parent and not check.result.users:
                check.erase()
        _undefine(region.block, names)
    choice.results = tuple(kept)
    for index, result in enumerate(kept):
        result.index = index


def _undefine(block: Block, names: frozenset[str]) -> None:
    """Those of `names` that `block` has defined only for the types of its results."""
    used = (names_used_by(each) for op in block if not isinstance(op, size.Require) for each in op.walk())
    idle = names.intersection(op.dimension for op in block if isinstance(op, size.Define)).difference(*used)
    doomed: list[Op] = [op for op in block if isinstance(op, size.Require) and names_used_by(op) & idle]
    doomed += (op for op in block if isinstance(op, size.Define) and op.dimension in idle)
    for op in doomed:
        op.erase()

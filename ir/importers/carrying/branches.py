"""A model that ends in a choice, such as between a decoder's first step and a later one, stores in each branch."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ir.core.builder import Builder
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
    olds = [pair.steps[0].aliases[-1] for pair in pairs]
    if any(choice not in user.ancestors() for old in olds for user in old.users):
        return
    by_branch = [_steps_in(region.block, pairs, olds, given) for region in choice.regions]
    for pair, *steps in zip(pairs, *by_branch, strict=True):
        pair.steps = steps
    _drop_results(choice, {each for each in results if not each.users})


def _steps_in(block: Block, pairs: Sequence[Pair], olds: Sequence[Value], given: frozenset[str]) -> list[Step]:
    """`block` gets old values of its own, in place of `olds`. They belong to no op until their reads replace them."""
    ops = [nested for op in block for nested in op.walk()]
    start = Builder(block, block.first, block.terminator.location)
    own = [Block([pair.argument.type]).arguments[0] for pair in pairs]
    seen = {old: start(nn.EnsureShape, value, shape=old.shape) for old, value in zip(olds, own, strict=True)}
    for op in ops:
        op.set_operands([seen.get(each, each) for each in op.operands])
    news = (without_checks(block.terminator.operands[pair.steps[0].new.index]) for pair in pairs)
    return [
        Step(block, old, old if _is_placeholder(new, old, given) else new) for old, new in zip(own, news, strict=True)
    ]


def _is_placeholder(new: Value, old: Value, given: frozenset[str]) -> bool:
    """Optimum's exports give an empty constant for a value that the caller is to keep.

    It is empty along an axis that a run doesn't choose, such as the batch, so it cannot be meant as the next input.
    """
    return isinstance(new.producer, nn.Constant) and any(
        after == 0 != before and names_in(before) <= given for before, after in zip(old.shape, new.shape, strict=True)
    )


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

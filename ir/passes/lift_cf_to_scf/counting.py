"""Turns an `scf.while` that only counts into an `scf.for`, from which better code is made."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.operation import Block, Region, Value
from ir.core.types import I1, INDEX
from ir.dialects import arith, scf
from ir.dialects.scf.base import types_of

_LARGEST_INDEX = 2**31 - 1
"""On every host."""


def count_rounds(loop: scf.While, is_needed: Sequence[bool]) -> Sequence[Value] | None:
    """Replace a loop whose results have no users yet, and give a value for each: a true one if it `is_needed`."""
    before, after = loop.before.block, loop.after.block
    test, (condition, *forwarded) = before.first, before.terminator.operands
    if not isinstance(test, arith.CmpI) or test.next is not before.last or test.predicate != "slt":
        return None
    counter, bound = test.operands
    if condition is not test.output or condition in forwarded or counter.owner is not before or bound.owner is before:
        return None
    if counter not in forwarded or is_needed[position := forwarded.index(counter)]:
        return None
    add = after.terminator.operands[counter.index].producer
    if not isinstance(add, arith.AddI) or add.operands[0] is not after.arguments[position]:
        return None
    if (step := _safe_step(add.operands[1], bound)) is None:
        return None

    carried = [argument for argument in before.arguments if argument is not counter]
    arguments = dict(zip([counter, *carried], (body := Block(types_of([counter, *carried]))).arguments, strict=True))
    for old, value in zip(after.arguments, forwarded, strict=True):
        old.replace_with(arguments[value])
    after.terminator.set_operands([after.terminator.operands[value.index] for value in carried])
    for op in after:
        body.append(op.detach())
    if not add.result.users:
        add.erase()
    build, (first, *initial) = Builder.before(loop), (loop.operands[value.index] for value in arguments)
    stride = arith.constant(build, step, counter.type)
    results = build.op(scf.For, first, bound, stride, initial, regions=[Region([body])]).results
    loop.erase()
    last = dict(zip(arguments, (bound, *results), strict=True))
    return [last[value] for value in forwarded]


def _safe_step(step: Value, bound: Value) -> int | None:
    """A constant with which the counter cannot wrap on its way past `bound`, since an `scf.for` would stop there."""
    stride, end = arith.known_integer(step), arith.known_integer(bound)
    if stride == 1 and step.type != I1:
        return stride
    return stride if step.type == INDEX and stride and end and 0 < stride <= _LARGEST_INDEX - end else None

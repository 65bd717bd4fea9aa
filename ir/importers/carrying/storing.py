"""Reads each carried value, and writes no more of it than a step changes."""

from __future__ import annotations

from collections.abc import Collection
from itertools import takewhile

from ir.core.builder import Builder
from ir.core.elements import elements
from ir.core.operation import Op, Value
from ir.dialects import carry, nn, size
from ir.importers.carrying.pairs import Pair, Step, name_of, without_checks
from ir.support.diagnostics import remark
from ir.support.lazy import Array
from ir.support.location import NameLocation

_MOVES = (nn.Concat, nn.EnsureShape, nn.Gather, nn.Reshape, nn.Slice, nn.Transpose)


def declaration_of(pair: Pair, lengths: Collection[str], initial: Array | None) -> carry.Declaration:
    """It has room to grow if a step appends to it."""
    axes = [op.axis for step in pair.steps if (op := step.appending()) and pair.changing_axes() == [op.axis]]
    declaration = carry.Declaration(location=NameLocation(pair.input))
    declaration.input, declaration.type = pair.input, pair.argument.type
    declaration.axis = next((axis for axis in axes if name_of(pair.argument.shape[axis]) in lengths), None)
    declaration.initial = elements(initial) if initial is not None and initial.tobytes().strip(b"\0") else None
    return declaration


def connect(pair: Pair, step: Step, write: carry.Write) -> None:
    """Give the users of the old value the carried one instead."""
    step.new, declaration = write.value, write.declaration
    checks = list(takewhile(lambda op: isinstance(op, size.Require | carry.Read), step.block))
    start = Builder(step.block, checks[-1].next if checks else step.block.first, NameLocation(pair.input))
    if declaration.axis is None:
        if step.changing_axes() and _is_joined_from(step.new, step.old):
            remark(f"'{pair.output}' does more than append to '{pair.input}', so each run stores all of it")
        write.in_place = _overwrites_part(step)
        step.old.replace_with(start(carry.Read, symbol=write.symbol, result_types=[step.old.type]))
        return
    room = start(carry.Read, symbol=write.symbol, result_types=[declaration.room])
    before = _start_of(start, room, step.old.shape)
    if concat := step.appending():
        updated = _append(step, concat, room)
    elif without_checks(step.new) is step.old:
        updated = room
    else:
        updated = Builder.before(write)(nn.Update, room, step.new, starts=[0] * len(room.shape))
    write.set_operands([updated])
    write.in_place = True
    step.old.replace_with(before)


def _append(step: Step, concat: nn.Concat | nn.Append, room: Value) -> Value:
    """Put an update of `room` in the place of `concat`."""
    build, aliases, (past, *parts) = Builder.before(concat), step.aliases, concat.operands
    starts = [past.shape[axis] if axis == concat.axis else 0 for axis in range(len(past.shape))]
    if isinstance(concat, nn.Append):
        updated = build(nn.Update, room, concat.part, concat.lengths, starts=starts, axis=concat.axis)
    else:
        added = parts[0] if len(parts) == 1 else build(nn.Concat, parts, axis=concat.axis)
        updated = build(nn.Update, room, added, starts=starts)
    present = _start_of(build, updated, concat.y.shape)
    concat.replace_with(present)
    # Whatever reads the past later reads it from the updated room, so that the old one needs no copy. But an
    # `nn.append` changes the padding of the past.
    later = set(_ops_after(present)) if isinstance(concat, nn.Concat) else set()
    for alias in aliases:
        for user in [user for user in alias.users if user in later]:
            user.replace_operand(alias, _start_of(Builder.before(user), updated, alias.shape))
    return updated


def _start_of(build: Builder, room: Value, shape: tuple[int, ...]) -> Value:
    return build(nn.Slice, room, starts=[0] * len(shape), sizes=shape, steps=[1] * len(shape))


def _ops_after(value: Value) -> list[Op]:
    ops, op = list[Op](), value.producer
    while op := op and op.next:
        ops += op.walk()
    return ops


def _is_joined_from(new: Value, old: Value) -> bool:
    """Whether a concat is among the ops that only move `old` on its way to `new`."""
    pending, seen = [(old, False)], set()
    while pending:
        value, is_joined = found = pending.pop()
        if value is new and is_joined:
            return True
        if found not in seen:
            seen.add(found)
            moves = (op for op in value.users if isinstance(op, _MOVES))
            pending += ((op.result, is_joined or isinstance(op, nn.Concat)) for op in moves)
    return False


def _overwrites_part(step: Step) -> bool:
    """Whether the new value is the old with some elements replaced. A repeated run may safely do that twice."""

    def unshaped(value: Value) -> Value:
        while isinstance(value.producer, nn.Reshape | nn.EnsureShape):
            value = value.producer.x
        return value

    op = unshaped(step.new).producer
    return isinstance(op, nn.Scatter) and op.kind == "replace" and unshaped(op.x) is step.old

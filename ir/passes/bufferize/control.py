"""Conditionals and loops on tensors. Each result has a buffer outside the op, which its regions write into."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from ir.analysis.rooms import names_defined_by
from ir.core.builder import Builder
from ir.core.operation import Block, Op, Value
from ir.core.sizes import names_in
from ir.dialects import scf
from ir.passes.bufferize.destinations import Slot, is_tensor


class Rewriter(Protocol):
    """The rewriter of the block that holds the op."""

    def nested(
        self, block: Block, slots: Mapping[int, Slot], arguments: Mapping[Value, Value] | None = None
    ) -> None: ...

    def destination(self, build: Builder, result: Value) -> Value: ...

    def copy(self, build: Builder, source: Value, target: Value) -> None: ...

    def duplicate(self, build: Builder, source: Value) -> Value: ...


def rewrite(op: scf.If | scf.For | scf.While, outer: Rewriter) -> None:
    """Rewrite `op` and its regions."""
    build = Builder.before(op)
    buffers = {result.index: outer.destination(build, result) for result in op.results if is_tensor(result)}
    if not isinstance(op, scf.If):
        _check_carried(op)
    if isinstance(op, scf.If):
        for region in op.regions:
            for block in region.blocks:
                outer.nested(block, {position: Slot.of(buffer) for position, buffer in buffers.items()})
    elif isinstance(op, scf.For):
        _for(op, buffers, outer)
    else:
        _while(op, buffers, outer)
    replace(op, buffers)


def replace(op: Op, buffers: Mapping[int, Value], as_operands: bool = False) -> None:
    """Give the users of some results their `buffers` instead, and drop those results."""
    for position, buffer in buffers.items():
        result = op.results[position]
        result.replace_with(Slot.of(buffer).materialize(Builder.after(op), result.shaped))
    op.results = tuple(result for result in op.results if result.index not in buffers)
    for index, result in enumerate(op.results):
        result.index = index
    if buffers and as_operands:
        op.set_operands([*op.operands, *buffers.values()])
        op.attributes.pop("arg_attrs", None)
        op.attributes.pop("res_attrs", None)


def _check_carried(loop: Op) -> None:
    for argument in (argument for region in loop.regions for argument in filter(is_tensor, region.block.arguments)):
        if not argument.shaped.is_sized:
            raise loop.error(f"carries '{argument.type}', but memory can be planned only for known shapes")
        if (names := names_in(*argument.shape)) and (inner := names & names_defined_by(loop)):
            raise loop.error(f"carries '{argument.type}', but its body defines the size '{min(inner)}'")


def _for(op: scf.For, buffers: Mapping[int, Value], outer: Rewriter) -> None:
    build, initial, carried = Builder.before(op), op.initial, op.block.arguments[1:]
    for position, buffer in buffers.items():
        outer.copy(build, initial[position], buffer)
    slots = {position: Slot.of(buffer, carried[position]) for position, buffer in buffers.items()}
    outer.nested(op.block, slots, {carried[position]: buffer for position, buffer in buffers.items()})
    _drop_tensor_arguments(op.block)
    op.set_operands([*op.operands[:3], *(value for position, value in enumerate(initial) if position not in buffers)])


def _while(op: scf.While, buffers: Mapping[int, Value], outer: Rewriter) -> None:
    build, before, after = Builder.before(op), op.before.block, op.after.block
    forwarded = before.terminator.operands[1:]
    # A value that the condition just hands on stays where it is: one buffer serves both regions.
    handed_on: dict[Value, int] = {}
    for position in buffers:
        if forwarded[position].owner is before:
            handed_on.setdefault(forwarded[position], position)
    states: dict[Value, Value] = {}
    for argument in filter(is_tensor, before.arguments):
        if argument in handed_on:
            states[argument] = buffers[handed_on[argument]]
            outer.copy(build, op.operands[argument.index], states[argument])
        else:
            states[argument] = outer.duplicate(build, op.operands[argument.index])
    occupants = {position: argument for argument, position in handed_on.items()}
    outer.nested(
        before, {position + 1: Slot.of(buffer, occupants.get(position)) for position, buffer in buffers.items()}, states
    )
    slots = {
        argument.index: Slot.of(state, after.arguments[handed_on[argument]] if argument in handed_on else None)
        for argument, state in states.items()
    }
    outer.nested(after, slots, {after.arguments[position]: buffer for position, buffer in buffers.items()})
    op.set_operands(value for position, value in enumerate(op.operands) if position not in slots)
    _drop_tensor_arguments(before)
    _drop_tensor_arguments(after)


def _drop_tensor_arguments(block: Block) -> None:
    if any(map(is_tensor, block.arguments)):
        block.set_arguments(argument for argument in block.arguments if not is_tensor(argument))

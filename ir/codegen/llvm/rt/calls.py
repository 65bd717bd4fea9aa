"""Calls that return a status, and the way of a failure through the cleanups to the function's caller."""

from __future__ import annotations

from typing import NamedTuple

from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.sizes import size_operand, use_table
from ir.core.operation import Op
from ir.core.sizes import Condition
from ir.core.types import I32
from ir.dialects import func, rt, size
from ir.support.errors import UnsupportedError

EMITTERS = Emitters()

_LIKELY = '!prof !{!"branch_weights", i32 2000, i32 1}'


class _Handler(NamedTuple):
    """What a failure does inside an `rt.protect`."""

    slot: str
    """Holds the first failure's status, or 0."""
    label: str | None
    """Where to go on from; None inside a cleanup, which skips nothing."""


def _fail_unless(e: Emitter, op: Op, succeeded: str, status: str) -> None:
    handlers: list[_Handler] = e.state.setdefault(_Handler, [])
    onward, failed = e.label("ok"), e.label("failed")
    e.emit(f"br i1 {succeeded}, label %{onward}, label %{failed}, {_LIKELY}")
    e.start(failed)
    if handlers:
        slot, label = handlers[-1]
        earlier = e.compute(f"load i32, ptr {slot}")
        first = e.compute(f"select i1 {e.compute(f'icmp eq i32 {earlier}, 0')}, i32 {status}, i32 {earlier}")
        e.emit(f"store i32 {first}, ptr {slot}")
        e.jump(label or onward)
    else:
        _return_status(e, op, status)
    e.start(onward)


def _return_status(e: Emitter, op: Op, status: str) -> None:
    results = next(parent for parent in op.ancestors() if isinstance(parent, func.Func)).function_type.results
    if results[:1] != (I32,):
        raise UnsupportedError("its function must return a status, as it does after 'unpacked-api'")
    type = e.module.result_type(results)
    e.emit(f"ret {type} {e.compute(f'insertvalue {type} poison, i32 {status}, 0') if results[1:] else status}")


def propagate(e: Emitter, op: Op, status: str) -> None:
    """Go on only if `status` is 0."""
    _fail_unless(e, op, e.compute(f"icmp eq i32 {status}, 0"), status)


def _require(e: Emitter, op: rt.Check | size.Require | size.Define, holds: str) -> None:
    if not op.status:
        raise UnsupportedError("it needs a status, which 'unpacked-api' gives it")
    _fail_unless(e, op, holds, str(op.status))


@EMITTERS.add(rt.Check)
def _check(e: Emitter, op: rt.Check) -> None:
    _require(e, op, e.values[op.condition])


@EMITTERS.add(rt.SizeTable)
def _size_table(e: Emitter, op: rt.SizeTable) -> None:
    use_table(e, op)


@EMITTERS.add(size.Number)
def _number(e: Emitter, op: size.Number) -> str:
    return str(size_operand(e, op.size))


@EMITTERS.add(size.Require)
def _require_sizes(e: Emitter, op: size.Require) -> None:
    condition = op.condition
    if isinstance(condition, Condition):
        predicate = "eq" if condition.is_equality else "sge"
        _require(e, op, e.compute(f"icmp {predicate} {e.index} {size_operand(e, condition.excess)}, 0"))
    elif not condition:
        _require(e, op, "false")


@EMITTERS.add(size.Define)
def _define(e: Emitter, op: size.Define) -> None:
    """The count is in the table already."""
    count, most = e.typed(op.count), size_operand(e, op.most)
    above, below = e.compute(f"icmp sge {count}, 0"), e.compute(f"icmp sle {count}, {most}")
    _require(e, op, e.compute(f"and i1 {above}, {below}"))


@EMITTERS.add(rt.Call)
def _call(e: Emitter, op: rt.Call) -> None:
    callee = func.callee_of(op, op.callee)
    type = e.module.result_type(callee.function_type.results)
    returned = e.compute(f"call {type} {e.module.function(callee)}({', '.join(map(e.typed, op.operands))})")
    for value in op.results:
        e.values[value] = e.compute(f"extractvalue {type} {returned}, {value.index + 1}")
    propagate(e, op, e.compute(f"extractvalue {type} {returned}, 0") if op.results else returned)


@EMITTERS.add(rt.Protect)
def _protect(e: Emitter, op: rt.Protect) -> None:
    handlers: list[_Handler] = e.state.setdefault(_Handler, [])
    # One slot serves every op at this depth, to spare a microcontroller's stack.
    depth = (_Handler, len(handlers))
    slot = e.state[depth] = e.state.get(depth) or e.alloca("i32", 4)
    cleanup, done = e.label("cleanup"), e.label("done")
    e.emit(f"store i32 0, ptr {slot}")
    handlers.append(_Handler(slot, cleanup))
    e.emit_block(op.body.block)
    e.jump(done if op.on_failure else cleanup)
    e.start(cleanup)
    handlers[-1] = _Handler(slot, None)
    e.emit_block(op.cleanup.block)
    handlers.pop()
    propagate(e, op, e.compute(f"load i32, ptr {slot}"))
    e.jump(done)
    e.start(done)

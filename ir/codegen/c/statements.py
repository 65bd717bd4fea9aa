"""Loops, conditionals, checks, loads and stores; and the table of all that C can say."""

from __future__ import annotations

from collections.abc import Sequence

from ir.codegen.c import arithmetic
from ir.codegen.c.expression import SUM, Expression, declarator, negation
from ir.codegen.c.writer import CWriter
from ir.codegen.emitters import Emitters
from ir.core.operation import Value
from ir.core.types import I32, I64, INDEX
from ir.dialects import arith, memref, rt, scf
from ir.dialects.memref.base import memref_type
from ir.support.errors import UnsupportedError

EMITTERS = Emitters[CWriter, Expression](arithmetic.EMITTERS)

_COUNTERS = "ijklmn"


def _element(w: CWriter, buffer: Value, indices: Sequence[Value]) -> str:
    if len(indices) != 1 or memref_type(buffer).layout:
        raise UnsupportedError("in C, a buffer has one axis and no layout")
    return w.subscript(buffer, indices[0])


@EMITTERS.add(memref.Load)
def _load(w: CWriter, op: memref.Load) -> Expression:
    buffer, *indices = op.operands
    array = w.values[buffer]
    return w.declare(Expression(_element(w, buffer, indices), array.c_type), array.text)


@EMITTERS.add(memref.Store)
def _store(w: CWriter, op: memref.Store) -> None:
    value, buffer, *indices = op.operands
    w.emit(f"{_element(w, buffer, indices)} = {w.values[value].text};")


@EMITTERS.add(rt.Check)
def _check(w: CWriter, op: rt.Check) -> None:
    if not op.status:
        raise UnsupportedError("it needs a status")
    w.emit(f"if ({negation(w.values[op.condition]).text}) return {op.status:#x};")


def declare_variables(
    w: CWriter, values: Sequence[Value], stem: str, initial: Sequence[Value] = (), types: Sequence[str] = ()
) -> list[Expression]:
    """A variable for each of `values`, by default of its own type."""
    for at, value in enumerate(values):
        variable = Expression(w.fresh(stem), types[at] if types else w.variable_type(value))
        start = f" = {w.converted(w.values[initial[at]], variable.c_type).text}" if initial else ""
        w.emit(f"{declarator(variable.c_type, variable.text)}{start};", sets=variable.text)
        w.values[value] = variable
    return [w.values[value] for value in values]


def _assign(w: CWriter, variables: Sequence[Expression], values: Sequence[Value]) -> None:
    """As if all at once: a later value may read an earlier variable."""
    pairs = zip(variables, (w.values[value] for value in values), strict=True)
    changes = [(variable, x) for variable, x in pairs if x.text != variable.text]
    for position, (variable, x) in enumerate(changes):
        if any(earlier.text in x.text for earlier, _ in changes[:position]):
            changes[position] = variable, w.declare(x, "next")
    for variable, x in changes:
        w.emit(f"{variable.text} = {w.converted(x, variable.c_type).text};", sets=variable.text)


def _is_sum(value: Value) -> bool:
    op = value.producer
    if isinstance(op, scf.For):
        return _is_sum(op.block.terminator.operands[value.index])
    return isinstance(op, arith.AddI | arith.AddF)


def _carried_variable(w: CWriter, result: Value, initial: Value, argument: Value) -> Expression:
    """A sum of integers is unsigned, so that it may wrap. An inner loop goes on with an outer one's variable."""
    c_type = w.c_type(result.type, unsigned=True) if _is_sum(result) and result.type in (I32, I64) else None
    c_type = c_type or _common_type(w, result, argument)
    if w.may_overwrite(initial) and w.values[initial].c_type == c_type:
        w.values[result] = w.values[initial]
    else:
        declare_variables(w, [result], "sum" if _is_sum(result) else "carried", [initial], [c_type])
    return w.values[result]


def _common_type(w: CWriter, *values: Value) -> str:
    """A pointer is to constants only if none of `values` is written through."""
    return min((w.variable_type(value) for value in values), key=len)


@EMITTERS.add(scf.For)
def _for(w: CWriter, op: scf.For) -> None:
    counter, *carried = op.block.arguments
    if counter.type != INDEX and arith.known_integer(op.step) != 1:
        raise UnsupportedError("in C, a loop counts with an index, or in steps of 1")
    lower, upper, step = (w.integer(bound, op.unsigned) for bound in op.operands[:3])
    variables = [_carried_variable(w, *each) for each in zip(op.results, op.initial, carried, strict=True)]
    depth = sum(isinstance(parent, scf.For) for parent in op.ancestors())
    name, c_type = _COUNTERS[depth] if depth < len(_COUNTERS) else f"i{depth}", w.c_type(counter.type, op.unsigned)
    w.values[counter] = Expression(name, c_type)
    w.values.update(zip(carried, variables, strict=True))
    w.running.update(carried, op.results)
    advance = f"{name}++" if step.text == "1" else f"{name} += {step.text}"
    with w.scope(f"for ({c_type} {name} = {lower.text}; {name} < {upper.within(SUM)}; {advance})"):
        _assign(w, variables, w.emit_block(op.block))


@EMITTERS.add(scf.While)
def _while(w: CWriter, op: scf.While) -> None:
    before, after = op.before.block, op.after.block
    variables = declare_variables(w, before.arguments, "carried", op.operands)
    types = [_common_type(w, *pair) for pair in zip(op.results, after.arguments, strict=True)]
    results = declare_variables(w, op.results, "latest", types=types)
    w.values.update(zip(after.arguments, results, strict=True))
    with w.scope("for (;;)"):
        goes_on, *forwarded = w.emit_block(before)
        _assign(w, results, forwarded)
        w.emit(f"if ({negation(w.values[goes_on]).text}) break;")
        _assign(w, variables, w.emit_block(after))


@EMITTERS.add(scf.If)
def _if(w: CWriter, op: scf.If) -> None:
    variables, (then, otherwise) = declare_variables(w, op.results, "chosen"), op.regions
    with w.scope(f"if ({w.values[op.operands[0]].text})"):
        _assign(w, variables, w.emit_block(then.block))
    if otherwise.blocks:
        w.lines.pop()
        with w.scope("} else"):
            _assign(w, variables, w.emit_block(otherwise.block))

"""Loops, conditionals, checks, loads and stores; and the table of all that C can say."""

from __future__ import annotations

from collections.abc import Sequence

from ir.codegen.c import arithmetic
from ir.codegen.c.expression import SUM, Expression, prefix
from ir.codegen.c.writer import CWriter
from ir.codegen.emitters import Emitters
from ir.core.operation import Value
from ir.core.types import INDEX
from ir.dialects import memref, rt, scf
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
    w.emit(f"if ({prefix('!', w.values[op.condition]).text}) return {op.status:#x};")


def _variables(w: CWriter, values: Sequence[Value], stem: str, initial: Sequence[Value] = ()) -> list[Expression]:
    """Declare a variable for each of `values`."""
    for value in values:
        w.values[value] = variable = Expression(w.fresh(stem), w.c_type(value.type))
        start = f" = {w.values[initial[value.index]].text}" if initial else ""
        w.emit(f"{variable.c_type} {variable.text}{start};")
    return [w.values[value] for value in values]


def _assign(w: CWriter, variables: Sequence[Expression], values: Sequence[Value]) -> None:
    """As if all at once: a later value may read an earlier variable."""
    settled = [w.values[value] for value in values]
    for position, x in enumerate(settled):
        if any(variable.text in x.text for variable in variables[:position]):
            settled[position] = w.declare(x, "next")
    for variable, x in zip(variables, settled, strict=True):
        w.emit(f"{variable.text} = {x.text};")


@EMITTERS.add(scf.For)
def _for(w: CWriter, op: scf.For) -> None:
    counter, *carried = op.block.arguments
    if counter.type != INDEX or op.unsigned:
        raise UnsupportedError("in C, a loop counts with a signed index")
    lower, upper, step = (w.integer(bound, unsigned=False) for bound in op.operands[:3])
    variables = _variables(w, op.results, "carried", op.initial)
    depth = sum(isinstance(parent, scf.For) for parent in op.ancestors())
    name = _COUNTERS[depth] if depth < len(_COUNTERS) else f"i{depth}"
    w.values[counter] = Expression(name, w.c_type(INDEX))
    w.values.update(zip(carried, variables, strict=True))
    advance = f"{name}++" if step.text == "1" else f"{name} += {step.text}"
    with w.scope(f"for ({w.c_type(INDEX)} {name} = {lower.text}; {name} < {upper.within(SUM)}; {advance})"):
        _assign(w, variables, w.emit_block(op.block))


@EMITTERS.add(scf.If)
def _if(w: CWriter, op: scf.If) -> None:
    variables, (then, otherwise) = _variables(w, op.results, "chosen"), op.regions
    with w.scope(f"if ({w.values[op.operands[0]].text})"):
        _assign(w, variables, w.emit_block(then.block))
    if otherwise.blocks:
        w.lines.pop()
        with w.scope("} else"):
            _assign(w, variables, w.emit_block(otherwise.block))

"""Calls, checks, named sizes, and the way of a failure through the cleanups to the function's caller."""

from __future__ import annotations

from ir.codegen.c.expression import Expression, infix, negation
from ir.codegen.c.names import in_comment
from ir.codegen.c.portable.function import FunctionWriter, Handler
from ir.codegen.c.portable.pointers import callee_of, pointer_to, stored_type
from ir.codegen.c.portable.unit import listed
from ir.codegen.c.statements import declare_variables
from ir.codegen.emitters import Emitters
from ir.core.sizes import Condition
from ir.core.types import I1, I32, I64
from ir.dialects import func, rt, size
from ir.support.errors import UnsupportedError

EMITTERS = Emitters[FunctionWriter, Expression]()


def _fail_if(w: FunctionWriter, condition: str, status: str) -> None:
    if not w.handlers:
        return w.emit(f"if ({condition}) return {status};")
    handler = w.handlers[-1]
    if handler.label is None:
        return w.emit(f"if (({condition}) && {handler.variable} == 0) {handler.variable} = {status};")
    handler.is_reached = True
    with w.scope(f"if ({condition})"):
        w.emit(f"{handler.variable} = {status};")
        return w.emit(f"goto {handler.label};")


def _require(w: FunctionWriter, op: rt.Check | size.Require | size.Define, fails: Expression) -> None:
    if not op.status:
        raise UnsupportedError("it needs a status, which 'unpacked-api' gives it")
    _fail_if(w, fails.text, str(op.status))


@EMITTERS.add(rt.Check)
def _check(w: FunctionWriter, op: rt.Check) -> None:
    _require(w, op, negation(w.values[op.condition]))
    w.lines[-1] += f" /* {in_comment(op.message)[1:-1]} */"


@EMITTERS.add(rt.SizeTable)
def _size_table(w: FunctionWriter, op: rt.SizeTable) -> None:
    w.unit.size_names = w.unit.size_names or {name: w.unit.name("dim", name) for name in op.names}
    table, c_type = w.values[op.table], pointer_to(stored_type(I64))
    w.size_table = table if table.c_type.endswith(c_type) else table.cast(f"const {c_type}")


@EMITTERS.add(size.Number)
def _number(w: FunctionWriter, op: size.Number) -> Expression:
    return w.size(op.size)


@EMITTERS.add(size.Require)
def _require_sizes(w: FunctionWriter, op: size.Require) -> None:
    if isinstance(condition := op.condition, Condition):
        operator = "!=" if condition.is_equality else "<"
        _require(w, op, infix(w.wide_size(condition.excess), operator, w.literal(0, I32)))
    elif not condition:
        _require(w, op, w.literal(1, I1))


@EMITTERS.add(size.Define)
def _define(w: FunctionWriter, op: size.Define) -> None:
    """The count is in the table already."""
    count = w.shared(w.integer(op.count, unsigned=False))
    _require(w, op, infix(infix(count, "<", w.literal(0, I32)), "||", infix(count, ">", w.wide_size(op.most))))


@EMITTERS.add(rt.Call, func.Call)
def _call(w: FunctionWriter, op: rt.Call | func.Call) -> None:
    """A function's results after its status are written through pointers, which come last."""
    given = [w.values[value] for value in op.operands]
    callee = w.signature_for(callee_of(op), op, given)
    arguments = [w.converted(x, taken.c_type).text for x, taken in zip(given, callee.parameters, strict=False)]
    if isinstance(op, func.Call):
        text = f"{callee.name}({', '.join(arguments)})"
        for value in op.results:
            w.values[value] = variable = Expression(w.fresh("result"), w.c_type(value.type))
            text = f"const {variable.c_type} {variable.text} = {text}; (void){variable.text}"
        return w.emit(f"{text};")
    types = [taken.c_type.removesuffix("*").rstrip() for taken in callee.parameters[len(given) :]]
    arguments += [f"&{variable.text}" for variable in declare_variables(w, op.results, "result", types=types)]
    text = listed(f"{callee.name}(", arguments, ")")
    return _fail_if(w, f"(status = {text}) != 0", "status") if callee.has_status else w.emit(f"{text};")


@EMITTERS.add(rt.Protect)
def _protect(w: FunctionWriter, op: rt.Protect) -> None:
    handler = Handler(w.fresh("failure"), w.fresh("cleanup"))
    w.emit(f"int32_t {handler.variable} = 0;")
    w.handlers.append(handler)
    with w.scope(""):
        w.emit_block(op.body.block)
    if handler.is_reached:
        w.emit(f"{handler.label}:")
    handler.label = None
    with w.scope(f"if ({handler.variable} != 0)" if op.on_failure else ""):
        w.emit_block(op.cleanup.block)
    w.handlers.pop()
    _fail_if(w, f"{handler.variable} != 0", handler.variable)

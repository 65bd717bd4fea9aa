"""Buffers and bare pointers."""

from __future__ import annotations

from collections.abc import Sequence

from ir.codegen.c.expression import UNARY, Expression, infix
from ir.codegen.c.portable.function import FunctionWriter
from ir.codegen.c.portable.pointers import (
    VIEWS,
    VOID,
    is_constant,
    is_pointer,
    natural_type,
    pointee_of,
    pointer_to,
    stored_type,
)
from ir.codegen.emitters import Emitters
from ir.core.operation import Op, Value
from ir.core.sizes import Size
from ir.core.types import DYNAMIC, HOST, I1, I32, I64, INDEX, Type
from ir.dialects import memref, rt, ub
from ir.support.errors import UnsupportedError
from ir.support.graphs import reachable
from ir.target.host import C99, MACHINES

EMITTERS = Emitters[FunctionWriter, Expression]()

_FIELD_BYTES = MACHINES[C99].pointer_bytes
"""What the passes gave each field, a pointer or an `int64_t`."""
_OPEN_BUFFER = "in C, a buffer's sizes are numbers or names, and not `?`"


def _element(w: FunctionWriter, buffer: Value, indices: Sequence[Value]) -> str:
    if DYNAMIC in buffer.shape[1:]:
        raise UnsupportedError(_OPEN_BUFFER)
    flat, *others = [w.integer(index, unsigned=False) for index in indices] or [w.literal(0, INDEX)]
    for extent, index in zip(buffer.shape[1:], others, strict=True):
        flat = infix(infix(flat, "*", w.size(extent)), "+", index)
    return f"{w.values[buffer].within(UNARY)}[{flat.text}]"


def _loaded(w: FunctionWriter, text: str, type: Type) -> Expression:
    if type == I1:
        return infix(Expression(text, "int8_t"), "!=", w.literal(0, I32), w.c_type(I1))
    if type == rt.POINTER:
        return Expression(text, pointer_to(VOID))
    return Expression(text, w.c_type(I64 if type == INDEX else type)).cast(w.c_type(type))


def _emit_store(w: FunctionWriter, place: str, value: Value) -> None:
    c_type = pointer_to(VOID) if is_pointer(value.type) else w.c_type(value.type)
    w.emit(f"{place} = {w.converted(w.values[value], c_type).text};")


@EMITTERS.add(memref.Load)
def _load(w: FunctionWriter, op: memref.Load) -> Expression:
    return _loaded(w, _element(w, op.operands[0], op.operands[1:]), op.result.type)


@EMITTERS.add(memref.Store)
def _store(w: FunctionWriter, op: memref.Store) -> None:
    value, buffer, *indices = op.operands
    _emit_store(w, _element(w, buffer, indices), value)


def _field(w: FunctionWriter, op: rt.Load | rt.Store) -> str | None:
    """The name of what `op` reaches, if that is in one of the header's structs."""
    struct = w.values[op.pointer].text
    fields = next((each.fields for each in w.signature.parameters if each.name == struct), ())
    return fields[op.byte_offset // _FIELD_BYTES] if fields else None


def _word(w: FunctionWriter, op: rt.Load | rt.Store) -> str:
    pointer, pointee, offset = w.values[op.pointer], stored_type(op.value.type), op.byte_offset
    if field := _field(w, op):
        return f"{pointer.text}->{field}"
    if pointee_of(pointer) == pointee and op.value.type == I64 and not isinstance(offset, Size) and offset % 8 == 0:
        return f"{pointer.within(UNARY)}[{offset // 8}]"
    return f"*{w.advanced(pointer, [w.size(offset)]).cast(pointer_to(pointee, isinstance(op, rt.Load))).within(UNARY)}"


@EMITTERS.add(rt.Load)
def _load_word(w: FunctionWriter, op: rt.Load) -> Expression:
    x, struct = _loaded(w, _word(w, op), op.value.type), w.values[op.pointer].text
    if field := _field(w, op):
        x = x._replace(c_type=pointer_to(VOID, is_constant=True)) if struct == "inputs" else x
        return w.declare(x, f"{struct.removesuffix('s')}_{field}")
    return x


@EMITTERS.add(rt.Store)
def _store_word(w: FunctionWriter, op: rt.Store) -> None:
    _emit_store(w, _word(w, op), op.value)


@EMITTERS.add(*VIEWS)
def _view(w: FunctionWriter, op: Op) -> None:
    """It keeps the type of its source, unless its elements are read or written."""
    distances = []
    if isinstance(op, memref.View):
        distances = [w.integer(op.byte_shift, unsigned=False)]
    elif isinstance(op, rt.Advance):
        distances = [*(w.integer(each, unsigned=False) for each in op.operands[1:]), w.size(op.byte_offset)]
    elif isinstance(op, rt.AsMemRef) and op.sizes:
        raise UnsupportedError(_OPEN_BUFFER)
    pointer, c_type = w.advanced(w.values[op.operands[0]], distances), natural_type(op.result)
    is_accessed = any(isinstance(user, memref.Load | memref.Store) for user in op.result.users)
    suits = pointer.c_type in (c_type, c_type.removeprefix("const ")) and pointer.text.isidentifier()
    if is_accessed and not suits:
        pointer = w.declare(w.converted(pointer, c_type)._replace(c_type=c_type), "view")
    w.values[op.result] = pointer


@EMITTERS.add(memref.GetGlobal)
def _get_global(w: FunctionWriter, op: memref.GetGlobal) -> Expression:
    users = reachable(op.output.users, lambda user: user.result.users if isinstance(user, VIEWS) else ())
    call = next((user for user in users if isinstance(user, rt.Call)), op)
    return w.unit.address(op.definition, w.unit.constants.role(op, call), next(iter(call.location.names), op.symbol))


@EMITTERS.add(memref.Alloca)
def _alloca(w: FunctionWriter, op: memref.Alloca) -> Expression:
    """Bytes that may be viewed as anything are declared as the widest integers."""
    type, c_type = op.output.shaped, natural_type(op.output).removeprefix("const ")
    if not type.is_static:
        raise UnsupportedError("in C, a buffer on the stack has a fixed size")
    is_viewed = any(isinstance(user, VIEWS) for user in op.output.users)
    element = I64 if is_viewed and type.element.byte_size == 1 else type.element
    array = Expression(w.fresh("local"), pointer_to(stored_type(element)))
    count = max(1, -(-type.byte_size // element.byte_size))
    w.emit(f"{pointee_of(array)} {array.text}[{count}] = {{0}};", sets=array.text)
    is_accessed = any(isinstance(user, memref.Load | memref.Store) for user in op.output.users)
    return array.cast(c_type) if is_accessed else array


@EMITTERS.add(memref.Prefetch)
def _prefetch(w: FunctionWriter, op: memref.Prefetch) -> None:
    pass


@EMITTERS.add(rt.Null, ub.Poison)
def _null(w: FunctionWriter, op: Op) -> Expression:
    if not is_pointer(op.result.type):
        return w.literal(0, op.result.type)
    return Expression("NULL", pointer_to(VOID))


@EMITTERS.add(rt.IsNull)
def _is_null(w: FunctionWriter, op: rt.IsNull) -> Expression:
    return infix(w.values[op.pointer], "==", Expression("NULL", pointer_to(VOID)), w.c_type(I1))


def _call_on_bytes(w: FunctionWriter, function: str, target: Value, source: str) -> None:
    """An empty buffer may be `NULL`, which these functions must not be given."""
    if not target.shaped.is_sized:
        raise UnsupportedError(_OPEN_BUFFER)
    if (count := target.shaped.byte_size) != 0:
        pointer = w.values[target]
        pointer = pointer.cast(pointer_to(VOID)) if is_constant(pointer) else pointer
        guard = f"if ({w.wide_size(count).text} > 0) " if isinstance(count, Size) else ""
        w.emit(f"{guard}{function}({pointer.text}, {source}, {w.size(count, unsigned=True).text});")


@EMITTERS.add(rt.Copy, memref.Copy)
def _copy(w: FunctionWriter, op: rt.Copy | memref.Copy) -> None:
    if isinstance(op, rt.Copy) and op.device != HOST:
        raise UnsupportedError("a copy on a device needs 'unpacked-api'")
    _call_on_bytes(w, "memmove", op.destination if isinstance(op, rt.Copy) else op.target, w.values[op.source].text)


@EMITTERS.add(rt.Fill)
def _fill(w: FunctionWriter, op: rt.Fill) -> None:
    _call_on_bytes(w, "memset", op.buffer, str(op.byte & 0xFF))

"""Bare pointers, and copies on the host."""

from __future__ import annotations

from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.ops.descriptors import Index, contiguous, from_stored, pack, plus, pointer_of, sizes_of, to_stored
from ir.codegen.llvm.sizes import size_operand
from ir.core.types import HOST
from ir.dialects import rt
from ir.dialects.memref.base import memref_type
from ir.support.errors import UnsupportedError

EMITTERS = Emitters()


def advance(e: Emitter, pointer: str, distance: Index) -> str:
    return pointer if distance == 0 else e.compute(f"getelementptr i8, ptr {pointer}, {e.index} {distance}")


@EMITTERS.add(rt.Null)
def _null(e: Emitter, op: rt.Null) -> str:
    return "null"


@EMITTERS.add(rt.IsNull)
def _is_null(e: Emitter, op: rt.IsNull) -> str:
    return e.compute(f"icmp eq {e.typed(op.pointer)}, null")


@EMITTERS.add(rt.IsAligned)
def _is_aligned(e: Emitter, op: rt.IsAligned) -> str:
    address = e.compute(f"ptrtoint {e.typed(op.pointer)} to {e.index}")
    return e.compute(f"icmp eq {e.index} {e.compute(f'and {e.index} {address}, {op.alignment - 1}')}, 0")


@EMITTERS.add(rt.Advance)
def _advance(e: Emitter, op: rt.Advance) -> str:
    distance = plus(e, e.values[op.offset] if op.offset else 0, size_operand(e, op.byte_offset))
    return advance(e, e.values[op.pointer], distance)


@EMITTERS.add(rt.Load)
def _load(e: Emitter, op: rt.Load) -> str:
    stored = e.module.storage(op.value.type)
    loaded = e.compute(f"load {stored}, ptr {advance(e, e.values[op.pointer], op.byte_offset)}")
    return from_stored(e, loaded, op.value.type, stored)


@EMITTERS.add(rt.Store)
def _store(e: Emitter, op: rt.Store) -> None:
    stored = e.module.storage(op.value.type)
    value = to_stored(e, e.values[op.value], op.value.type, stored)
    e.emit(f"store {stored} {value}, ptr {advance(e, e.values[op.pointer], size_operand(e, op.byte_offset))}")


@EMITTERS.add(rt.AsMemRef)
def _as_memref(e: Emitter, op: rt.AsMemRef) -> str:
    type = memref_type(op.buffer)
    if op.endless:
        e.pointers[op.buffer] = e.values[op.pointer]
    sizes: list[Index] = [0] if op.endless else sizes_of(e, type, op.sizes)
    return pack(e, type, contiguous(e, e.values[op.pointer], sizes))


@EMITTERS.add(rt.PointerTo)
def _pointer_to(e: Emitter, op: rt.PointerTo) -> str:
    return pointer_of(e, op.buffer)


@EMITTERS.add(rt.Copy)
def _copy(e: Emitter, op: rt.Copy) -> None:
    if op.device != HOST:
        raise UnsupportedError("a copy on a device needs 'unpacked-api'")
    pointers = [("ptr", e.values[buffer]) for buffer in (op.destination, op.source)]
    size = (e.index, str(size_operand(e, op.source.shaped.byte_size)))
    e.call(f"llvm.memmove.p0.p0.{e.index}", "void", *pointers, size, ("i1", "false"))


@EMITTERS.add(rt.Fill)
def _fill(e: Emitter, op: rt.Fill) -> None:
    size = size_operand(e, op.buffer.shaped.byte_size)
    arguments = ("ptr", e.values[op.buffer]), ("i8", str(op.byte & 0xFF)), (e.index, str(size))
    e.call(f"llvm.memset.p0.{e.index}", "void", *arguments, ("i1", "false"))

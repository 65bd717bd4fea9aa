"""Allocation, views, and plain loads and stores."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.ops.descriptors import (
    Descriptor,
    Index,
    address,
    contiguous,
    from_stored,
    offset,
    pack,
    pointer_of,
    product,
    sizes_of,
    stored_type,
    times,
    to_stored,
    unpack,
)
from ir.core.operation import Op, Value
from ir.core.types import Type, element_of
from ir.dialects import func, memref
from ir.dialects.arith.base import is_unranked
from ir.dialects.memref.base import memref_type, mixed
from ir.support.errors import UnsupportedError

EMITTERS = Emitters()

MAX_STACK_BYTES = 4 * 2**20
"""For one function: half of the usual stack."""


def element_bytes(e: Emitter, element: Type) -> int:
    return e.module.machine.pointer_bytes if e.module.storage(element) == "ptr" else element.byte_size


def _element_alignment(e: Emitter, element: Type) -> int:
    return element_bytes(e, element_of(element))


def access_suffix(e: Emitter, op: Any, element: Type) -> str:
    """What follows the address in a load or a store."""
    if not op.attributes:
        return f"align {_element_alignment(e, element)}"
    hint = ", !nontemporal !{i32 1}" if op.nontemporal else ""
    return f"align {min(op.alignment or _element_alignment(e, element), 4096)}{hint}"


@EMITTERS.add(memref.Load)
def _load(e: Emitter, op: memref.Load) -> str:
    buffer, *indices = op.operands
    type = op.results[0].type
    stored, pointer = stored_type(e, type), address(e, buffer, e.module.storage(type), indices)
    loaded = e.compute(f"load {stored}, ptr {pointer}, {access_suffix(e, op, type)}")
    return from_stored(e, loaded, type, stored)


@EMITTERS.add(memref.Store)
def _store(e: Emitter, op: memref.Store) -> None:
    value, buffer, *indices = op.operands
    stored, pointer = stored_type(e, value.type), address(e, buffer, e.module.storage(value.type), indices)
    operand = to_stored(e, e.values[value], value.type, stored)
    e.emit(f"store {stored} {operand}, ptr {pointer}, {access_suffix(e, op, value.type)}")


@EMITTERS.add(memref.Prefetch)
def _prefetch(e: Emitter, op: memref.Prefetch) -> None:
    buffer, *indices = op.operands
    hints = [("i32", str(int(hint))) for hint in (op.is_write, op.locality, op.is_data)]
    if op.is_data:
        e.call(
            "llvm.prefetch.p0", "void", ("ptr", address(e, buffer, e.module.storage(buffer.element), indices)), *hints
        )


def measure(e: Emitter, op: memref.Allocation) -> tuple[list[Index], Index, int]:
    """An allocation's sizes, bytes and alignment."""
    type = memref_type(op.output)
    size = element_bytes(e, type.element)
    alignment = max(op.alignment or 1, _element_alignment(e, type.element))
    if type.layout is not None or alignment.bit_count() != 1 or alignment > 2**16:
        raise UnsupportedError("it needs the identity layout, and an alignment that is a small power of two")
    sizes = sizes_of(e, type, op.sizes)
    return sizes, product(e, [*sizes, size]), alignment


@EMITTERS.add(memref.Alloca)
def _alloca(e: Emitter, op: memref.Alloca) -> str:
    sizes, count, alignment = measure(e, op)
    if isinstance(count, int):
        e.stack_bytes += count
        if e.stack_bytes > MAX_STACK_BYTES:
            raise UnsupportedError(f"its function would take more than {MAX_STACK_BYTES} bytes of stack")
        pointer = e.alloca(f"[{count} x i8]", alignment)
    else:
        e.has_dynamic_alloca = True
        pointer = e.compute(f"alloca i8, {e.index} {count}, align {alignment}")
    return pack(e, memref_type(op.output), contiguous(e, pointer, sizes))


@EMITTERS.add(memref.Alloc)
def _alloc(e: Emitter, op: memref.Alloc) -> str:
    sizes, count, alignment = measure(e, op)
    alignment = max(alignment, e.module.machine.alignment)
    # C11 wants a multiple of the alignment, and may answer a request for nothing with NULL.
    padded = e.compute(f"and {e.index} {e.compute(f'add {e.index} {count}, {alignment}')}, {-alignment}")
    pointer = e.call("aligned_alloc", "ptr", (e.index, str(alignment)), (e.index, padded))
    return pack(e, memref_type(op.output), contiguous(e, pointer, sizes))


@EMITTERS.add(memref.Dealloc)
def _dealloc(e: Emitter, op: memref.Dealloc) -> None:
    e.call("free", "void", ("ptr", pointer_of(e, op.memref)))


@EMITTERS.add(memref.GetGlobal)
def _get_global(e: Emitter, op: memref.GetGlobal) -> str:
    return e.module.global_address(op.definition)


@EMITTERS.add(memref.Dim)
def _dim(e: Emitter, op: memref.Dim) -> str:
    size = "0"
    for axis, extent in enumerate(unpack(e, op.source).sizes):
        is_asked = e.compute(f"icmp eq {e.typed(op.index)}, {axis}")
        size = e.compute(f"select i1 {is_asked}, {e.index} {extent}, {e.index} {size}")
    return size


@EMITTERS.add(memref.Copy)
def _copy(e: Emitter, op: memref.Copy) -> None:
    source, target = unpack(e, op.source), unpack(e, op.target)
    element, stored = op.source.element, e.module.storage(op.source.element)
    if not any(memref_type(buffer).layout for buffer in op.operands):
        count = product(e, [*source.sizes, element_bytes(e, element)])
        pointers = ("ptr", target.pointer), ("ptr", source.pointer)
        e.call(f"llvm.memcpy.p0.p0.{e.index}", "void", *pointers, (e.index, str(count)), ("i1", "false"))
        return
    with ExitStack() as loops:
        indices = [loops.enter_context(e.repeat(str(size))) for size in source.sizes]
        loaded = e.compute(f"load {stored}, ptr {offset(e, source, stored, indices)}")
        e.emit(f"store {stored} {loaded}, ptr {offset(e, target, stored, indices)}")


@EMITTERS.add(memref.View)
def _view(e: Emitter, op: memref.View) -> str:
    source, shift, *dynamic = op.operands
    type = memref_type(op.results[0])
    pointer = e.compute(f"getelementptr i8, ptr {pointer_of(e, source)}, {e.typed(shift)}")
    return pack(e, type, contiguous(e, pointer, sizes_of(e, type, dynamic)))


@EMITTERS.add(memref.SubView)
def _subview(e: Emitter, op: memref.SubView) -> str:
    source = unpack(e, op.source)
    offsets, sizes, steps = (
        mixed(static, [e.values[value] for value in dynamic])
        for static, dynamic in (
            (op.static_offsets, op.offsets),
            (op.static_sizes, op.sizes),
            (op.static_strides, op.strides),
        )
    )
    kept = op.kept_axes()
    pointer = offset(e, source, e.module.storage(op.source.element), offsets)
    strides = [times(e, steps[axis], source.strides[axis]) for axis in kept]
    return pack(e, memref_type(op.output), Descriptor(pointer, [sizes[axis] for axis in kept], strides))


@EMITTERS.add(memref.CollapseShape)
def _collapse(e: Emitter, op: memref.CollapseShape) -> str:
    source = unpack(e, op.source)
    sizes = [product(e, [source.sizes[axis] for axis in group]) for group in op.reassociation]
    strides = []
    for first, *others in op.moving_axes():
        stride = source.strides[first]
        for axis in others:
            size, inner = source.sizes[axis], source.strides[axis]
            if isinstance(size, str):
                is_one = e.compute(f"icmp eq {e.index} {size}, 1")
                inner = e.compute(f"select i1 {is_one}, {e.index} {stride}, {e.index} {inner}")
            stride = inner
        strides.append(stride)
    return pack(e, memref_type(op.output), Descriptor(source.pointer, sizes, strides))


@EMITTERS.add(memref.ExpandShape)
def _expand(e: Emitter, op: memref.ExpandShape) -> str:
    source = unpack(e, op.source)
    sizes = mixed(op.static_output_shape, [e.values[size] for size in op.sizes])
    strides: list[Index] = [1] * len(sizes)
    for group, stride in zip(op.reassociation, source.strides, strict=True):
        for axis in group:
            strides[axis] = product(e, [stride, *sizes[axis + 1 : group[-1] + 1]])
    return pack(e, memref_type(op.output), Descriptor(source.pointer, sizes, strides))


@EMITTERS.add(memref.Transpose)
def _transpose(e: Emitter, op: memref.Transpose) -> str:
    pointer, sizes, strides = unpack(e, op.source)
    permuted = Descriptor(pointer, [sizes[axis] for axis in op.axes], [strides[axis] for axis in op.axes])
    return pack(e, memref_type(op.output), permuted)


@EMITTERS.add(memref.ReinterpretCast)
def _reinterpret(e: Emitter, op: memref.ReinterpretCast) -> str:
    op.require_plain_source()
    type = memref_type(op.output)
    start, *rest = mixed(op.static_entries, [e.values[value] for value in op.operands[1:]])
    pointer = offset(e, Descriptor(pointer_of(e, op.source), [], [1]), e.module.storage(type.element), [start])
    return pack(e, type, Descriptor(pointer, rest[: type.rank], rest[type.rank :]))


@EMITTERS.add(memref.Rank)
def _rank(e: Emitter, op: memref.Rank) -> str:
    e.type(op.source.type)
    return str(op.source.shaped.rank)


def _unranked(e: Emitter, buffer: Value) -> str:
    """What MLIR passes for `memref<*x...>`: the rank, and a descriptor on the stack."""
    pointer, sizes, strides = unpack(e, buffer)
    fields = [("ptr", pointer)] * 2 + [(e.index, str(number)) for number in (0, *sizes, *strides)]
    descriptor = e.alloca(f"[{len(fields)} x ptr]")
    for at, (type, operand) in enumerate(fields):
        e.emit(f"store {type} {operand}, ptr {e.compute(f'getelementptr ptr, ptr {descriptor}, i32 {at}')}")
    return e.compute(f"insertvalue {{i64, ptr}} {{i64 {len(sizes)}, ptr poison}}, ptr {descriptor}, 1")


@EMITTERS.add(memref.Cast, memref.AssumeAlignment)
def _cast(e: Emitter, op: Op) -> str:
    if is_unranked(op.result.type, "memref") and all(
        isinstance(user, func.Call) and user.function.is_declaration for user in op.result.users
    ):
        return _unranked(e, op.operands[0])
    e.type(op.result.type)
    return pack(e, memref_type(op.result), unpack(e, op.operands[0]))

"""A memref in LLVM: a pointer to its first element, with any sizes and strides that its type leaves open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ir.codegen.llvm.emitter import Emitter, lanes_of, vector_of
from ir.codegen.llvm.sizes import size_operand
from ir.core.operation import Value
from ir.core.types import DYNAMIC, I1, IndexType, MemRefType, Type, element_of
from ir.dialects.memref.base import layout_of, memref_type

Index = int | str
"""A number that is known, or the LLVM operand that holds it."""


_BYTES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4, "double": 8, "ptr": 8}


class Descriptor(NamedTuple):
    pointer: str
    sizes: list[Index]
    strides: list[Index]
    """In elements."""


def times(e: Emitter, a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    return b if a == 1 else a if b == 1 else 0 if 0 in (a, b) else e.compute(f"mul {e.index} {a}, {b}")


def plus(e: Emitter, a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return b if a == 0 else a if b == 0 else e.compute(f"add {e.index} {a}, {b}")


def product(e: Emitter, factors: Sequence[Index]) -> Index:
    total: Index = 1
    for factor in factors:
        total = times(e, total, factor)
    return total


def contiguous(e: Emitter, pointer: str, sizes: list[Index]) -> Descriptor:
    return Descriptor(pointer, sizes, [product(e, sizes[axis + 1 :]) for axis in range(len(sizes))])


def pointer_of(e: Emitter, buffer: Value) -> str:
    """The address of the first element."""
    text = e.type(buffer.type)
    if text == "ptr":
        return e.values[buffer]
    return e.pointers.get(buffer) or e.compute(f"extractvalue {text} {e.values[buffer]}, 0")


def sizes_of(e: Emitter, type: MemRefType, dynamic: Sequence[Value]) -> list[Index]:
    """With the next of `dynamic` for each `?`."""
    pending = iter(dynamic)
    return [e.values[next(pending)] if size == DYNAMIC else size_operand(e, size) for size in type.shape]


def unpack(e: Emitter, buffer: Value) -> Descriptor:
    type, pointer = memref_type(buffer), pointer_of(e, buffer)
    fields = iter(range(1, 2 * type.rank + 1))

    def read(known: int | None) -> Index:
        return e.compute(f"extractvalue {e.typed(buffer)}, {next(fields)}") if known is None else size_operand(e, known)

    sizes = [read(None if size == DYNAMIC else size) for size in type.shape]
    layout = layout_of(type) if type.layout else None
    return Descriptor(pointer, sizes, list(map(read, layout.strides))) if layout else contiguous(e, pointer, sizes)


def pack(e: Emitter, type: MemRefType, descriptor: Descriptor) -> str:
    """The LLVM operand for a memref of `type`."""
    text = e.type(type)
    if text == "ptr":
        return descriptor.pointer
    fields = [size for size, known in zip(descriptor.sizes, type.shape, strict=True) if known == DYNAMIC]
    if type.layout and (layout := layout_of(type)):
        fields += [stride for stride, known in zip(descriptor.strides, layout.strides, strict=True) if known is None]
    packed = e.compute(f"insertvalue {text} poison, ptr {descriptor.pointer}, 0")
    for position, field in enumerate(fields, 1):
        packed = e.compute(f"insertvalue {text} {packed}, {e.index} {field}, {position}")
    return packed


def offset(e: Emitter, descriptor: Descriptor, storage: str, indices: Sequence[Index]) -> str:
    """The address of the element at `indices`."""
    total: Index = 0
    for index, stride in zip(indices, descriptor.strides, strict=True):
        total = plus(e, total, times(e, index, stride))
    if total == 0:
        return descriptor.pointer
    return e.compute(f"getelementptr {storage}, ptr {descriptor.pointer}, {e.index} {total}")


def address(e: Emitter, buffer: Value, storage: str, indices: Sequence[Value]) -> str:
    """Like `offset`, with a short cut for the flat buffers of kernels."""
    values = e.values
    pointer = values[buffer] if e.type(buffer.type) == "ptr" else e.pointers.get(buffer)
    if len(indices) != 1 or memref_type(buffer).layout or pointer is None:
        return offset(e, unpack(e, buffer), storage, [values[index] for index in indices])
    if e.addresses and storage in _BYTES:
        return e.addresses.element(e.block, pointer, values[indices[0]], _BYTES[storage])
    return e.compute(f"getelementptr {storage}, ptr {pointer}, {e.index} {values[indices[0]]}")


def stored_type(e: Emitter, type: Type) -> str:
    return vector_of(lanes_of(type), e.module.storage(element_of(type)))


def to_stored(e: Emitter, operand: str, type: Type, stored: str) -> str:
    """A value as it is kept in memory, where `stored` is its `stored_type`."""
    text = e.type(type)
    if text == stored:
        return operand
    return e.compute(f"{'sext' if isinstance(element_of(type), IndexType) else 'zext'} {text} {operand} to {stored}")


def from_stored(e: Emitter, operand: str, type: Type, stored: str) -> str:
    text = e.type(type)
    if text == stored:
        return operand
    if element_of(type) == I1:
        return e.compute(f"icmp ne {stored} {operand}, zeroinitializer")
    return e.compute(f"trunc {stored} {operand} to {text}")

"""Bare pointers, which `unpacked-api` puts in place of memrefs."""

from __future__ import annotations

from typing import Any

from ir.core.codecs import SIZE
from ir.core.constraints import BOOL, INDEX_TYPE, SCALAR, one_of
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operand, operands, optional_operand, result
from ir.core.operation import Op
from ir.core.types import DYNAMIC, I1, ShapedType, Type
from ir.dialects.memref.base import ALIGNMENT, memref_type
from ir.dialects.memref.storage import require_sizes, resolve_shape
from ir.dialects.rt.base import ADDRESS, DENSE_ON_HOST, POINTER, dialect
from ir.dialects.rt.simulator import Pointer, dereference
from ir.support.lazy import Array, np

_STORABLE = one_of(SCALAR, ADDRESS)


@dialect.op("null", traits=[Trait.PURE])
class Null(Op):
    """The null pointer."""

    pointer = result(ADDRESS)

    def infer(self) -> Type:
        return POINTER

    def evaluate(self) -> None:
        return None


@dialect.op("is_null", traits=[Trait.PURE])
class IsNull(Op):
    """Whether `pointer` is null."""

    pointer = operand(ADDRESS, Access.NONE)
    answer = result(BOOL)

    def infer(self) -> Type:
        return I1

    def evaluate(self, pointer: Any) -> Any:
        return np.bool_(pointer is None)


@dialect.op("is_aligned", traits=[Trait.PURE])
class IsAligned(Op):
    """Whether `pointer` is a multiple of `alignment`, a power of two."""

    pointer = operand(ADDRESS, Access.NONE)
    alignment = attribute(ALIGNMENT)
    answer = result(BOOL)

    def infer(self) -> Type:
        return I1

    def evaluate(self, pointer: Pointer | None) -> Any:
        return np.bool_(pointer is None or pointer.offset % self.alignment == 0)


@dialect.op("advance", traits=[Trait.PURE])
class Advance(Op):
    """The address `offset` plus `byte_offset` bytes past `pointer`."""

    pointer = operand(ADDRESS, Access.NONE)
    offset = optional_operand(INDEX_TYPE)
    byte_offset = attribute(SIZE, default=0)
    address = result(ADDRESS, view_of=pointer)

    def infer(self) -> Type:
        return POINTER

    def evaluate(self, pointer: Any, offset: int = 0) -> Any:
        return pointer.advanced(offset + self.byte_offset) if isinstance(pointer, Pointer) else pointer


@dialect.op("load")
class Load(Op):
    """The scalar or the pointer at `byte_offset` bytes past `pointer`."""

    pointer = operand(ADDRESS)
    byte_offset = attribute(int, default=0)
    value = result(_STORABLE)

    def evaluate(self, pointer: Any) -> Any:
        if self.value.type != POINTER:
            return dereference(self, pointer, ShapedType((), self.value.type), offset=self.byte_offset)[()]
        if not isinstance(pointer, Pointer) or pointer.offset + self.byte_offset not in pointer.pointers:
            raise self.error("reads a pointer that was never stored")
        return pointer.pointers[pointer.offset + self.byte_offset]


@dialect.op("store")
class Store(Op):
    """Write a scalar or a pointer at `byte_offset` bytes past `pointer`."""

    value = operand(_STORABLE, Access.KEEP)
    pointer = operand(ADDRESS, Access.WRITE)
    byte_offset = attribute(SIZE, default=0)

    def evaluate(self, value: Any, pointer: Any) -> None:
        if self.value.type == POINTER:
            dereference(self, pointer, ShapedType((), I1), offset=self.byte_offset)
            pointer.pointers[pointer.offset + self.byte_offset] = value
        else:
            dereference(self, pointer, ShapedType((), self.value.type), offset=self.byte_offset)[()] = value


@dialect.op("as_memref", traits=[Trait.PURE])
class AsMemRef(Op):
    """The host's memory at `pointer` as a memref, with one of `sizes` for each `?`.

    One that is `endless` is a `memref<?xT>` without a size, which nothing may ask for.
    """

    pointer = operand(ADDRESS, Access.NONE)
    sizes = operands(INDEX_TYPE, Access.NONE)
    buffer = result(DENSE_ON_HOST, view_of=pointer)
    endless = attribute(bool, default=False)

    def verify(self) -> None:
        if not self.endless:
            require_sizes(self, memref_type(self.buffer), len(self.sizes))
        elif self.sizes or self.buffer.shape != (DYNAMIC,):
            raise self.error("is endless, so it needs one `?` and no sizes")

    def evaluate(self, pointer: Any, *sizes: int) -> Array:
        type = memref_type(self.buffer)
        if self.endless:
            left = pointer.memory.size - pointer.offset if isinstance(pointer, Pointer) else 0
            sizes = (left // type.element.byte_size,)
        return dereference(self, pointer, type.with_shape(resolve_shape(self, type, sizes)))


@dialect.op("pointer_to", traits=[Trait.PURE])
class PointerTo(Op):
    """The address of the first element of `buffer`."""

    buffer = operand(DENSE_ON_HOST, Access.NONE)
    pointer = result(ADDRESS, view_of=buffer)

    def infer(self) -> Type:
        return POINTER

    def evaluate(self, buffer: Array) -> Pointer:
        return Pointer.to(buffer)

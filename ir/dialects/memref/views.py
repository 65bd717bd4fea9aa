"""Other ways to look at a buffer. None of them copies."""

from __future__ import annotations

import math
from typing import Any

from ir.core import codecs
from ir.core.attributes import StridedLayoutAttr
from ir.core.builder import Builder
from ir.core.constraints import INDEX_TYPE, MEMREF
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operand, operands, result
from ir.core.operation import Op, Value
from ir.core.types import DYNAMIC, I8, MemRefType
from ir.dialects.arith.base import shapes_agree
from ir.dialects.memref.base import (
    ANY_MEMREF,
    DYNAMIC_INDEX,
    dialect,
    known,
    layout_of,
    memref_type,
    mixed,
    out_of_bounds,
    times,
)
from ir.dialects.memref.storage import as_elements, require_sizes, resolve_shape
from ir.support.lazy import Array


@dialect.op("view", syntax="view", traits=[Trait.PURE])
class View(Op):
    """Bytes of `source` from `byte_shift` on, as a buffer of another shape and element type."""

    source = operand(MEMREF, Access.NONE)
    byte_shift = operand(INDEX_TYPE, Access.NONE)
    sizes = operands(INDEX_TYPE, Access.NONE)
    output = result(MEMREF, view_of=source)

    def verify(self) -> None:
        source, view = memref_type(self.source), memref_type(self.output)
        if source.rank != 1 or source.element != I8:
            raise self.error(f"requires a 1-D memref of i8, but got '{source}'")
        if source.layout or view.layout:
            raise self.error("requires the identity layout on its source and its result")
        if source.memory_space != view.memory_space:
            raise self.error(f"cannot change the memory space of '{source}'")
        require_sizes(self, view, len(self.sizes))

    def evaluate(self, source: Array, shift: int, *sizes: int) -> Array:
        type = memref_type(self.results[0])
        shape = resolve_shape(self, type, sizes)
        end = shift + math.prod(shape) * type.element.byte_size
        if shift < 0 or end > source.size:
            raise out_of_bounds(self, (shift, end), source, "bytes")
        return as_elements(source[shift:end], shape, type.element)


@dialect.op("subview", syntax="subview", traits=[Trait.PURE])
class SubView(Op):
    """A strided window on `source`. The result may leave out axes of size 1."""

    source = operand(MEMREF, Access.NONE)
    offsets = operands(INDEX_TYPE, Access.NONE)
    sizes = operands(INDEX_TYPE, Access.NONE)
    strides = operands(INDEX_TYPE, Access.NONE)
    static_offsets = attribute(codecs.dense_array())
    static_sizes = attribute(codecs.dense_array())
    static_strides = attribute(codecs.dense_array())
    output = result(MEMREF, view_of=source)

    def full_type(self) -> MemRefType:
        """The result's type if no axis is left out."""
        source = memref_type(self.source)
        layout = layout_of(source) or StridedLayoutAttr((None,) * source.rank, None)
        terms = [layout.offset, *map(times, map(known, self.static_offsets), layout.strides)]
        offset = None if None in terms else sum(term or 0 for term in terms)
        strides = tuple(map(times, map(known, self.static_strides), layout.strides))
        shape = tuple(DYNAMIC if size == DYNAMIC_INDEX else size for size in self.static_sizes)
        return MemRefType(shape, source.element, StridedLayoutAttr(strides, offset), source.memory_space)

    def kept_axes(self) -> list[int]:
        """The axes of `source` that the result has."""
        full, declared = self.full_type(), memref_type(self.output)
        wanted, found = layout_of(full), layout_of(declared)
        assert wanted is not None
        kept: list[int] = []
        fits = (full.element, full.memory_space) == (declared.element, declared.memory_space)
        for axis, size in enumerate(full.shape):
            at = len(kept)
            if declared.shape[at : at + 1] == (size,) and (not found or found.strides[at] == wanted.strides[axis]):
                kept.append(axis)
            elif size != 1:
                fits = False
        if not fits or len(kept) != declared.rank or (found and found.offset != wanted.offset):
            raise self.error(f"expected result type '{full}' or a rank-reduced version, but got '{declared}'")
        return kept

    def verify(self) -> None:
        source = memref_type(self.source)
        for noun, static, dynamic in (
            ("offsets", self.static_offsets, self.offsets),
            ("sizes", self.static_sizes, self.sizes),
            ("strides", self.static_strides, self.strides),
        ):
            if len(static) != source.rank or static.count(DYNAMIC_INDEX) != len(dynamic):
                raise self.error(f"expected {source.rank} {noun}, with an operand for each dynamic one")
        windows = zip(self.static_offsets, self.static_sizes, self.static_strides, strict=True)
        for axis, (window, extent) in enumerate(zip(windows, source.shape, strict=True)):
            if any(DYNAMIC_INDEX < entry < 0 for entry in window[:2]):
                raise self.error("expected offsets and sizes that are not negative")
            if DYNAMIC_INDEX not in window and extent != DYNAMIC and not _inside(*window, extent):
                raise self.error(f"runs out of bounds along axis {axis} of '{source}'")
        self.kept_axes()

    def evaluate(self, source: Array, *dynamic: int) -> Array:
        entries = mixed(self.static_offsets + self.static_sizes + self.static_strides, dynamic)
        rank, kept = self.source.shaped.rank, self.kept_axes()
        key: list[Any] = []
        for axis in range(rank):
            offset, size, stride = entries[axis::rank]
            if not _inside(offset, size, stride, source.shape[axis]) or (stride == 0 and size > 1):
                raise out_of_bounds(self, entries, source, "offsets, sizes and strides")
            end = offset + size * (stride or 1)
            key.append(slice(offset, None if end < 0 else end, stride or 1) if axis in kept else offset)
        window: Array = source[(*key, ...)]
        return window


def _inside(offset: int, size: int, stride: int, extent: int) -> bool:
    return size == 0 or (size > 0 and 0 <= offset < extent and 0 <= offset + (size - 1) * stride < extent)


@dialect.op("cast", syntax="cast", traits=[Trait.PURE])
class Cast(Op):
    """The same buffer, with more or less of its shape and layout stated in the type."""

    source = operand(ANY_MEMREF, Access.NONE)
    output = result(ANY_MEMREF, view_of=source)

    def verify(self) -> None:
        source, target = self.source.type, self.output.type
        if isinstance(source, MemRefType) and isinstance(target, MemRefType) and not _castable(source, target):
            raise self.error(f"operand type '{source}' and result type '{target}' are cast incompatible")

    def evaluate(self, source: Array) -> Array:
        type = self.output.type
        if isinstance(type, MemRefType) and not shapes_agree(type, type.with_shape(source.shape[: type.rank])):
            raise self.error(f"cannot cast shape {list(source.shape)} to '{type}'")
        return source

    def simplify(self, build: Builder) -> Value | None:
        return self.source if self.source.type == self.output.type else None


def _castable(source: MemRefType, target: MemRefType) -> bool:
    if (source.element, source.memory_space) != (target.element, target.memory_space):
        return False
    if not shapes_agree(source, target):
        return False
    old, new = layout_of(source), layout_of(target)
    if old is None or new is None:
        return True
    pairs = zip((*old.strides, old.offset), (*new.strides, new.offset), (*source.shape, 0), strict=False)
    return all(a == b or a is None or b is None or size == 1 for a, b, size in pairs)

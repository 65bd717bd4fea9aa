"""Reading and writing buffers."""

from __future__ import annotations

from typing import Any

from ir.core.attributes import IntegerAttr
from ir.core.builder import Builder
from ir.core.codecs import INT, Codec
from ir.core.constraints import INDEX_TYPE, MEMREF
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operand, operands, optional_attribute, result
from ir.core.operation import Op, Value
from ir.core.types import DYNAMIC, I32, INDEX, IndexType, MemRefType, Type
from ir.dialects.arith import constant, known_integer
from ir.dialects.arith.base import shapes_agree
from ir.dialects.memref.base import ALIGNMENT, ANY_MEMREF, check_bounds, check_writable, dialect, require_indices
from ir.support.lazy import Array

_LOCALITY: Codec[int] = Codec(
    "an i32 from 0 to 3",
    lambda stored: isinstance(stored, IntegerAttr) and stored.type == I32 and 0 <= stored.value <= 3,
    INT.decode,
    lambda value: IntegerAttr(value, I32),
)


@dialect.op("load", syntax="load")
class Load(Op):
    """Read one element."""

    memref = operand(MEMREF)
    indices = operands(INDEX_TYPE, Access.NONE)
    output = result()
    nontemporal = attribute(bool, default=False)
    alignment = optional_attribute(ALIGNMENT)

    def infer(self) -> Type:
        require_indices(self, self.operands[0], len(self.operands) - 1)
        return self.operands[0].element

    def evaluate(self, memory: Array, *indices: int) -> Any:
        check_bounds(self, memory, indices)
        element = memory[indices]
        if isinstance(self.results[0].type, IndexType):
            return int(element)
        return element.copy() if element.ndim else element


@dialect.op("store", syntax="store")
class Store(Op):
    """Write one element."""

    value = operand(access=Access.NONE)
    memref = operand(MEMREF, Access.WRITE)
    indices = operands(INDEX_TYPE, Access.NONE)
    nontemporal = attribute(bool, default=False)
    alignment = optional_attribute(ALIGNMENT)

    def verify(self) -> None:
        value, memref, *indices = self.operands
        require_indices(self, memref, len(indices))
        if value.type != memref.element:
            raise self.error(f"cannot store a value of type '{value.type}' in '{memref.type}'")

    def evaluate(self, value: Any, memory: Array, *indices: int) -> None:
        check_bounds(self, memory, indices)
        check_writable(self, memory)
        memory[indices] = value


@dialect.op("copy", syntax="copy")
class Copy(Op):
    """Copy every element. The buffers have one shape, and may differ in layout."""

    source = operand(ANY_MEMREF)
    target = operand(ANY_MEMREF, Access.WRITE)

    def verify(self) -> None:
        source, target = self.source.type, self.target.type
        if (
            isinstance(source, MemRefType)
            and isinstance(target, MemRefType)
            and (source.element != target.element or not shapes_agree(source, target))
        ):
            raise self.error(f"requires one shape and element type, but got '{source}' and '{target}'")

    def evaluate(self, source: Array, target: Array) -> None:
        if source.shape != target.shape:
            raise self.error(f"cannot copy shape {list(source.shape)} to shape {list(target.shape)}")
        check_writable(self, target)
        target[...] = source

    def simplify(self, build: Builder) -> tuple[()] | None:
        return () if self.source is self.target else None


@dialect.op("dim", syntax="dim", traits=[Trait.PURE])
class Dim(Op):
    """The size of the axis `index`."""

    source = operand(ANY_MEMREF, Access.NONE)
    index = operand(INDEX_TYPE, Access.NONE)
    output = result(INDEX_TYPE)

    def infer(self) -> Type:
        return INDEX

    def evaluate(self, source: Array, index: int) -> int:
        if not 0 <= index < source.ndim:
            raise self.error(f"is out of bounds: axis {index} of shape {list(source.shape)}")
        return int(source.shape[index])

    def simplify(self, build: Builder) -> Value | None:
        type, axis = self.source.type, known_integer(self.index)
        if isinstance(type, MemRefType) and axis is not None and 0 <= axis < type.rank and type.shape[axis] != DYNAMIC:
            return constant(build, type.shape[axis], INDEX)
        return None


@dialect.op("prefetch", syntax="prefetch")
class Prefetch(Op):
    """Hint that an element will be used soon. The indices may be out of bounds."""

    memref = operand(MEMREF)
    indices = operands(INDEX_TYPE, Access.NONE)
    is_write = attribute(bool, key="isWrite")
    locality = attribute(_LOCALITY, key="localityHint")
    is_data = attribute(bool, key="isDataCache")

    def verify(self) -> None:
        require_indices(self, self.operands[0], len(self.operands) - 1)

    def evaluate(self, *operands: Any) -> None:
        return None

"""Where buffers come from: the heap, the stack and globals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core import codecs
from ir.core.attributes import OpaqueAttr, StridedLayoutAttr, UnitAttr
from ir.core.constraints import INDEX_TYPE, MEMREF
from ir.core.dtypes import to_dtype
from ir.core.elements import ElementsAttr
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operand, operands, optional_attribute, result
from ir.core.operation import Executor, Op
from ir.core.sizes import Size
from ir.core.symbols import lookup
from ir.core.types import DYNAMIC, I1, MemRefType, Type, VectorType
from ir.dialects.func import VISIBILITY
from ir.dialects.memref.base import ALIGNMENT, ANY_MEMREF, dialect, memref_type
from ir.support.lazy import Array, np


def poisoned(shape: Sequence[int], element: Type) -> Array:
    """Fresh memory for the interpreter, filled so that a read before any write shows: floats are NaN."""
    if isinstance(element, VectorType):
        return poisoned((*shape, *element.shape), element.element)
    memory = np.empty(shape, to_dtype(element))
    memory.reshape(-1).view(np.uint8).fill(1 if element == I1 else 0xFF)
    return memory


def as_elements(raw: Array, shape: Sequence[int], element: Type) -> Array:
    """A view of bytes. As in `poisoned`, the axes of a vector element come last."""
    if isinstance(element, VectorType):
        return as_elements(raw, (*shape, *element.shape), element.element)
    return raw.view(to_dtype(element)).reshape(shape)


def resolve_shape(op: Op, type: MemRefType, sizes: Sequence[int]) -> list[int]:
    """The shape of `type`, with the next of `sizes` for each `?`."""
    if any(size < 0 for size in sizes):
        raise op.error(f"got a negative size: {list(sizes)}")
    pending = iter(sizes)
    return [next(pending) if size == DYNAMIC else size for size in type.shape]


def require_sizes(op: Op, type: MemRefType, count: int) -> None:
    if count != (wanted := type.shape.count(DYNAMIC)):
        raise op.error(f"requires {wanted} dynamic sizes for '{type}', but got {count}")


def _anonymous(shape: Sequence[int]) -> list[int]:
    return [DYNAMIC if isinstance(size, Size) else size for size in shape]


class Allocation(Op):
    traits = frozenset([Trait.ALLOCATES])

    sizes = operands(INDEX_TYPE, Access.NONE)
    symbols = operands(INDEX_TYPE, Access.NONE)
    output = result(MEMREF)
    alignment = optional_attribute(int)

    def verify(self) -> None:
        type = memref_type(self.output)
        require_sizes(self, type.with_shape(_anonymous(type.shape)), len(self.sizes))
        layout = type.layout or StridedLayoutAttr(())
        if isinstance(layout, StridedLayoutAttr):
            wanted = (*layout.strides, layout.offset).count(None)
            if len(self.symbols) != wanted:
                raise self.error(f"requires {wanted} symbols for '{type}', but got {len(self.symbols)}")
        if (self.alignment or 0) < 0:
            raise self.error("requires an alignment that is not negative")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        type = memref_type(self.output)
        shape = resolve_shape(self, type.with_shape(_anonymous(type.shape)), operands[: len(self.sizes)])
        for size, given in zip(type.shape, shape, strict=True):
            if isinstance(size, Size) and executor.size(size) != given:
                raise self.error(f"is given {given} for the size {size}, which is {executor.size(size)}")
        try:
            return (poisoned(shape, type.element),)
        except (MemoryError, ValueError):
            raise self.error(f"cannot allocate shape {shape}") from None


@dialect.op("alloc", syntax="alloc")
class Alloc(Allocation):
    """An uninitialised buffer, with an operand for the size of each `?`."""


@dialect.op("alloca", syntax="alloc")
class Alloca(Allocation):
    """An uninitialised buffer on the stack. One of a fixed size in a loop is the same memory in every iteration."""


@dialect.op("dealloc", syntax="operands")
class Dealloc(Op):
    """Free what `memref.alloc` gave."""

    memref = operand(ANY_MEMREF, Access.FREE)

    def evaluate(self, memory: Array) -> None:
        return None


@dialect.op("global", syntax="global", traits=[Trait.SYMBOL])
class Global(Op):
    """A buffer that lasts as long as the program. `initial_value` is elements, or `unit` for none."""

    sym_name = attribute(str)
    sym_visibility = optional_attribute(VISIBILITY)
    type = attribute(codecs.TYPE)
    initial_value = optional_attribute(codecs.ANY_ATTRIBUTE)
    constant = attribute(codecs.FLAG, default=False)
    alignment = optional_attribute(ALIGNMENT)

    @property
    def memref_type(self) -> MemRefType:
        assert isinstance(self.type, MemRefType)
        return self.type

    def verify(self) -> None:
        type, initial = self.type, self.initial_value
        if not isinstance(type, MemRefType) or not type.is_static:
            raise self.error(f"type should be static shaped memref, but got '{type}'")
        if isinstance(initial, ElementsAttr):
            if (initial.type.shape, initial.type.element) != (type.shape, type.element):
                raise self.error(f"initial value of type '{initial.type}' does not fit '{type}'")
        elif not isinstance(initial, UnitAttr | OpaqueAttr | None):
            raise self.error(f"initial value should be a unit or elements attribute, but got {initial}")

    def contents(self) -> Array:
        """The buffer as it is when the program starts."""
        initial = self.initial_value
        if isinstance(initial, UnitAttr):
            return poisoned(self.memref_type.shape, self.memref_type.element)
        if not isinstance(initial, ElementsAttr):
            raise self.error(f"@{self.sym_name} has no value that can be read")
        memory = np.array(initial.array, order="C", copy=None if self.constant else True).view()
        memory.flags.writeable = not self.constant
        return memory


@dialect.op("get_global", syntax="get_global", traits=[Trait.PURE])
class GetGlobal(Op):
    """The buffer of a `memref.global`."""

    symbol = attribute(codecs.SYMBOL, key="name")
    output = result(MEMREF)

    @property
    def definition(self) -> Global:
        found = lookup(self, self.symbol)
        if not isinstance(found, Global):
            raise self.error(f"'{self.symbol}' does not reference a valid global memref")
        return found

    def verify(self) -> None:
        if self.output.type != (wanted := self.definition.type):
            raise self.error(f"result type '{self.output.type}' does not match '{wanted}' of @{self.symbol}")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        definition = executor.symbol(self, self.symbol)
        if definition not in executor.state:
            assert isinstance(definition, Global)
            executor.state[definition] = definition.contents()
        return (executor.state[definition],)

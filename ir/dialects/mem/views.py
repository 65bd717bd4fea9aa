"""Views of tensors and memrefs."""

from __future__ import annotations

from ir.core.codecs import INTS, TYPE
from ir.core.constraints import BUFFER, INDEX_TYPE, tensor
from ir.core.dtypes import to_dtype
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operand, operands, optional_attribute, optional_operand, result
from ir.core.operation import Op
from ir.core.types import Type
from ir.dialects.mem.base import dialect
from ir.support.lazy import Array, np


@dialect.op("view", traits=[Trait.PURE])
class View(Op):
    """The bytes of `source` from an offset, with another `shape` or `dtype`. An omitted field is the source's."""

    source = operand(BUFFER, Access.NONE)
    offset = optional_operand(INDEX_TYPE)
    shape = optional_attribute(INTS)
    dtype = optional_attribute(TYPE)
    byte_offset = optional_attribute(int)
    view = result(BUFFER, view_of=source)

    def infer(self) -> Type:
        source = self.source.shaped
        return source.with_shape(source.shape if self.shape is None else self.shape).with_element(
            self.dtype or source.element
        )

    def evaluate(self, source: Array, offset: int = 0) -> Array:
        start, wanted = offset + (self.byte_offset or 0), self.view.shaped
        raw = np.ascontiguousarray(source).reshape(-1).view(np.uint8)
        return raw[start : start + wanted.byte_size].view(to_dtype(wanted.element)).reshape(wanted.shape)


@dialect.op("join", traits=[Trait.PURE])
class Join(Op):
    """The elements of `parts`, one after another, as `shape`. `bufferize` has their producers write in place."""

    parts = operands(tensor())
    shape = attribute(INTS)
    whole = result(tensor())

    def infer(self) -> Type:
        return self.parts[0].shaped.with_shape(self.shape)

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate([part.reshape(-1) for part in parts]).reshape(self.shape)

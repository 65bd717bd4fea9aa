"""Ops whose results only pick lanes of their operands, in an order that their attributes fix."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core import codecs
from ir.core.constraints import VECTOR
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, result
from ir.core.operation import Op
from ir.core.types import VectorType
from ir.dialects.arith.base import same_type
from ir.dialects.vector.lanes import dialect
from ir.support.lazy import Array, np


class Rearrangement(Op):
    """`evaluate` works on lanes of any type, so that it can be asked where each lane goes."""

    traits = frozenset([Trait.PURE])

    def require_results(self, shape: Sequence[int]) -> None:
        wanted = VectorType(tuple(shape), self.operands[0].element)
        for value in self.results:
            if (value.shape, value.element) != (wanted.shape, wanted.element):
                raise self.error(f"expected result type '{wanted}', but got '{value.type}'")

    def require_window(self, offsets: Sequence[int], sizes: Sequence[int], whole: Sequence[int]) -> None:
        if not all(0 <= at < at + size <= extent for at, size, extent in zip(offsets, sizes, whole, strict=False)):
            raise self.error(f"takes {list(sizes)} lanes at {list(offsets)}, which is outside {list(whole)}")


def _window(offsets: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(at, at + size) for at, size in zip(offsets, sizes, strict=True))


@dialect.op("transpose", syntax="transpose")
class Transpose(Rearrangement):
    """Axis `i` of the result is axis `permutation[i]` of `source`."""

    source = operand(VECTOR)
    permutation = attribute(codecs.dense_array())
    output = result(VECTOR)

    def verify(self) -> None:
        shape = self.source.shape
        if sorted(self.permutation) != list(range(len(shape))):
            raise self.error(f"expected a permutation of {len(shape)} axes, but got {list(self.permutation)}")
        self.require_results([shape[axis] for axis in self.permutation])

    def evaluate(self, source: Array) -> Array:
        return source.transpose(self.permutation)


@dialect.op("extract_strided_slice", syntax="cast")
class ExtractStridedSlice(Rearrangement):
    """A window on the leading axes of `source`. Every stride is 1."""

    source = operand(VECTOR)
    offsets = attribute(codecs.INTS)
    sizes = attribute(codecs.INTS)
    strides = attribute(codecs.INTS)
    output = result(VECTOR)

    def verify(self) -> None:
        shape, count = self.source.shape, len(self.offsets)
        if count > len(shape) or len(self.sizes) != count or self.strides != (1,) * count:
            raise self.error(f"expected an offset, a size and a stride of 1 for each of at most {len(shape)} axes")
        self.require_window(self.offsets, self.sizes, shape)
        self.require_results(self.sizes + shape[count:])

    def evaluate(self, source: Array) -> Array:
        return source[_window(self.offsets, self.sizes)]


@dialect.op("insert_strided_slice", syntax="insert_slice")
class InsertStridedSlice(Rearrangement):
    """`dest`, with `value` along its last axes from `offsets` on. Every stride is 1."""

    value = operand(VECTOR)
    dest = operand(VECTOR)
    offsets = attribute(codecs.INTS)
    strides = attribute(codecs.INTS)
    output = result(VECTOR)

    def _sizes(self) -> tuple[int, ...]:
        return (1,) * (len(self.dest.shape) - len(self.value.shape)) + self.value.shape

    def verify(self) -> None:
        part, whole = self.value.shaped, self.dest.shaped
        if not part.rank <= whole.rank == len(self.offsets) or self.strides != (1,) * part.rank:
            raise self.error(f"expected an offset for each axis of '{whole}', and a stride of 1 for each of '{part}'")
        if part.element != whole.element:
            raise self.error(f"requires operands of one element type, but got '{part}' and '{whole}'")
        self.require_window(self.offsets, self._sizes(), whole.shape)
        self.require_results(whole.shape)

    def evaluate(self, value: Array, dest: Array) -> Array:
        changed = dest.copy()
        changed[_window(self.offsets, self._sizes())] = value
        return changed


@dialect.op("interleave", syntax="interleave")
class Interleave(Rearrangement):
    """The lanes of `lhs` and `rhs` in turn, along the last axis."""

    lhs = operand(VECTOR)
    rhs = operand(VECTOR)
    output = result(VECTOR)

    def verify(self) -> None:
        same_type(self, self.lhs, self.rhs)
        *rows, last = self.lhs.shape or (1,)
        self.require_results([*rows, 2 * last])

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        return np.stack([lhs, rhs], axis=-1).reshape(self.output.shape)


@dialect.op("deinterleave", syntax="interleave")
class Deinterleave(Rearrangement):
    """The even lanes and the odd lanes, along the last axis."""

    source = operand(VECTOR)
    even = result(VECTOR)
    odd = result(VECTOR)

    def verify(self) -> None:
        *rows, last = self.source.shape or (1,)
        if last % 2:
            raise self.error(f"requires an even number of lanes along the last axis of '{self.source.type}'")
        self.require_results([*rows, last // 2])
        same_type(self, self.even, self.odd)

    def evaluate(self, source: Array) -> tuple[Array, Array]:
        return source[..., 0::2], source[..., 1::2]

"""Views that give a buffer other axes, and facts about a buffer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from ir.core import codecs
from ir.core.attributes import AffineMapAttr, IntegerAttr, StridedLayoutAttr
from ir.core.constraints import INDEX_TYPE, MEMREF
from ir.core.dtypes import to_dtype
from ir.core.facts import Access, Trait
from ir.core.fields import attribute, operand, operands, result
from ir.core.operation import Op, Value
from ir.core.types import DYNAMIC, I32, INDEX, MemRefType, Type
from ir.dialects.memref.base import (
    ALIGNMENT,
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
from ir.support.lazy import Array, np

_GROUPS = codecs.list_of(codecs.INTS, "a list of lists of axes")
_ALIGNMENT: codecs.Codec[int] = codecs.Codec(
    "an i32 power of two",
    lambda stored: isinstance(stored, IntegerAttr) and stored.type == I32 and ALIGNMENT.accepts(stored),
    encode=lambda bytes: IntegerAttr(bytes, I32),
)


def _require_same_memory(op: Op, source: Value, view: Value) -> None:
    if isinstance(source.type, MemRefType):
        old, new = source.type, memref_type(view)
        if (old.element, old.memory_space) != (new.element, new.memory_space):
            raise op.error(f"cannot change the element type or the memory space of '{old}' to those of '{new}'")


def _require_layout(op: Op, wanted: StridedLayoutAttr) -> None:
    """The result's type may leave open what is known, but may state nothing else."""
    type = memref_type(op.result)
    if found := layout_of(type):
        entries = zip((*found.strides, found.offset), (*wanted.strides, wanted.offset), (*type.shape, 0), strict=True)
        if any(stated not in (None, actual) and size != 1 for stated, actual, size in entries):
            raise op.error(f"expected the layout {wanted}, but got '{type}'")


def _verify_groups(op: Op, groups: Sequence[Sequence[int]], collapsed: MemRefType, expanded: MemRefType) -> None:
    axes = [axis for group in groups for axis in group]
    is_scalar = not groups and all(size == 1 for size in expanded.shape)
    if len(groups) != collapsed.rank or not all(groups) or (axes != list(range(expanded.rank)) and not is_scalar):
        raise op.error(f"expected the axes of '{expanded}' in order, in {collapsed.rank} groups")
    for group, size in zip(groups, collapsed.shape, strict=True):
        sizes = [expanded.shape[axis] for axis in group]
        if DYNAMIC not in (size, *sizes) and math.prod(sizes) != size:
            raise op.error(f"cannot regroup the sizes {sizes} as {size}")


def _reshaped(op: Op, source: Array, shape: Sequence[int]) -> Array:
    to_dtype(op.result.element)
    fits = all(size >= 0 and stated in (size, DYNAMIC) for size, stated in zip(shape, op.result.shape, strict=True))
    view = source.reshape(shape) if fits and math.prod(shape) == source.size else None
    if view is None or (view.size and not np.may_share_memory(view, source)):
        raise op.error(f"cannot view a buffer of shape {list(source.shape)} in the shape {list(shape)} without a copy")
    return view


@dialect.op("collapse_shape", syntax="reassociate", traits=[Trait.PURE])
class CollapseShape(Op):
    """Merge each group of neighbouring axes into one."""

    source = operand(MEMREF, Access.NONE)
    reassociation = attribute(_GROUPS)
    output = result(MEMREF, view_of=source)

    def moving_axes(self) -> list[list[int]]:
        """Each group, without the axes of size 1, whose strides mean nothing."""
        shape = self.source.shape
        return [[axis for axis in group if shape[axis] != 1] or [group[-1]] for group in self.reassociation]

    def verify(self) -> None:
        source = memref_type(self.source)
        _require_same_memory(self, self.source, self.output)
        _verify_groups(self, self.reassociation, memref_type(self.output), source)
        if (layout := layout_of(source)) is None:
            return
        for axes in self.moving_axes():
            for outer, inner in itertools.pairwise(axes):
                span = times(layout.strides[inner], None if source.shape[inner] == DYNAMIC else source.shape[inner])
                if None not in (span, layout.strides[outer]) and span != layout.strides[outer]:
                    raise self.error(f"cannot collapse the axes {axes} of '{source}', which are not contiguous")
        if source.layout or memref_type(self.output).layout:
            strides = tuple(layout.strides[axes[-1]] for axes in self.moving_axes())
            _require_layout(self, StridedLayoutAttr(strides, layout.offset))

    def evaluate(self, source: Array) -> Array:
        return _reshaped(
            self, source, [math.prod(source.shape[axis] for axis in group) for group in self.reassociation]
        )


@dialect.op("expand_shape", syntax="reassociate", traits=[Trait.PURE])
class ExpandShape(Op):
    """Split each axis into a group of axes, whose sizes are `static_output_shape`."""

    source = operand(MEMREF, Access.NONE)
    sizes = operands(INDEX_TYPE, Access.NONE)
    reassociation = attribute(_GROUPS)
    static_output_shape = attribute(codecs.dense_array())
    output = result(MEMREF, view_of=source)

    def verify(self) -> None:
        source, view, static = memref_type(self.source), memref_type(self.output), self.static_output_shape
        _require_same_memory(self, self.source, self.output)
        _verify_groups(self, self.reassociation, source, view)
        if (
            len(static) != view.rank
            or static.count(DYNAMIC_INDEX) != len(self.sizes)
            or any(size not in (DYNAMIC, given) for size, given in zip(view.shape, static, strict=True))
        ):
            raise self.error(f"expected an output shape that fits '{view}', with an operand for each dynamic size")
        if (source.layout or view.layout) and (layout := layout_of(source)):
            strides: list[int | None] = [1] * view.rank
            for group, stride in zip(self.reassociation, layout.strides, strict=True):
                for axis in reversed(group):
                    strides[axis], stride = stride, times(stride, known(static[axis]))
            _require_layout(self, StridedLayoutAttr(tuple(strides), layout.offset))

    def evaluate(self, source: Array, *sizes: int) -> Array:
        return _reshaped(self, source, mixed(self.static_output_shape, sizes))


@dialect.op("transpose", syntax="memref_transpose", traits=[Trait.PURE])
class Transpose(Op):
    """The same elements, with the axes in another order."""

    source = operand(MEMREF, Access.NONE)
    permutation = attribute(codecs.raw(AffineMapAttr, "an affine map"))
    output = result(MEMREF, view_of=source)

    @property
    def axes(self) -> list[int]:
        """For each axis of the result, that of `source`."""
        return [int(name[1:]) for name in self.permutation.results]

    def verify(self) -> None:
        source, names = memref_type(self.source), self.permutation.results
        if self.permutation.dimensions != source.rank or sorted(names) != sorted(f"d{n}" for n in range(source.rank)):
            raise self.error(f"expected a permutation of {source.rank} axes, but got {self.permutation}")
        _require_same_memory(self, self.source, self.output)
        if self.output.shape != (shape := tuple(source.shape[axis] for axis in self.axes)):
            raise self.error(f"expected the shape of '{source.with_shape(shape)}', but got '{self.output.type}'")
        if layout := layout_of(source):
            _require_layout(self, StridedLayoutAttr(tuple(layout.strides[axis] for axis in self.axes), layout.offset))

    def evaluate(self, source: Array) -> Array:
        to_dtype(self.source.element)
        return source.transpose(self.axes)


@dialect.op("reinterpret_cast", syntax="reinterpret", traits=[Trait.PURE])
class ReinterpretCast(Op):
    """The memory of `source`, with a new offset, sizes and strides. It runs only on a source with no layout."""

    source = operand(ANY_MEMREF, Access.NONE)
    offsets = operands(INDEX_TYPE, Access.NONE)
    sizes = operands(INDEX_TYPE, Access.NONE)
    strides = operands(INDEX_TYPE, Access.NONE)
    static_offsets = attribute(codecs.dense_array())
    static_sizes = attribute(codecs.dense_array())
    static_strides = attribute(codecs.dense_array())
    output = result(MEMREF, view_of=source)

    @property
    def static_entries(self) -> tuple[int, ...]:
        """The offset, the sizes and the strides."""
        return self.static_offsets + self.static_sizes + self.static_strides

    def verify(self) -> None:
        view = memref_type(self.output)
        _require_same_memory(self, self.source, self.output)
        lists = self.static_offsets, self.static_sizes, self.static_strides
        dynamic = [len(self.offsets), len(self.sizes), len(self.strides)]
        if [*map(len, lists)] != [1, view.rank, view.rank] or [each.count(DYNAMIC_INDEX) for each in lists] != dynamic:
            raise self.error(f"expected an offset, {view.rank} sizes and as many strides, with their operands")
        if any(size not in (DYNAMIC, given) for size, given in zip(view.shape, self.static_sizes, strict=True)):
            raise self.error(f"is given other sizes than those of '{view}'")
        if found := layout_of(view):
            stated, given = (found.offset, *found.strides), self.static_offsets + self.static_strides
            if any(entry not in (None, value) for entry, value in zip(stated, given, strict=True)):
                raise self.error(f"is given another offset or other strides than those of '{view}'")

    def require_plain_source(self) -> None:
        """The offset counts from the start of the allocation, which a view with a layout no longer knows."""
        if not isinstance(self.source.type, MemRefType) or self.source.type.layout:
            raise self.error(f"cannot run on '{self.source.type}': it needs a known rank and no layout")

    def evaluate(self, source: Array, *dynamic: int) -> Array:
        self.require_plain_source()
        offset, *rest = entries = mixed(self.static_entries, dynamic)
        sizes, strides = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        reaches = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
        first, last = (offset + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
        if min(sizes, default=0) < 0 or (all(sizes) and not 0 <= first <= last < source.size):
            raise out_of_bounds(self, entries, source, "offset, sizes and strides")
        steps = [stride * to_dtype(self.source.element).itemsize for stride in strides]
        return np.lib.stride_tricks.as_strided(source.reshape(-1)[offset:], sizes, steps)


@dialect.op("assume_alignment", syntax="assume_alignment", traits=[Trait.PURE])
class AssumeAlignment(Op):
    """The same buffer, with a promise about its address. Graft doesn't rely on it."""

    source = operand(ANY_MEMREF, Access.NONE)
    alignment = attribute(_ALIGNMENT)
    output = result(ANY_MEMREF, view_of=source)

    def infer(self) -> Type:
        return self.source.type

    def evaluate(self, source: Array) -> Array:
        return source


@dialect.op("rank", syntax="operands", traits=[Trait.PURE])
class Rank(Op):
    """The number of axes."""

    source = operand(ANY_MEMREF, Access.NONE)
    output = result(INDEX_TYPE)

    def infer(self) -> Type:
        return INDEX

    def evaluate(self, source: Array) -> int:
        return self.source.type.rank if isinstance(self.source.type, MemRefType) else source.ndim

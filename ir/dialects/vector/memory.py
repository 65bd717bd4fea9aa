"""Moving vectors to and from buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.constraints import BUFFER, INDEX_TYPE, MEMREF, VECTOR
from ir.core.facts import Access
from ir.core.fields import attribute, operand, operands, optional_attribute, result, results
from ir.core.operation import Op, Value
from ir.core.types import I1, IndexType, IntegerType, TensorType, Type, row_major_strides
from ir.dialects.arith.base import integers
from ir.dialects.memref.base import (
    ALIGNMENT,
    check_bounds,
    check_writable,
    layout_of,
    memref_type,
    out_of_bounds,
    require_indices,
)
from ir.dialects.vector.lanes import dialect
from ir.support.lazy import Array, np


def _verify_access(op: Op, base: Value, indices: int, vector: Value) -> None:
    type = memref_type(base)
    require_indices(op, base, indices)
    if type.element != vector.element:
        raise op.error(f"requires one element type, but got '{type}' and '{vector.type}'")
    if len(vector.shape) > max(type.rank, 1):
        raise op.error(f"cannot access '{type}' with '{vector.type}', which has a higher rank")


def _verify_plain_access(op: Op, base: Value, indices: int, vector: Value) -> None:
    type = memref_type(base)
    if type.element == vector.type:
        require_indices(op, base, indices)
        return
    _verify_access(op, base, indices, vector)
    layout = layout_of(type) if type.layout else None
    if layout and vector.shaped.count > 1 and layout.strides[-1:] != (1,):
        raise op.error("most minor memref dim must have unit stride")


def _verify_mask(op: Op, mask: Value, vector: Value) -> None:
    if mask.element != I1 or mask.shape != vector.shape:
        raise op.error(f"expected a mask of i1 in the shape of '{vector.type}', but got '{mask.type}'")


def _window(op: Op, memory: Array, indices: Sequence[int], shape: tuple[int, ...]) -> Array:
    """The elements that a vector at `indices` covers."""
    if memory.ndim > len(indices):  # each element is a whole vector
        check_bounds(op, memory, indices)
        element: Array = memory[tuple(indices)]
        return element
    if len(shape) == 1 and len(indices) == 1 == memory.ndim:
        if indices[0] >= 0 and len(row := memory[indices[0] : indices[0] + shape[0]]) == shape[0]:
            return row
        raise out_of_bounds(op, indices, memory, f"{shape[0]} lanes at")
    extents = (1,) * (memory.ndim - len(shape)) + shape
    starts = (*indices, *(0,) * (len(extents) - len(indices)))
    memory = np.atleast_1d(memory) if shape else memory
    if not all(0 <= at <= size - extent for at, extent, size in zip(starts, extents, memory.shape, strict=True)):
        raise out_of_bounds(op, indices, memory, f"{'x'.join(map(str, shape)) or 1} lanes at")
    key: list[Any] = [slice(at, at + extent) for at, extent in zip(starts, extents, strict=True)]
    window: Array = memory[(*key, ...)]
    return window.reshape(shape)


def active_lanes(op: Op, memory: Array, coordinates: Sequence[Any], active: Array) -> tuple[Array, ...]:
    """The key that picks the `active` lanes, given each lane's coordinate on each axis."""
    key = tuple(np.broadcast_to(axis, active.shape)[active] for axis in coordinates)
    for axis, size in zip(key, memory.shape, strict=True):
        outside = (axis < 0) | (axis >= size)
        if outside.any():
            raise out_of_bounds(op, [other[outside][0] for other in key], memory)
    return key


def _contiguous(indices: Sequence[int], shape: tuple[int, ...]) -> list[Any]:
    steps = [0] * (len(indices) - len(shape)) + list(np.indices(shape, sparse=True))
    return [index + step for index, step in zip(indices, steps, strict=False)]


@dialect.op("load", syntax="vector_load")
class Load(Op):
    """Read consecutive elements. They need only an element's alignment."""

    base = operand(MEMREF)
    indices = operands(INDEX_TYPE, Access.NONE)
    output = result(VECTOR)
    nontemporal = attribute(bool, default=False)
    alignment = optional_attribute(ALIGNMENT)

    def verify(self) -> None:
        _verify_plain_access(self, self.operands[0], len(self.operands) - 1, self.results[0])

    def evaluate(self, memory: Array, *indices: int) -> Array:
        return _window(self, memory, indices, self.results[0].shape).copy()


@dialect.op("store", syntax="vector_store")
class Store(Op):
    """Write consecutive elements. They need only an element's alignment."""

    value = operand(VECTOR, Access.NONE)
    base = operand(MEMREF, Access.WRITE)
    indices = operands(INDEX_TYPE, Access.NONE)
    nontemporal = attribute(bool, default=False)
    alignment = optional_attribute(ALIGNMENT)

    def verify(self) -> None:
        _verify_plain_access(self, self.operands[1], len(self.operands) - 2, self.operands[0])

    def evaluate(self, value: Array, memory: Array, *indices: int) -> None:
        check_writable(self, memory)
        _window(self, memory, indices, value.shape)[...] = value


@dialect.op("maskedload", syntax="masked_load")
class MaskedLoad(Op):
    """Read the lanes where `mask` holds, and take the rest from `pass_thru`. The rest may be out of bounds."""

    base = operand(MEMREF)
    indices = operands(INDEX_TYPE, Access.NONE)
    mask = operand(VECTOR, Access.NONE)
    pass_thru = operand(VECTOR, Access.NONE)
    output = result(VECTOR)
    alignment = optional_attribute(ALIGNMENT)

    def infer(self) -> Type:
        base, *indices, mask, pass_thru = self.operands
        _verify_access(self, base, len(indices), pass_thru)
        _verify_mask(self, mask, pass_thru)
        return pass_thru.type

    def evaluate(self, memory: Array, *rest: Any) -> Array:
        *indices, mask, pass_thru = rest
        loaded: Array = pass_thru.copy()
        loaded[mask] = memory[active_lanes(self, memory, _contiguous(indices, mask.shape), mask)]
        return loaded


@dialect.op("maskedstore", syntax="masked_store")
class MaskedStore(Op):
    """Write the lanes where `mask` holds. The rest may be out of bounds."""

    base = operand(MEMREF, Access.WRITE)
    indices = operands(INDEX_TYPE, Access.NONE)
    mask = operand(VECTOR, Access.NONE)
    value = operand(VECTOR, Access.NONE)
    alignment = optional_attribute(ALIGNMENT)

    def verify(self) -> None:
        base, *indices, mask, value = self.operands
        _verify_access(self, base, len(indices), value)
        _verify_mask(self, mask, value)

    def evaluate(self, memory: Array, *rest: Any) -> None:
        *indices, mask, value = rest
        check_writable(self, memory)
        memory[active_lanes(self, memory, _contiguous(indices, mask.shape), mask)] = value[mask]


class Indexed(Op):
    """What gather and scatter share: each lane lies a number of elements after one position, along the last axis."""

    base = operand(BUFFER)
    indices = operands(INDEX_TYPE, Access.NONE)
    steps = operand(VECTOR, Access.NONE)
    mask = operand(VECTOR, Access.NONE)
    value = operand(VECTOR, Access.NONE)
    alignment = optional_attribute(ALIGNMENT)

    def verify(self) -> None:
        require_indices(self, self.base, len(self.indices))
        _verify_mask(self, self.mask, self.value)
        if self.steps.shape != self.value.shape or not isinstance(self.steps.element, IntegerType | IndexType):
            raise self.error(f"expected integers in the shape of '{self.value.type}', but got '{self.steps.type}'")
        if self.base.element != self.value.element:
            raise self.error(f"requires one element type, but got '{self.base.type}' and '{self.value.type}'")

    def _select(
        self, memory: Array, indices: Sequence[int], steps: Array, mask: Array
    ) -> tuple[Array, tuple[Array, ...]]:
        """The memory to index, and the key. In a buffer with no layout, a lane may lie in another row."""
        steps = integers(steps, unsigned=False).astype(np.int64)
        if getattr(self.base.type, "layout", None) and indices:
            return memory, active_lanes(self, memory, [*indices[:-1], indices[-1] + steps], mask)
        start = sum(index * stride for index, stride in zip(indices, row_major_strides(memory.shape), strict=True))
        flat = memory.reshape(-1)
        return flat, active_lanes(self, flat, [start + steps], mask)


@dialect.op("gather", syntax="gather")
class Gather(Indexed):
    """Read the element `steps` past `indices` for each lane where `mask` holds, and take the rest from `value`."""

    output = result(VECTOR)

    def infer(self) -> Type:
        return self.value.type

    def evaluate(self, memory: Array, *rest: Any) -> Array:
        *indices, steps, mask, value = rest
        memory, key = self._select(memory, indices, steps, mask)
        loaded: Array = value.copy()
        loaded[mask] = memory[key]
        return loaded


@dialect.op("scatter", syntax="gather")
class Scatter(Indexed):
    """Write each lane where `mask` holds to the element `steps` past `indices`. The last of equal lanes wins."""

    base = operand(BUFFER, Access.WRITE)
    outputs = results()

    def infer(self) -> list[Type]:
        return [self.base.type] if isinstance(self.base.type, TensorType) else []

    def evaluate(self, memory: Array, *rest: Any) -> Array | None:
        *indices, steps, mask, value = rest
        if self.results:
            memory = memory.copy()
        check_writable(self, memory)
        target, key = self._select(memory, indices, steps, mask)
        target[key] = value[mask]
        return memory if self.results else None

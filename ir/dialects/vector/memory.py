"""Moving vectors to and from buffers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ir.core import codecs
from ir.core.constraints import BUFFER, INDEX_TYPE, MEMREF, VECTOR
from ir.core.facts import Access
from ir.core.fields import attribute, operand, operands, optional_attribute, optional_operand, result, results
from ir.core.forms import Form
from ir.core.operation import Op, Value
from ir.core.types import I1, TensorType, Type, VectorType
from ir.dialects.memref.base import ALIGNMENT, check_writable, layout_of, memref_type, out_of_bounds, require_indices
from ir.dialects.vector.lanes import dialect
from ir.support.lazy import Array, np


def _verify_access(op: Op, base: Value, indices: int, vector: Value) -> None:
    type = memref_type(base)
    require_indices(op, base, indices)
    if type.element == vector.type:
        return
    if type.element != vector.element:
        raise op.error(f"requires one element type, but got '{type}' and '{vector.type}'")
    if len(vector.shape) > max(type.rank, 1):
        raise op.error(f"cannot access '{type}' with '{vector.type}', which has a higher rank")
    if type.layout and vector.shaped.count > 1 and (layout := layout_of(type)) and layout.strides[-1:] != (1,):
        raise op.error("most minor memref dim must have unit stride")


def _verify_mask(op: Op, mask: Value, vector: Value) -> None:
    if mask.element != I1 or mask.shape != vector.shape:
        raise op.error(f"expected a mask of i1 in the shape of '{vector.type}', but got '{mask.type}'")


def _window(op: Op, memory: Array, indices: Sequence[int], shape: tuple[int, ...]) -> Array:
    """The elements that a vector at `indices` covers."""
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


def _lanes(op: Op, memory: Array, coordinates: Sequence[Any], active: Array) -> tuple[Array, ...]:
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


@dialect.op("load", Form.VECTOR_LOAD)
class Load(Op):
    """Read consecutive elements. They need only an element's alignment."""

    base = operand(MEMREF)
    indices = operands(INDEX_TYPE, Access.NONE)
    output = result(VECTOR)
    nontemporal = attribute(bool, default=False)
    alignment = optional_attribute(ALIGNMENT)

    def verify(self) -> None:
        _verify_access(self, self.operands[0], len(self.operands) - 1, self.results[0])

    def evaluate(self, memory: Array, *indices: int) -> Array:
        return _window(self, memory, indices, self.results[0].shape).copy()


@dialect.op("store", Form.VECTOR_STORE)
class Store(Op):
    """Write consecutive elements. They need only an element's alignment."""

    value = operand(VECTOR, Access.NONE)
    base = operand(MEMREF, Access.WRITE)
    indices = operands(INDEX_TYPE, Access.NONE)
    nontemporal = attribute(bool, default=False)
    alignment = optional_attribute(ALIGNMENT)

    def verify(self) -> None:
        _verify_access(self, self.operands[1], len(self.operands) - 2, self.operands[0])

    def evaluate(self, value: Array, memory: Array, *indices: int) -> None:
        check_writable(self, memory)
        _window(self, memory, indices, value.shape)[...] = value


@dialect.op("maskedload", Form.MASKED_LOAD)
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
        loaded[mask] = memory[_lanes(self, memory, _contiguous(indices, mask.shape), mask)]
        return loaded


@dialect.op("maskedstore", Form.MASKED_STORE)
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
        memory[_lanes(self, memory, _contiguous(indices, mask.shape), mask)] = value[mask]


_AFFINE_MAP = re.compile(r"affine_map<\(([^)]*)\)\s*->\s*\(([^)]*)\)>")


class Transfer(Op):
    """What the two transfers share. Each has the fields `base`, `indices` and `mask`."""

    permutation_map = attribute(codecs.ANY_ATTRIBUTE)
    in_bounds = attribute(codecs.list_of(codecs.BOOLEAN, "a list of booleans"))

    def axes(self, rank: int) -> list[int | None]:
        """For each axis of the vector, the axis of the buffer that it runs along, or None if it repeats."""
        match = _AFFINE_MAP.fullmatch(str(self.permutation_map))
        names, picks = (re.findall(r"[^,\s]+", group) for group in (match.groups() if match else ("", "")))
        axes = [names.index(pick) if pick in names else None for pick in picks]
        moving = [axis for axis in axes if axis is not None]
        if not match or len(names) != rank or len(set(moving)) != len(picks) - picks.count("0"):
            raise self.error(f"requires a permutation_map that picks distinct axes out of {rank}, or 0")
        return axes

    def _verify(self, base: Value, indices: int, vector: Value, mask: Value | None) -> None:
        require_indices(self, base, indices)
        axes = self.axes(indices)
        if isinstance(base.element, VectorType):
            return
        if len(axes) != len(vector.shape) or len(self.in_bounds) != len(axes):
            raise self.error(f"requires a permutation_map result and an in_bounds for each axis of '{vector.type}'")
        moving = sorted((axis, size) for axis, size in zip(axes, vector.shape, strict=True) if axis is not None)
        shape = tuple(size for _, size in moving) or (1,)
        if mask is not None and (mask.element, mask.shape) != (I1, shape):
            raise self.error(f"expected a mask of type '{VectorType(shape, I1)}', but got '{mask.type}'")

    def require_plain_elements(self, base: Value, vector: Value) -> None:
        if base.element != vector.element:
            raise self.error(f"cannot run with different element types: '{base.type}' and '{vector.type}'")

    def mask_lanes(self, rank: int, shape: tuple[int, ...]) -> Array:
        """For each lane of the vector, its lane of the mask, whose axes are in the buffer's order."""
        lanes = np.zeros(shape, np.int64)
        axes = zip(self.axes(rank), shape, np.indices(shape, sparse=True), strict=True)
        for _, size, steps in sorted((entry for entry in axes if entry[0] is not None), key=lambda e: e[0] or 0):
            lanes = lanes * size + steps
        return lanes

    def _select(
        self, memory: Array, indices: Sequence[int], shape: tuple[int, ...], mask: Array | None
    ) -> tuple[Array, tuple[Array, ...]]:
        """The lanes that touch memory, and the key that picks their elements."""
        active = np.ones(shape, np.bool_)
        if mask is not None:
            active &= mask.reshape(-1)[self.mask_lanes(memory.ndim, shape)]
        coordinates: list[Any] = list(indices)
        lanes = np.indices(shape, sparse=True)
        for axis, steps, in_bounds in zip(self.axes(memory.ndim), lanes, self.in_bounds, strict=True):
            if axis is not None:
                coordinates[axis] = indices[axis] + steps
                if not in_bounds:
                    active &= coordinates[axis] < memory.shape[axis]
        return active, _lanes(self, memory, coordinates, active)


@dialect.op("transfer_read", Form.TRANSFER_READ)
class TransferRead(Transfer):
    """Read a vector along the axes that `permutation_map` picks. Lanes past the end, or masked off, get `padding`."""

    base = operand(BUFFER)
    indices = operands(INDEX_TYPE, Access.NONE)
    padding = operand(access=Access.NONE)
    mask = optional_operand(VECTOR, Access.NONE)
    output = result(VECTOR)

    def verify(self) -> None:
        self._verify(self.base, len(self.indices), self.output, self.mask)
        if self.padding.type != self.base.element:
            raise self.error(f"expected padding of type '{self.base.element}', but got '{self.padding.type}'")

    def evaluate(self, memory: Array, *rest: Any) -> Array:
        self.require_plain_elements(self.base, self.output)
        indices, padding, mask = rest[: memory.ndim], rest[memory.ndim], rest[-1] if self.mask else None
        active, key = self._select(memory, indices, self.output.shape, mask)
        loaded = np.full(active.shape, padding, memory.dtype)
        loaded[active] = memory[key]
        return loaded


@dialect.op("transfer_write", Form.TRANSFER_WRITE)
class TransferWrite(Transfer):
    """Write a vector along the axes that `permutation_map` picks, but for lanes past the end or masked off."""

    value = operand(VECTOR, Access.NONE)
    base = operand(BUFFER, Access.WRITE)
    indices = operands(INDEX_TYPE, Access.NONE)
    mask = optional_operand(VECTOR, Access.NONE)
    outputs = results()

    def infer(self) -> list[Type]:
        return [self.base.type] if isinstance(self.base.type, TensorType) else []

    def verify(self) -> None:
        self._verify(self.base, len(self.indices), self.value, self.mask)
        if None in self.axes(len(self.indices)):
            raise self.error("should not have broadcast dimensions")

    def evaluate(self, value: Array, memory: Array, *rest: Any) -> Array | None:
        self.require_plain_elements(self.base, self.value)
        if self.results:
            memory = memory.copy()
        check_writable(self, memory)
        active, key = self._select(memory, rest[: memory.ndim], value.shape, rest[-1] if self.mask else None)
        memory[key] = value[active] if key else value
        return memory if self.results else None

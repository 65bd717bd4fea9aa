"""Reads and writes along any axes, which may hang over the edge."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ir.core import codecs
from ir.core.constraints import BUFFER, INDEX_TYPE, VECTOR
from ir.core.facts import Access
from ir.core.fields import attribute, operand, operands, optional_operand, result, results
from ir.core.operation import Op, Value
from ir.core.types import I1, TensorType, Type, VectorType
from ir.dialects.memref.base import check_writable, require_indices
from ir.dialects.vector.lanes import dialect
from ir.dialects.vector.memory import active_lanes
from ir.support.lazy import Array, np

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
        return active, active_lanes(self, memory, coordinates, active)


@dialect.op("transfer_read", syntax="transfer_read")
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


@dialect.op("transfer_write", syntax="transfer_write")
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

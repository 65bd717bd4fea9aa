"""How a generator replaces a group's constants with packed ones, and keeps the meaning of its body."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.elements import elements
from ir.core.operation import Op, Value
from ir.dialects import nn
from ir.rewrite.rules import erase_dead
from ir.support.lazy import Array, np
from ir.support.pages import weight_room


class Draft:
    """A group whose ops and layouts are settled, and whose constants its generator may still replace."""

    def __init__(self, group: nn.Fused, alignment: int, like: Any = None) -> None:
        self.group = group
        self.body = group.body.block
        self.like = like
        """The generator's schedule for the same weights in another version of the model, whose packing to keep."""
        self._alignment = alignment

    def allocate(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        """An array that is aligned for vector loads."""
        return weight_room(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)

    def add_constant(self, array: Array) -> Value:
        """A new argument of the body that holds `array`."""
        if not array.flags.c_contiguous or array.ctypes.data % self._alignment:
            aligned = self.allocate(array.shape, array.dtype)
            aligned[...] = array
            array = aligned
        return self.add_operand(Builder.before(self.group)(nn.Constant, value=elements(array)))

    def add_operand(self, outside: Value) -> Value:
        """The new, last argument of the body."""
        self.group.set_operands((*self.group.operands, outside))
        return self.body.add_argument(outside.type)

    def pack(
        self,
        op: Op,
        operand: int,
        array: Array,
        view: Sequence[int],
        tiles: Sequence[int],
        permutation: Sequence[int],
        restore: Callable[[Builder, Value], Value] | None = None,
    ) -> None:
        """Have an operand of `op` come from a packed copy of `array`; see `nn.unpack` for the layout.

        `array` is the operand's contents, unless `restore` is there to build those from it.
        """

        def unpack(build: Builder, packed: Value) -> Value:
            value = build(nn.Unpack, packed, shape=array.shape, view=view, tiles=tiles, permutation=permutation)
            return restore(build, value) if restore else value

        self.replace_operand(op, operand, nn.Unpack.pack(array, view, tiles, permutation), unpack)

    def replace_operand(self, op: Op, operand: int, array: Array, restore: Callable[[Builder, Value], Value]) -> None:
        """Have an operand of `op` be what `restore` builds from a new constant argument that holds `array`."""
        operands = list(op.operands)
        old, operands[operand] = operands[operand], restore(Builder.before(op), self.add_constant(array))
        op.set_operands(operands)
        if old.producer is not None:
            erase_dead([old.producer])
        elif not old.users:
            self._drop_argument(old)

    def _drop_argument(self, argument: Value) -> None:
        operands = list(self.group.operands)
        outside = operands.pop(argument.index)
        self.group.set_operands(operands)
        self.body.set_arguments(value for value in self.body.arguments if value is not argument)
        for erased in erase_dead([outside.producer] if outside.producer else []):
            # An op and its result refer to each other, so its weights would wait for the cycle collector.
            erased.attributes.clear()

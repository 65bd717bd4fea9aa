"""What a back end's engine is shown: boxes of memory, and tiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from ir.core.dtypes import to_dtype
from ir.core.operation import Op
from ir.core.types import Type
from ir.support.lazy import Array
from ir.target.region import Buffer, Step
from ir.tiling.code import Number


class Box(NamedTuple):
    """Elements at regular distances, in one of a region's buffers or in local memory."""

    buffer: Buffer | None
    """None for local memory."""
    offset: Number
    """In bytes, from the start of that."""
    shape: tuple[Number, ...]
    strides: tuple[Number, ...]
    """In bytes."""
    element: Type

    def view(self, memory: Array) -> Array:
        """Its elements, in an array that starts where its buffer, or local memory, does."""
        return np.ndarray(self.shape, to_dtype(self.element), memory, self.offset, self.strides)


@dataclass(frozen=True)
class Tile:
    """One piece of a step's work. Its boxes are in local memory, with the op's own axes, padded to the granule."""

    step: Step
    origin: tuple[Number, ...]
    shape: tuple[Number, ...]
    """With `origin`, the part of the step's result that it is for, without padding."""
    result: Box
    sums: Box | None
    """Where a product's or a reduction's sums are kept from one part of the depth to the next."""
    is_first: Number
    """1 for the first part of the depth, which starts the sums."""
    is_last: Number
    """1 for the last part, which goes on to the elementwise ops and writes `result`."""
    _inputs: Sequence[Box] = field(repr=False)

    def operands(self, op: Op) -> list[Box | None]:
        """For one of the step's ops. None stands for the result of another."""
        ops, boxes = self.step.ops, iter(self._inputs)
        found = {each: [None if value.owner in ops else next(boxes) for value in each.operands] for each in ops}
        return found[op]


class Engine(Protocol):
    """A back end's actions. Any may be put off until `wait`, as long as a `fill` comes before a later `load`."""

    def load(self, source: Box, target: Box, /) -> Any: ...

    def store(self, source: Box, target: Box, /) -> Any: ...

    def fill(self, target: Box, value: float, /) -> Any: ...

    def compute(self, tile: Tile, /) -> Any: ...

    def wait(self) -> Any: ...

"""Changing a part of a tensor where it lies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ir.core.codecs import SIZES
from ir.core.constraints import tensor
from ir.core.fields import attribute, operand, result
from ir.core.index import Position
from ir.core.kernel import KernelBuilder, Reader, TensorOp, Writer
from ir.core.sizes import Condition, possibly
from ir.core.types import Type
from ir.dialects.nn.base import dialect
from ir.support.lazy import Array, np


@dialect.op("update")
class Update(TensorOp):
    """`x`, with `part` put at `starts`. It appends to a [carried value](state.md) that has room to grow.

    The result takes the memory of `x`, so the op costs only what it changes. An `x` that is still needed is copied.
    """

    x = operand(tensor(min_rank=1))
    part = operand(tensor())
    starts = attribute(SIZES)
    y = result(tensor())

    def infer(self) -> Type:
        if self.part.element != self.x.element or not len(self.part.shape) == len(self.starts) == len(self.x.shape):
            raise self.error(f"expects a part of {self.x.element} with {len(self.x.shape)} axes, and a start for each")
        for holds, fault in self.requirements():
            if not possibly(holds):
                raise self.error(fault)
        return self.x.type

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        for axis, (start, count, extent) in enumerate(zip(self.starts, self.part.shape, self.x.shape, strict=True)):
            for margin in (start, extent - start - count):
                yield margin >= 0, f"reaches outside axis {axis}, which has size {extent}"

    def evaluate(self, x: Array, part: Array) -> Array:
        y = np.array(x)
        y[tuple(slice(start, start + count) for start, count in zip(self.starts, part.shape, strict=True))] = part
        return y

    def place(self, at: Position) -> Position:
        """Where the element of `part` at a position goes."""
        return tuple(index + start for index, start in zip(at, self.starts, strict=True))

    def generate(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        k.each_apart(self.x.shape, lambda at: results[0].__setitem__(at, operands[0](at)))
        self.generate_in_place(k, operands, results)

    def generate_in_place(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        k.each_apart(self.part.shape, lambda at: results[0].__setitem__(self.place(at), operands[1](at)))

    def work(self) -> int:
        return self.part.shaped.count

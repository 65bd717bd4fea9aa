"""Tensors that are made from sizes."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.codecs import SIZE, SIZES
from ir.core.constraints import tensor
from ir.core.fields import attribute, result
from ir.core.index import Index, Position
from ir.core.kernel import KernelBuilder, Lanes, TensorOp
from ir.core.sizes import certainly
from ir.core.types import I64, TensorType, Type
from ir.dialects.nn.base import dialect
from ir.support.lazy import Array, np


@dialect.op("sizes")
class Sizes(TensorOp):
    """The numbers that `values` come to, as a list of `i64`."""

    values = attribute(SIZES)
    y = result(tensor())

    def infer(self) -> Type:
        return TensorType((len(self.values),), I64)

    def evaluate(self) -> Array:
        return np.array(self.values, np.int64)

    def compute(self, k: KernelBuilder, at: Position) -> Lanes:
        numbers: Sequence[Lanes] = [k.from_index(Index(value), I64) for value in self.values]
        chosen = numbers[0]
        for place, number in enumerate(numbers[1:], 1):
            chosen = k.select(k.compare("eq", k.from_index(at[0], I64), place), number, chosen)
        return chosen


@dialect.op("iota")
class Iota(TensorOp):
    """The `i64` numbers from 0 up to `count`."""

    count = attribute(SIZE)
    y = result(tensor())

    def infer(self) -> Type:
        if certainly(self.count < 0):
            raise self.error(f"cannot count to {self.count}")
        return TensorType((self.count,), I64)

    def evaluate(self) -> Array:
        return np.arange(self.count, dtype=np.int64)

    def compute(self, k: KernelBuilder, at: Position) -> Lanes:
        return k.from_index(at[0], I64)

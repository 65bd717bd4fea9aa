"""Between scalars and tensors of one element, for control flow that depends on data."""

from __future__ import annotations

from typing import Any

from ir.core.codecs import INTS
from ir.core.constraints import SCALAR, tensor
from ir.core.dtypes import to_dtype
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, result
from ir.core.operation import Op
from ir.core.types import HOST, TensorType, Type
from ir.dialects.mem.base import dialect
from ir.support.lazy import Array, np


@dialect.op("to_scalar", traits=[Trait.PURE])
class ToScalar(Op):
    """The only element of a tensor on the host."""

    source = operand(tensor())
    scalar = result(SCALAR)

    def infer(self) -> Type:
        if any(size != 1 for size in self.source.shape) or self.source.device != HOST:
            raise self.error(f"needs one element on the host, but got '{self.source.type}'")
        return self.source.element

    def evaluate(self, source: Array) -> Any:
        return source.reshape(-1)[0]


@dialect.op("from_scalar", traits=[Trait.PURE])
class FromScalar(Op):
    """A tensor on the host that holds just `scalar`. Each size in `shape` is 1."""

    scalar = operand(SCALAR)
    shape = attribute(INTS, default=())
    boxed = result(tensor())

    def infer(self) -> Type:
        if any(size != 1 for size in self.shape):
            raise self.error(f"needs a shape of one element, but got {list(self.shape)}")
        return TensorType(self.shape, self.scalar.type)

    def evaluate(self, scalar: Any) -> Array:
        return np.full(self.shape, scalar, to_dtype(self.scalar.type))

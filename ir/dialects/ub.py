"""A value that nothing reads, as in MLIR's `ub` dialect."""

from __future__ import annotations

from typing import Any

from ir.core import codecs
from ir.core.builder import Builder
from ir.core.dialect import Dialect
from ir.core.facts import Trait
from ir.core.fields import optional_attribute, result
from ir.core.operation import Op, Value
from ir.core.types import ShapedType, TensorType, Type
from ir.dialects import arith, memref
from ir.dialects.arith.base import FLOAT_LIKE, INTEGER_LIKE, as_value
from ir.support.lazy import np

dialect = Dialect("ub", "Values that stand where any will do.", upstream=True)


@dialect.op("poison", syntax="result_type", traits=[Trait.PURE])
class Poison(Op):
    """Any value of its type, for a path that hands one on and never reads it. A memref has no memory behind it."""

    value = optional_attribute(codecs.ANY_ATTRIBUTE)
    output = result()

    def evaluate(self) -> Any:
        type = self.output.type
        if isinstance(type, ShapedType):
            return np.zeros_like(memref.poisoned([max(size, 0) for size in type.shape], type.element))
        return as_value(0, type) if _has_zero(type) else None

    def simplify(self, build: Builder) -> Value | None:
        return any_value(build, self.output.type) if _has_zero(self.output.type) else None


def _has_zero(type: Type) -> bool:
    return not isinstance(type, TensorType) and (INTEGER_LIKE.accepts(type) or FLOAT_LIKE.accepts(type))


def any_value(build: Builder, type: Type) -> Value:
    return arith.constant(build, 0, type) if _has_zero(type) else build(Poison, result_types=[type])
